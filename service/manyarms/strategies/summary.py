"""Everything that a strategy may know."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from manyarms.strategies.arrays import Flags, Floats, Indices


@dataclass(slots=True)
class Summary:
    """Arrays shaped (..., arms). Leading axes hold independent problems, solved at once.

    Counts may be fractional, because `Memory` weighs plays by their age.
    """

    plays: Floats
    total: Floats
    """The sum of rewards."""
    squares: Floats
    """The sum of squared rewards."""
    successes: Floats
    """Plays that earned more than 0."""
    weight: Floats
    """Each arm's part of a split."""
    value: Floats
    """What one unit of each arm's reward is worth, 0 or more."""
    beaten: Flags
    binary: bool
    remaining: float | None = None
    """The share of the experiment's traffic still to come, if its end is known."""

    @classmethod
    def of(cls, tallies: Floats, *, binary: bool, remaining: float | None = None) -> Self:
        """Arms with default settings, from rows of plays, total, squares and successes."""
        plays, total, squares, successes = tallies
        ones = np.ones(plays.shape)
        beaten = np.zeros(plays.shape, dtype=np.bool_)
        return cls(plays, total, squares, successes, ones, ones, beaten, binary, remaining)

    def select(self, indices: Indices) -> "Summary":
        """Some of the arms: one list shaped (k,), or a list for each request shaped (B, k)."""
        return Summary(
            self.plays.take(indices, axis=-1),
            self.total.take(indices, axis=-1),
            self.squares.take(indices, axis=-1),
            self.successes.take(indices, axis=-1),
            self.weight.take(indices, axis=-1),
            self.value.take(indices, axis=-1),
            self.beaten.take(indices, axis=-1),
            self.binary,
            self.remaining,
        )
