"""Each arm's sums, and its moments against the control, by period and by cell of context.

Only pairs with the control are kept, so the size grows with the arms rather than their square.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manyarms.aggregates import clusters
from manyarms.aggregates.batch import Batch
from manyarms.aggregates.rollups import BY_SPAN
from manyarms.arrays import Floats, Integers
from manyarms.domain.basis import Basis
from manyarms.durations import DAY, MINUTE
from manyarms.models.contextual.segments import MAX_CELLS, cell_limit
from manyarms.models.stats.clusters import with_products
from manyarms.models.stats.covariates import adjusted, covariate_powers
from manyarms.models.stats.moments import powers_of
from manyarms.sums import END_OF_TIME, WIDTH, Grid, Sums

BREAKDOWNS = {span: f"breakdowns_by_{name}" for span, name in BY_SPAN.items()}
"""The daily aggregate also keeps, under `ALL_TIME`, the totals of plays that have a cell."""
COVARIATES_BY_CELL = {span: f"covariates_by_{name}" for span, name in BY_SPAN.items()}
"""Laid out as the breakdowns are."""
MINUTES_LIFETIME = 2 * DAY
"""Few plays share a minute and a cell, so those sums would outgrow the log."""

# An arm's rows: its four sums, its moments against the control, and the control's against it.
_SUMS, _OWN, _CONTROLS, _ROWS = 0, 1, 3, 5
# Indices run through a tile of a few arms for each cell, then through the next tile. So a stored
# block holds many arms and many cells, and a batch touches few blocks.
_ARMS_IN_A_TILE = 8
_CELLS = MAX_CELLS + 1
"""Cells are counted from 1, because 0 is for plays without a cell."""
# Indices have 28 bits. Only these first tiles have room for all cells, which is enough because
# an experiment with more arms is allowed fewer cells.
_WIDE_TILES = 1_280
_FEW_CELLS = cell_limit(_WIDE_TILES * _ARMS_IN_A_TILE) + 1
_GRID = Grid(_ARMS_IN_A_TILE, _ROWS)


class Breakdown(NamedTuple):
    sums: Floats
    """Shaped (4, groups, arms)."""
    own: Floats
    """Each arm's moments against the control, shaped (2, 4, groups, arms)."""
    controls: Floats
    """The control's against each arm."""


def lifetime(basis: Basis, span: int) -> float:
    return MINUTES_LIFETIME + basis.entry_seconds if span == MINUTE else math.inf


def break_down(batch: Batch, span: int, covariates: bool = False) -> Sums:
    coarse = batch.once(_covariates_by_minute if covariates else _by_minute).coarsened(span)
    if span != DAY or not (coarse and batch.cells.any()):
        return coarse
    in_all = coarse.coarsened(END_OF_TIME)
    return coarse + in_all.where(_coordinates(in_all.indices)[0] > 0)


def grouped(
    sums: Sums,
    group_of_cell: Integers | None,
    group_count: int,
    arm_count: int,
    buckets: Sums | None = None,
    covariates: Sums | None = None,
) -> Breakdown:
    """Over all periods. `group_of_cell[0]` is for plays without a cell, and -1 leaves one out.

    With None, all plays are one group. The other sums are of the same periods.
    """
    groups = np.zeros(_CELLS, np.int64)
    if group_of_cell is not None:
        groups = np.pad(group_of_cell, (0, _CELLS - len(group_of_cell)), constant_values=-1)
    cells, arms, rows = _coordinates(sums.indices)
    size = _ROWS * group_count * arm_count
    places = Grid(group_count, arm_count).index(rows, groups[cells], arms)
    places[(groups[cells] < 0) | (arms >= arm_count)] = size
    columns = [np.bincount(places, column, size + 1)[:size] for column in sums.values.T]
    table = np.array(columns, np.float64).reshape(WIDTH, _ROWS, group_count, -1).swapaxes(0, 1)
    own, controls = table[_OWN:_CONTROLS], table[_CONTROLS:]
    if covariates:
        _, *pasts = grouped(covariates, group_of_cell, group_count, arm_count)
        first, second = np.stack([(own, controls), pasts], axis=1)
        own, controls = adjusted(first, second), adjusted(second, first)
    if buckets:
        products = clusters.against_control(buckets, groups, group_count, arm_count)
        own, controls = map(with_products, (own, controls), (controls, own), products)
    return Breakdown(table[_SUMS], own, controls)


def _by_minute(batch: Batch) -> Sums:
    """A play with neither a cell nor propensities would only repeat the rollups by time.

    So it is left out, except for a metric, which has no such rollups.
    """
    is_counted = (batch.cells > 0) | (batch.event is not None)
    for draws in batch.draws:
        is_counted[draws.rows] = True
    (counted,) = is_counted.nonzero()
    if not len(counted):
        return Sums()
    other = batch.denominator
    per = batch.scaled_along(batch.totals, other.totals) if other else None
    indices = _indices(batch.cells[counted], batch.arms[counted])
    sums = Sums.of(batch.minutes[counted], indices, batch.sums[counted])
    return sums + _moments(batch, powers_of(batch.clipped(batch.totals), per))


def _covariates_by_minute(batch: Batch) -> Sums:
    if not batch.has_covariates:
        return Sums()
    return _moments(batch, covariate_powers(batch.clipped(batch.totals), batch.clipped_covariates))


def _moments(batch: Batch, powers: Floats) -> Sums:
    """Weighted as for the verdict."""
    at, arms, is_control, weights = batch.with_control
    rows = np.where(is_control, _CONTROLS, _OWN) + np.arange(2)[:, None]
    terms = powers[..., at] * (batch.counts[at] * np.array([[weights], [weights * weights]]))
    return Sums.of(batch.minutes[at], _indices(batch.cells[at], arms, rows), terms.swapaxes(1, 2))


def _indices(cells: Integers, arms: Integers, rows: ArrayLike = _SUMS) -> Integers:
    tiles, within = np.divmod(arms, _ARMS_IN_A_TILE)
    earlier_cells = tiles * _FEW_CELLS + np.minimum(tiles, _WIDE_TILES) * (_CELLS - _FEW_CELLS)
    return _GRID.index(earlier_cells + cells, within, rows)


def _coordinates(indices: Integers) -> tuple[Integers, Integers, Integers]:
    """The cells, arms and rows."""
    places, within, rows = _GRID.coordinates(indices)
    wide = np.minimum(places // _CELLS, _WIDE_TILES)
    places -= wide * _CELLS
    narrow, cells = np.divmod(places, np.where(wide < _WIDE_TILES, _CELLS, _FEW_CELLS))
    return cells, (wide + narrow) * _ARMS_IN_A_TILE + within, rows
