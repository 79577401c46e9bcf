"""Context: a log-linear model of what each audience makes of each arm, fitted by empirical Bayes.

The logarithm of the mean reward is a sum over terms: one for all visitors, one for each attribute
and one for each pair of attributes. Each term learns how large its own effects are, so one that
explains nothing shrinks away.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from manyarms.contextual.cells import CellSums, sum_by
from manyarms.contextual.segments import Segment
from manyarms.contextual.term import Term
from manyarms.strategies.arrays import Floats, Indices

_MAX_SWEEPS = 30
"""The next fit goes on from where this one stops."""
_HALF_HEEDED = 0.022
"""The variance of all interactions together at which they count half. Far below, not at all."""
_AMPLE_COUNT = 15_000
"""Beyond so many successes, or their worth in other rewards, ever smaller interactions count."""


class Interactions:
    def __init__(self, attribute_count: int) -> None:
        groups = (combinations(range(attribute_count), size) for size in range(3))
        self._overall, *self._terms = (Term(each) for group in groups for each in group)
        self._warm = False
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
        for _ in range(_MAX_SWEEPS):
            settled = [term.improve(expected) for term in terms]
            if all(settled) and self._warm:
                break
        self._warm = True
        variance = sum(term.interaction_variance for term in self._terms)
        half_heeded = _HALF_HEEDED / max(counts.sum() / _AMPLE_COUNT, 1)
        heed = variance**2 / (variance**2 + half_heeded**2)
        factors = np.exp(sum(term.conclude(heed, usual_counts) for term in self._terms))
        self._usual = (plays @ factors + 1e-9) / (plays.sum() + 1e-9)
        met = sum_by(rows.arms, plays * factors / self._usual, arm_count)
        return (met + 1e-9) / (sum_by(rows.arms, plays, arm_count) + 1e-9)

    def predict(self, segments: Sequence[Segment], arms: Indices) -> tuple[Floats, Floats]:
        """Each audience's factor for each of its `arms`, and the variance about it."""
        sums = np.add.reduce([term.look_up(segments, arms) for term in self._terms])
        return np.exp(sums[..., 0]) / self._usual, sums[..., 1]
