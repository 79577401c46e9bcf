"""Array types, and operations along the last axis, which is always the arms."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

TINY = 1e-300
"""Stands in for zero in a divisor or a logarithm."""


def across(values: Floats) -> Floats:
    """The sum over the arms, shaped to broadcast against them."""
    total: Floats = np.add.reduce(values, axis=-1, keepdims=True)
    return total


def highest(values: Floats) -> Floats:
    """The maximum over the arms, shaped to broadcast against them."""
    top: Floats = np.maximum.reduce(values, axis=-1, keepdims=True)
    return top


def in_proportion(weights: Floats) -> Floats:
    """Probabilities in proportion to the weights; equal ones if every weight is 0."""
    weights = weights + (highest(weights) == 0)
    shares: Floats = weights / across(weights)
    return shares


def among_best(scores: Floats) -> Floats:
    """Equal probabilities for the arms that tie for the highest score."""
    return spread(1, scores == highest(scores))


def spread(share: float, among: Flags) -> Floats:
    """A share of the traffic, divided evenly."""
    parts = among.astype(np.float64)
    parts *= share / across(parts)
    return parts


def add_columns(table: Floats, columns: Indices, changes: Floats) -> None:
    """In place. A column may be named more than once."""
    # Row by row, because `add.at` is many times quicker in one dimension.
    for row, change in zip(table, changes, strict=True):
        np.add.at(row, columns, change)


def rearranged(table: Floats, columns: Indices) -> Floats:
    """A table of these `columns`, where -1 stands for a new one of zeros."""
    return np.concatenate([table, np.zeros((*table.shape[:-1], 1))], axis=-1).take(columns, -1)
