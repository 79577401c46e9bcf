"""One term of the context model."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from manyarms.audiences.census import Name
from manyarms.audiences.ledger import Rows
from manyarms.strategies.arrays import Floats, Indices, across

P = dict(
    c=0.25, tol=1.0, guess=[0.16, 0.04, 0.0006], nu=[2, 0.5, 0.5], base=[10, 0.1, 0.005], dof=1
)


class Table:
    """For each combination of some attributes' values: a base effect, and one for each arm.

    Line 0 stays empty, for the combinations that have no cell.
    """

    def __init__(self, attributes: tuple[int, ...]) -> None:
        self._order = len(attributes)
        self._key = itemgetter(*attributes) if attributes else len
        self._lines: dict[object, int] = {}
        self._cell_lines: list[int] = []
        self._base: Floats = np.zeros((1, 1))
        self._taste: Floats = np.zeros((1, 0))
        self._doubt: Floats = np.zeros((1, 0))
        self._spread = P["guess"][self._order]

    def lay_out(self, rows: Rows, counts: Floats, names: Sequence[Name], arm_count: int) -> None:
        """Takes the data for the next steps. The effects found so far are the starting point."""
        lines = self._lines
        for name in names[len(self._cell_lines) :]:
            self._cell_lines.append(lines.setdefault(self._key(name), len(lines) + 1))
        self._base = _padded(self._base, len(lines) + 1, 1)
        self._taste = _padded(self._taste, len(lines) + 1, arm_count)
        self._places = np.array(self._cell_lines, np.intp)[rows.cells] * arm_count + rows.arms
        self._counts = self._summed(counts)

    def at_rows(self) -> Floats:
        return (self._base + self._taste).take(self._places)

    def improve(self, expected: Floats) -> float:
        """One Newton step, which also updates `expected`. Returns its size, in variances."""
        weight = self._summed(expected)
        # Weighing by the larger of the two keeps a step from overshooting.
        surplus, weight = self._counts - weight, np.maximum(weight, (weight + self._counts) / 2)
        before = self._base + self._taste
        target = surplus + weight * before
        self._doubt = doubt = 1 / (weight + 1 / self._spread)
        known = weight * doubt
        base_known = across(known) + self._spread / P["base"][self._order]
        self._base = across(target * doubt) / base_known
        self._taste = (target - weight * self._base) * doubt
        freedom = known * (1 - known / base_known)
        if self._order and P["dof"]:
            freedom = freedom * (1 - known / (known.sum(axis=0) + self._spread / 0.1))
        nu, guess = P["nu"][self._order], P["guess"][self._order]
        self._spread = (nu * guess + (self._taste**2).sum()) / (nu + freedom.sum())
        step = self._base + self._taste - before
        expected *= np.exp(step).take(self._places)
        return float((weight * step**2).max())

    def look_up(self, names: Sequence[Name], arms: Indices) -> tuple[Floats, Floats]:
        lines = np.array([self._lines.get(key, 0) for key in map(self._key, names)])[:, None]
        return self._base[lines, 0] + self._taste[lines, arms], self._doubt[lines, arms]

    def _summed(self, values: Floats) -> Floats:
        sums = np.bincount(self._places, values, self._taste.size)
        return sums.reshape(self._taste.shape).astype(np.float64, copy=False)


def _padded(values: Floats, lines: int, columns: int) -> Floats:
    if values.shape == (lines, columns):
        return values
    return np.pad(values, ((0, lines - len(values)), (0, columns - values.shape[1])))
