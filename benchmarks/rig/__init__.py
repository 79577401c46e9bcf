"""Real servers and real load, for the benchmarks and the tests."""
