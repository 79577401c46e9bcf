"""Context: a log-linear model of each arm's reward in each segment, fitted by empirical Bayes.

The logarithm of the mean reward is a sum over terms: one for all visitors, one for each attribute
and one for each pair of attributes. Each term learns how large its own effects are, so one that
explains nothing shrinks away.
"""

from collections.abc import Sequence
from itertools import combinations, repeat
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from manyarms.arrays import TINY, Floats, Indices, across
from manyarms.models.contextual.cells import CellSums, sum_by
from manyarms.models.contextual.segments import Segment

_MAX_SWEEPS = 30
"""A bound on CPU time. The next fit goes on from where this one stops."""
_CELLS_IN_A_FIT = 800_000
"""Bounds the work of all sweeps. A larger model is fitted in parts, so no request waits long."""
_HALF_WEIGHT = 0.022
"""Interactions count half when their variances add up to this, and hardly at all far below it."""
_AMPLE_COUNT = 15_000
"""Beyond so many successes, or their worth in other rewards, ever smaller interactions count."""


class Interactions:
    def __init__(self, attribute_count: int) -> None:
        groups = (combinations(range(attribute_count), size) for size in range(3))
        self._overall, *self._terms = (Term(subset) for group in groups for subset in group)
        self._warm = False
        self.sweeps_owed = 0
        """The sweeps that are left of a fit that was cut short."""
        self.shift = 0.0
        """Added to every reward, where some are negative."""

    def fit(self, rows: CellSums, segments: Sequence[Segment], arm_count: int) -> Floats:
        """Learns the effects, and returns their mean over each arm's plays, as a factor."""
        plays, total, squares, _ = rows.sums.T
        all_plays = max(plays.sum(), 1e-9)
        mean, mean_square = total.sum() / all_plays, max(squares.sum(), 0) / all_plays
        self.shift = 4 * mean_square**0.5 if (total < 0).any() else 0.0
        level = mean + self.shift
        noise = max(mean_square - mean**2, level**2 / all_plays, 1e-8 * level**2, 1e-200)
        counts = np.maximum(total + self.shift * plays, 0) * (level / noise)
        terms = [self._overall, *self._terms]
        for term in terms:
            term.lay_out(rows, counts, segments, arm_count)
        usual_counts = plays * (level**2 / noise)
        expected = usual_counts * np.exp(sum(term.at_rows() for term in terms))
        affordable = _CELLS_IN_A_FIT // sum(term.size + len(plays) for term in terms)
        self.sweeps_owed = self.sweeps_owed or _MAX_SWEEPS
        for _ in range(min(max(affordable, 1), self.sweeps_owed)):
            settled = [term.improve(expected) for term in terms]
            self.sweeps_owed = 0 if all(settled) and self._warm else self.sweeps_owed - 1
            if not self.sweeps_owed:
                self._warm = True
                break
        variance = sum(term.interaction_variance for term in self._terms)
        half_weight = _HALF_WEIGHT / max(counts.sum() / _AMPLE_COUNT, 1)
        shrinkage = variance**2 / (variance**2 + half_weight**2)
        factors = np.exp(sum(term.conclude(shrinkage, usual_counts) for term in self._terms))
        self._usual = (plays @ factors + 1e-9) / (plays.sum() + 1e-9)
        met = sum_by(rows.arms, plays * factors / self._usual, arm_count)
        return (met + 1e-9) / (sum_by(rows.arms, plays, arm_count) + 1e-9)

    def predict(self, segments: Sequence[Segment], arms: Indices) -> tuple[Floats, Floats]:
        """Each segment's factor for each of its `arms`, and its variance."""
        sums = np.add.reduce([term.look_up(segments, arms) for term in self._terms])
        return np.exp(sums[..., 0]) / self._usual, sums[..., 1]


class VariancePrior(NamedTuple):
    """A guess at the variance of some effects."""

    variance: float
    weight: float
    """The strength of the guess, as a number of effects measured exactly."""

    def revised(self, effects: Floats, known: Floats) -> float:
        """MacKay's update. `known` says how far the data settle each effect, from 0 to 1."""
        squares = self.weight * self.variance + (effects * effects).sum()
        return float(squares / (self.weight + known.sum()))


# For terms of no attribute, of one and of two.
_BASE_PRIORS = VariancePrior(10, 1), VariancePrior(0.05, 0.5), VariancePrior(0.002, 0.5)
_INTERACTION_PRIORS = VariancePrior(0.16, 2), VariancePrior(0.06, 0.1), VariancePrior(0.01, 0.04)
_VARIANCE_KEPT = 0.6
"""The share of an effect's variance that draws explore: segments with a value in common all do."""
_SETTLED_STEP = 0.5
"""The fit has converged once every effect's squared step is below this share of its variance."""
_SETTLED_DRIFT = 0.025
"""The interactions' variance converges slowly, so it must also move by less than this share."""
_SLIGHT_VARIANCE = 0.005


class Term:
    """For each combination of some attributes' values, a base and an interaction with each arm.

    Row 0 has no plays. It stands for the combinations that have no cell.
    """

    def __init__(self, attributes: tuple[int, ...]) -> None:
        self._key = itemgetter(*attributes) if attributes else lambda segment: ()
        self._lines: dict[object, int] = {}
        self._segments: Sequence[Segment] = []
        self._cell_lines: list[int] = []
        self._base_prior = _BASE_PRIORS[len(attributes)]
        self._interaction_prior = _INTERACTION_PRIORS[len(attributes)]
        self._base_variance = self._base_prior.variance
        self.interaction_variance = self._interaction_prior.variance
        self._effects: Floats = np.zeros((1, 0))
        """The base plus the interaction."""

    @property
    def size(self) -> int:
        return self._effects.size

    def lay_out(
        self, rows: CellSums, counts: Floats, segments: Sequence[Segment], arm_count: int
    ) -> None:
        """Takes the data for the next steps. The effects found so far are the starting point."""
        if segments[: len(self._segments)] != self._segments:
            # Some were taken back, and others have their numbers now.
            self._cell_lines = []
        lines, self._segments = self._lines, segments
        for segment in segments[len(self._cell_lines) :]:
            self._cell_lines.append(lines.setdefault(self._key(segment), len(lines) + 1))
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
        variance = 1 / (weight + 1 / self.interaction_variance)
        known = weight * variance
        base_precision = across(known) + self.interaction_variance / self._base_variance
        self._base = base = across(target * variance) / base_precision
        interaction = (target - weight * base) * variance
        part_in_base = known / base_precision
        self._base_variance = self._base_prior.revised(base, part_in_base)
        earlier, prior = self.interaction_variance, self._interaction_prior
        self.interaction_variance = prior.revised(interaction, known * (1 - part_in_base))
        step = base + interaction - self._effects
        self._effects += step
        expected *= np.exp(step).take(self._places)
        drift = abs(self.interaction_variance - earlier) / (earlier + _SLIGHT_VARIANCE)
        return bool((weight * step * step).max() < _SETTLED_STEP and drift < _SETTLED_DRIFT)

    def conclude(self, shrinkage: float, usual_counts: Floats) -> Floats:
        """Fixes what `look_up` answers, and returns the effects in it at the rows.

        The base is never shrunk, or an arm would get the credit for meeting a keen segment. The
        variance goes by plays, since a low fitted rate would make a bad arm seem well known too.
        """
        effects: Floats = self._base + shrinkage * (self._effects - self._base)
        seen = self._summed(usual_counts)
        variances = shrinkage * _VARIANCE_KEPT / (seen + 1 / self.interaction_variance)
        # A segment that has not been played yet is taken for a mixture of those that have.
        traffic = np.maximum(seen.sum(axis=1), TINY)
        effects[traffic == TINY] = np.log(traffic / traffic.sum() @ np.exp(effects))
        self._conclusions: Floats = np.stack([effects, variances], axis=-1).reshape(-1, 2)
        return effects.take(self._places)

    def look_up(self, segments: Sequence[Segment], arms: Indices) -> Floats:
        """The effect on each segment's `arms` and its variance, along a last axis."""
        lines = np.fromiter(map(self._lines.get, map(self._key, segments), repeat(0)), np.intp)
        places: Indices = lines[:, None] * self._effects.shape[1] + arms
        return self._conclusions.take(places, axis=0)

    def _summed(self, values: Floats) -> Floats:
        return sum_by(self._places, values, self._effects.size).reshape(self._effects.shape)
