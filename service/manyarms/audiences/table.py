"""One term of the context model."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from manyarms.audiences.census import Name
from manyarms.audiences.ledger import Rows, sum_by
from manyarms.strategies.arrays import Floats, Indices, across


class Guess(NamedTuple):
    """At the variance of some effects."""

    variance: float
    weight: float
    """As a number of effects measured exactly."""

    def revised(self, effects: Floats, known: Floats) -> float:
        """MacKay's update. `known` says how far the data settle each effect, from 0 to 1."""
        squares = self.weight * self.variance + (effects * effects).sum()
        return float(squares / (self.weight + known.sum()))


# For tables of no attribute, of one and of two. Tuned by simulation.
_BASE_GUESSES = Guess(10, 1), Guess(0.05, 0.5), Guess(0.002, 0.5)
_TASTE_GUESSES = Guess(0.16, 2), Guess(0.03, 0.7), Guess(0.002, 0.15)


class Table:
    """A line for each combination of some attributes' values: a base, and a taste for each arm.

    Line 0 stays empty, for the combinations that have no cell.
    """

    def __init__(self, attributes: tuple[int, ...]) -> None:
        self._key = itemgetter(*attributes) if attributes else lambda name: ()
        self._lines: dict[object, int] = {}
        self._cell_lines: list[int] = []
        self._base_guess = _BASE_GUESSES[len(attributes)]
        self._taste_guess = _TASTE_GUESSES[len(attributes)]
        self._base_variance = self._base_guess.variance
        self.taste_variance = self._taste_guess.variance
        self._effects: Floats = np.zeros((1, 0))
        """The base plus the taste."""

    def lay_out(self, rows: Rows, counts: Floats, names: Sequence[Name], arm_count: int) -> None:
        """Takes the data for the next steps. The effects found so far are the starting point."""
        lines = self._lines
        for name in names[len(self._cell_lines) :]:
            self._cell_lines.append(lines.setdefault(self._key(name), len(lines) + 1))
        height, width = self._effects.shape
        if (height, width) != (len(lines) + 1, arm_count):
            more = (0, len(lines) + 1 - height), (0, arm_count - width)
            self._effects = np.pad(self._effects, more)
        self._places = np.array(self._cell_lines, np.intp)[rows.cells] * arm_count + rows.arms
        self._counts = self._summed(counts)

    def at_rows(self) -> Floats:
        return self._effects.take(self._places)

    def improve(self, expected: Floats) -> float:
        """One Newton step, which also updates `expected`. Returns its size, in variances."""
        fitted = self._summed(expected)
        # Plain Newton weighs by the fitted counts, and overshoots where they are far too low.
        weight = np.maximum(fitted, (fitted + self._counts) / 2)
        target = self._counts - fitted + weight * self._effects
        doubt = 1 / (weight + 1 / self.taste_variance)
        known = weight * doubt
        base_precision = across(known) + self.taste_variance / self._base_variance
        base = across(target * doubt) / base_precision
        taste = (target - weight * base) * doubt
        part_in_base = known / base_precision
        self._base_variance = self._base_guess.revised(base, part_in_base)
        self.taste_variance = self._taste_guess.revised(taste, known * (1 - part_in_base))
        step = base + taste - self._effects
        self._effects += step
        expected *= np.exp(step).take(self._places)
        return float((weight * step * step).max())

    def weigh(self, usual_counts: Floats) -> None:
        """Sets the doubt by plays, lest an arm that is thought bad be thought well known too."""
        self._doubt = 1 / (self._summed(usual_counts) + 1 / self.taste_variance)

    def look_up(self, names: Sequence[Name], arms: Indices) -> tuple[Floats, Floats]:
        """The effects on each audience's `arms`, and the doubt about them."""
        lines = np.array([self._lines.get(key, 0) for key in map(self._key, names)])
        places = lines[:, None] * self._effects.shape[1] + arms
        return self._effects.take(places), self._doubt.take(places)

    def _summed(self, values: Floats) -> Floats:
        return sum_by(self._places, values, self._effects.size).reshape(self._effects.shape)
