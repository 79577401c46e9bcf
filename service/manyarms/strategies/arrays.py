"""Array types, and operations along the last axis, which is always the arms."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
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
    best: Floats = (scores == highest(scores)).astype(np.float64)
    best /= across(best)
    return best
