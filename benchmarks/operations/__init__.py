"""Faults, overload and replicas, on real processes."""
