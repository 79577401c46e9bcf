"""What the service tells of its experiments. It is all worked out beside the writer."""
