"""Looking after the data: checking the counters, and erasing users."""
