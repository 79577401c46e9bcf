"""Looking after the data: checking and repairing its sums, and erasing users."""
