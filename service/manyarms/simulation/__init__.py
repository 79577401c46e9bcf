"""Runs the server's strategies against made-up visitors whose true rates are known."""

from manyarms.simulation.compare import compare
from manyarms.simulation.outcome import Outcome
from manyarms.simulation.workloads import Run, Traffic, Workload, past_tests, testbed

__all__ = ["Outcome", "Run", "Traffic", "Workload", "compare", "past_tests", "testbed"]
