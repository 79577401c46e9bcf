"""One term of the context model."""

from collections.abc import Sequence
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from manyarms.audiences.census import Name
from manyarms.audiences.rows import Rows, sum_by
from manyarms.strategies.arrays import TINY, Floats, Indices, across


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
_TASTE_GUESSES = Guess(0.16, 2), Guess(0.06, 0.1), Guess(0.01, 0.04)
_DOUBT_KEPT = 0.6
"""Audiences that share a line share what exploring it teaches, so each need do only a part."""
_SETTLED_STEP = 0.5
"""Of any one effect, squared, over its variance."""
_SETTLED_DRIFT = 0.025
"""Of the tastes' variance, as a share. It creeps, and a fit left halfway depends on its start."""
_SLIGHT_VARIANCE = 0.005


class Table:
    """A line for each combination of some attributes' values: a base, and a taste for each arm.

    Line 0 has no plays. It stands for the combinations that have no cell.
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

    def improve(self, expected: Floats) -> bool:
        """One Newton step, which also updates `expected`. Returns whether it was small."""
        fitted = self._summed(expected)
        # Plain Newton weighs by the fitted counts, and overshoots where they are far too low.
        weight = np.maximum(fitted, (fitted + self._counts) / 2)
        target = self._counts - fitted + weight * self._effects
        doubt = 1 / (weight + 1 / self.taste_variance)
        known = weight * doubt
        base_precision = across(known) + self.taste_variance / self._base_variance
        self._base = base = across(target * doubt) / base_precision
        taste = (target - weight * base) * doubt
        part_in_base = known / base_precision
        self._base_variance = self._base_guess.revised(base, part_in_base)
        earlier_variance = self.taste_variance
        self.taste_variance = self._taste_guess.revised(taste, known * (1 - part_in_base))
        step = base + taste - self._effects
        self._effects += step
        expected *= np.exp(step).take(self._places)
        drift = abs(self.taste_variance - earlier_variance) / (earlier_variance + _SLIGHT_VARIANCE)
        return bool((weight * step * step).max() < _SETTLED_STEP and drift < _SETTLED_DRIFT)

    def conclude(self, heed: float, usual_counts: Floats) -> Floats:
        """Fixes what `look_up` answers, and returns the effects in it at the rows.

        The base always counts in full, or an arm shown to the eager would get credit for them.
        The doubt goes by plays, or an arm that is thought bad would be thought well known too.
        """
        effects: Floats = self._base + heed * (self._effects - self._base)
        seen = self._summed(usual_counts)
        doubts = heed * _DOUBT_KEPT / (seen + 1 / self.taste_variance)
        # An audience that has not been played yet is taken for a mixture of those that have.
        traffic = np.maximum(seen.sum(axis=1), TINY)
        effects[traffic == TINY] = np.log(traffic / traffic.sum() @ np.exp(effects))
        self._conclusions: Floats = np.stack([effects, doubts], axis=-1).reshape(-1, 2)
        return effects.take(self._places)

    def look_up(self, names: Sequence[Name], arms: Indices) -> Floats:
        """The effect on each audience's `arms` and the doubt about it, along a last axis."""
        lines = np.fromiter(map(self._lines.get, map(self._key, names), repeat(0)), np.intp)
        places: Indices = lines[:, None] * self._effects.shape[1] + arms
        return self._conclusions.take(places, axis=0)

    def _summed(self, values: Floats) -> Floats:
        return sum_by(self._places, values, self._effects.size).reshape(self._effects.shape)
