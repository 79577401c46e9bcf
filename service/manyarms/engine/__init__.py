"""Choosing, rewarding and reporting, on an in-memory view that one writer keeps in step."""

from manyarms.engine.engine import Engine

__all__ = ["Engine"]
