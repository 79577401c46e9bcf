"""Looking after the data: the work that no request waits for, checks and repairs, and erasure."""
