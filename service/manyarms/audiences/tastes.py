"""Context: a log-linear model of what each audience makes of each arm, fitted by empirical Bayes.

The logarithm of the mean reward is a sum over tables: one for all visitors, one for each attribute
and one for each pair of attributes. Each table learns how large its own effects are, so one that
explains nothing shrinks away.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from manyarms.audiences.census import Name
from manyarms.audiences.rows import Rows, sum_by
from manyarms.audiences.table import Table
from manyarms.strategies.arrays import Floats, Indices

_MAX_SWEEPS = 30
"""The next fit goes on from where this one stops."""
_HALF_HEEDED = 0.022
"""The variance of all tastes together at which they count half. Far below, they are ignored."""
_AMPLE_COUNT = 15_000
"""Beyond so many successes, or their worth in other rewards, ever smaller tastes count."""


class Tastes:
    def __init__(self, attribute_count: int) -> None:
        groups = (combinations(range(attribute_count), size) for size in range(3))
        self._overall, *self._tables = (Table(each) for group in groups for each in group)
        self._warm = False
        self.shift = 0.0
        """Added to every reward, where some are negative."""

    def fit(self, rows: Rows, names: Sequence[Name], arm_count: int) -> Floats:
        """Learns the effects, and returns their mean over each arm's plays, as a factor."""
        plays, total, squares, _ = rows.tallies.T
        all_plays = max(plays.sum(), 1e-9)
        mean, mean_square = total.sum() / all_plays, max(squares.sum(), 0) / all_plays
        self.shift = 4 * mean_square**0.5 if (total < 0).any() else 0.0
        level = mean + self.shift
        noise = max(mean_square - mean**2, level**2 / all_plays, 1e-8 * level**2, 1e-200)
        counts = np.maximum(total + self.shift * plays, 0) * (level / noise)
        tables = [self._overall, *self._tables]
        for table in tables:
            table.lay_out(rows, counts, names, arm_count)
        usual_counts = plays * (level**2 / noise)
        expected = usual_counts * np.exp(sum(table.at_rows() for table in tables))
        for _ in range(_MAX_SWEEPS):
            settled = [table.improve(expected) for table in tables]
            if all(settled) and self._warm:
                break
        self._warm = True
        variance = sum(table.taste_variance for table in self._tables)
        half_heeded = _HALF_HEEDED / max(counts.sum() / _AMPLE_COUNT, 1)
        heed = variance**2 / (variance**2 + half_heeded**2)
        factors = np.exp(sum(table.conclude(heed, usual_counts) for table in self._tables))
        self._usual = (plays @ factors + 1e-9) / (plays.sum() + 1e-9)
        met = sum_by(rows.arms, plays * factors / self._usual, arm_count)
        return (met + 1e-9) / (sum_by(rows.arms, plays, arm_count) + 1e-9)

    def predict(self, names: Sequence[Name], arms: Indices) -> tuple[Floats, Floats]:
        """Each audience's factor for each of its `arms`, and the doubt about it."""
        sums = np.add.reduce([table.look_up(names, arms) for table in self._tables])
        return np.exp(sums[..., 0]) / self._usual, sums[..., 1]
