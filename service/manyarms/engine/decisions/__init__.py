"""Choosing arms, and the decisions that it leaves in the log."""
