"""What is learned beyond the counters: sums by segment, slot and list, and those of features."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from manyarms.aggregates.batch import Batch
from manyarms.arrays import Flags, Floats, Integers
from manyarms.domain.basis import Basis
from manyarms.models.contextual.cells import CellSums
from manyarms.models.contextual.context_model import cell_sums
from manyarms.models.contextual.draw_records import inputs_in
from manyarms.models.contextual.segments import MAX_CELLS, cell_limit
from manyarms.models.learning.slates import feature_sums
from manyarms.models.regression.moments import period_seconds
from manyarms.models.strategies.periods import HALF_LIVES_KEPT
from manyarms.sums import Grid, Sums

CONTEXT, FEATURES = "context", "features"

_EARLY_ARMS = 2**14
_LOWEST_CELL = -64
_EARLY = Grid(_EARLY_ARMS)
"""By cell and arm."""
_LATE = Grid(cell_limit(_EARLY_ARMS) - _LOWEST_CELL, start=(MAX_CELLS - _LOWEST_CELL) * _EARLY_ARMS)
"""By arm and cell. An experiment with so many arms is allowed few cells, so these still fit."""
_LARGE_TOTAL = 1e4
"""A judgement: sums of smaller totals and their squares round by a negligible amount."""


class _Group(NamedTuple):
    """Under a half-life, a play is weighted by its age at the start of the period."""

    period: int
    arms: Integers
    features: list[bytes]
    sums: Floats
    by_arm: Flags


def sum_cells(batch: Batch) -> Sums:
    parts = []
    for period, arms, features, sums, by_arm in _groups(batch, bool):
        rows = cell_sums(arms, features, sums, by_arm=by_arm)
        parts.append(Sums.of(period, _indices(rows.cells, rows.arms), rows.sums))
    return Sums.total(parts)


def sum_features(batch: Batch) -> Sums:
    return Sums.total(
        feature_sums(period, arms, features, sums * ~by_arm[:, None])
        for period, arms, features, sums, by_arm in _groups(batch, inputs_in)
    )


def lifetime(basis: Basis) -> float:
    return HALF_LIVES_KEPT * max(basis.half_life, 1) if basis.half_life else math.inf


def _indices(cells: Integers, arms: Integers) -> Integers:
    rows, late = cells - _LOWEST_CELL, arms - _EARLY_ARMS
    return np.where(late < 0, _EARLY.index(rows, arms), _LATE.index(late, rows))


def by_period(context: Sums) -> Iterator[tuple[int, CellSums]]:
    periods, indices, sums = context.rows()
    late, rows = _LATE.coordinates(indices)
    cells, arms = np.where(late < 0, _EARLY.coordinates(indices), [rows, late + _EARLY_ARMS])
    everything = CellSums(cells + _LOWEST_CELL, arms, sums)
    for period in np.unique(periods).tolist():
        yield period, everything.where(periods == period)


def _groups(batch: Batch, is_wanted: Callable[[bytes], object]) -> Iterator[_Group]:
    half_life, groups = batch.basis.half_life, defaultdict(list)
    span = period_seconds(half_life)
    for row, tally in enumerate(batch.plays):
        if tally.features and is_wanted(tally.features):
            # A group is added up in plain floats, so a large total goes alone.
            alone = tally.rewards is not None and abs(tally.rewards.total) > _LARGE_TOTAL
            groups[tally.time // span * span, alone and row + 1].append(row)
    for (period, _), rows in groups.items():
        tallies, sums = [batch.plays[row] for row in rows], batch.robust_sums[rows]
        if half_life:
            sums *= 2 ** ((batch.times[rows, None] - period) / half_life)
        arms, features = batch.arms[rows], [tally.features or b"" for tally in tallies]
        by_arm = np.array([tally.rewards is not None and tally.rewards.by_arm for tally in tallies])
        if by_arm.any() and batch.basis.missing_is_zero:
            # A reward that named only the arm says nothing of the segment, but its play counts.
            yield _Group(period, arms, features, sums * [1, 0, 0, 0], np.zeros_like(by_arm))
            sums[:, 0] = 0
        yield _Group(period, arms, features, sums, by_arm)
