"""Everything that a strategy may know."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from manyarms.arrays import Flags, Floats, Indices, highest, in_proportion


@dataclass(slots=True)
class Summary:
    """Arrays shaped (..., arms). Leading axes hold independent problems, solved at once.

    Counts may be fractional, because `DecayedCounts` weighs plays by their age.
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
    trailing: Flags
    """Behind another arm on the rewards so far, but not yet beaten."""
    binary: bool
    remaining: float | None = None
    """The share of the experiment's traffic still to come, if its end is known."""

    @classmethod
    def of(
        cls,
        sums: Floats,
        *,
        binary: bool,
        remaining: float | None = None,
        weight: Floats | None = None,
        value: Floats | None = None,
        beaten: Flags | None = None,
        trailing: Flags | None = None,
    ) -> Self:
        """From rows of plays, total, squares and successes. What is left out has its default."""
        ones, nobody = np.ones(sums.shape[1:]), np.zeros(sums.shape[1:], np.bool_)
        return cls(
            *(sums[0], sums[1], sums[2], sums[3]),
            ones if weight is None else weight,
            ones if value is None else value,
            nobody if beaten is None else beaten,
            nobody if trailing is None else trailing,
            binary,
            remaining,
        )

    def relative_value(self) -> Floats:
        """Each arm's value as a share of the highest, and above 0."""
        value = in_proportion(self.value)
        relative: Floats = np.maximum(value / highest(value), 1e-15)
        return relative

    def select(self, indices: Indices) -> "Summary":
        """Some of the arms: one list shaped (k,), or a list for each request shaped (B, k)."""
        return self.map(lambda values: values.take(indices, axis=-1))

    def map(self, change: Callable[[Any], Any]) -> "Summary":
        """With the same change to every array."""
        return Summary(
            *(change(self.plays), change(self.total), change(self.squares), change(self.successes)),
            *(change(self.weight), change(self.value), change(self.beaten), change(self.trailing)),
            self.binary,
            self.remaining,
        )
