"""The context model's data: four sums for each arm in each cell, such as a segment or a slot."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from manyarms.arrays import Flags, Floats, Indices
from manyarms.models.strategies.periods import DecayedSums
from manyarms.sums import Sums

LISTED, RIVALS, TOP_SLOT = -1, -2, -3
"""Cells from 0 up are segments. The lower slots count down from `TOP_SLOT`."""

_ARM_BITS = 32


class CellSums(NamedTuple):
    """Sums, or changes to them."""

    cells: Indices
    arms: Indices
    sums: Floats
    """Shaped (rows, 4): plays, total, squares and successes."""

    @classmethod
    def merged(cls, parts: Iterable[Self]) -> Self:
        """One row for each cell and arm, leaving out those that change nothing."""
        cells, arms, sums = map(np.concatenate, zip(*parts, strict=True))
        # The cells stand in for the periods, which cannot be negative.
        cells, arms, sums = Sums.of(cells - (lowest := cells.min(initial=0)), arms, sums).rows()
        return cls(cells + lowest, arms, sums)

    def where(self, wanted: Flags) -> Self:
        return type(self)(self.cells[wanted], self.arms[wanted], self.sums[wanted])

    def by_arm(self, arm_count: int) -> Floats:
        """The four sums over all cells, with a column for each arm."""
        return np.array([sum_by(self.arms, column, arm_count) for column in self.sums.T])


class RunningSums:
    """The rows as they stand. Under a half-life they fade as the arms' own sums do."""

    def __init__(self, half_life: float | None) -> None:
        self._places: dict[int, int] = {}
        self._room = 0
        self._sums = DecayedSums(half_life, self._room)

    def record(self, time: float, rows: CellSums, *, now: float) -> None:
        places, keys = self._places, (rows.cells << _ARM_BITS) + rows.arms
        found = np.array([places.setdefault(key, len(places)) for key in keys.tolist()], np.intp)
        if len(places) > self._room:
            self._room = 2 * len(places)
            self._sums.grow(self._room)
        self._sums.add(np.full(len(found), min(time, now)), found, rows.sums.T, now)

    def at(self, now: float) -> CellSums:
        cells, arms = np.divmod(np.fromiter(self._places, np.intp), 1 << _ARM_BITS)
        return CellSums(cells, arms, self._sums.at(now).T[: len(cells)])


def sum_by(groups: Indices, values: Floats, group_count: int = 0) -> Floats:
    return np.bincount(groups, values, group_count).astype(np.float64, copy=False)
