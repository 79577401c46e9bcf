"""Repeat visitors' weighted rewards by bucket of users, which the cluster-robust variance needs."""

import numpy as np

from manyarms.aggregates.batch import Batch
from manyarms.aggregates.comparisons import drawn
from manyarms.aggregates.rollups import BY_SPAN
from manyarms.arrays import Floats, Integers
from manyarms.durations import DAY
from manyarms.models.stats.clusters import FEWEST_BUCKETS, SQUARES, bucket_count, products
from manyarms.models.stats.propensities import MAX_COMPARED_ARMS
from manyarms.sums import END_OF_TIME, WIDTH, Grid, Sums

CLUSTERS = "clusters"
CLUSTERS_SINCE_PAUSES = "clusters_since_pauses"
BY_CELL = {span: f"clusters_by_{name}" for span, name in BY_SPAN.items()}
"""For segments and ranges. Like the breakdowns, they have only pairs with the control, and the
daily one also has totals under `ALL_TIME`."""

# These grids number single values, four of which share an index of the sums.
# A pair's slots come in pages, so that pairs with few buckets lie close together. The indices have
# no room for the arm, so the period names it, from 1.
_PAGE = 1 + FEWEST_BUCKETS
_PAIRS = Grid(1_000_000, _PAGE)
"""By page, rival and slot."""
_DENOMINATORS = 2**21
"""Added to the period for a ratio's denominators. It is above any arm's position."""
_CELL_BUCKETS = 128
_CELL_ARMS = 1_000
"""Arms that are this far apart share their sums, which can only widen their intervals."""
_CELLS = Grid(_CELL_ARMS, 2, 1 + _CELL_BUCKETS)
"""By cell, arm, side and slot. The control's side is 1."""


def sum_pairs(batch: Batch, offset: int = 0) -> Sums:
    parts = [sum_pairs(batch.denominator, _DENOMINATORS)] if batch.denominator else []
    earned = drawn(batch, (batch.buckets >= 0) & (batch.totals != 0)) if _has_users(batch) else ()
    for rows, positions, propensities, shown, weights in earned:
        eligible, (at, rivals) = (propensities > 0).sum(axis=1), (weights * ~shown).nonzero()
        slots, terms = _terms(batch, rows[at], weights[at, rivals], bucket_count(eligible[at]))
        places = _PAIRS.index(slots // _PAGE, positions[rivals], slots % _PAGE)
        parts.append(_stored(1 + offset + batch.arms[rows[at]], places, terms))
    return Sums.total(parts)


def between_arms(sums: Sums, arms: Integers) -> Floats | None:
    """The products among these positions, shaped (4, arms, arms). None if no user has earned."""
    if not sums:
        return None
    found = _products(sums, arms)
    if denominators := sums.between(_DENOMINATORS):
        found[[0, 3]] = _products(denominators, arms, _DENOMINATORS)[[1, 2]]
    return found


def have_one_bucket(sums: Sums) -> bool:
    """Whether the rewards may all be one user's. It reads only the first arms' rows."""
    some = Sums(sums.keys[: 4 * MAX_COMPARED_ARMS], sums.values[: 4 * MAX_COMPARED_ARMS])
    pages, _, slots = _PAIRS.coordinates(_values(some)[1])
    slots += pages * _PAGE
    return len(np.unique(slots[slots != SQUARES] % FEWEST_BUCKETS)) == 1


def _products(sums: Sums, arms: Integers, offset: int = 0) -> Floats:
    periods, places, values = _values(sums)
    pages, rivals, slots = _PAIRS.coordinates(places)
    size, among = len(arms), np.full(arms[-1] + 2, -1)
    among[arms] = np.arange(size)
    own, rival = among.take([periods - 1 - offset, rivals], mode="clip")
    kept = np.minimum(own, rival) >= 0
    pairs = np.minimum(own, rival) * size + np.maximum(own, rival)
    slots, sides = (pages * _PAGE + slots)[kept], (own > rival)[kept].astype(np.int64)
    rows = products(pairs[kept], sides, slots, values[kept], size * size, int(bucket_count(size)))
    earlier, later = rows.reshape(2, WIDTH, size, size)
    both: Floats = earlier + later.swapaxes(1, 2)
    return both


def sum_cells(batch: Batch, span: int) -> Sums:
    coarse = batch.once(_by_minute).coarsened(span)
    if span != DAY or not (coarse and batch.cells.any()):
        return coarse
    in_all = coarse.coarsened(END_OF_TIME)
    return coarse + in_all.where(_CELLS.coordinates(in_all.indices * WIDTH)[0] > 0)


def against_control(sums: Sums, groups: Integers, group_count: int, arm_count: int) -> Floats:
    """The products of each arm's side and the control's, shaped (2, 4, groups, arms).

    `groups` has one for each cell, or -1 to leave it out.
    """
    _, places, values = _values(sums)
    cells, arms, sides, slots = _CELLS.coordinates(places)
    size = min(arm_count, _CELL_ARMS)
    kept = (groups[cells] >= 0) & (arms < size)
    pairs = (groups[cells] * size + arms)[kept]
    rows = products(
        pairs, sides[kept], slots[kept], values[kept], group_count * size, _CELL_BUCKETS
    )
    return rows.reshape(2, WIDTH, group_count, size)[..., np.arange(arm_count) % size]


def _by_minute(batch: Batch) -> Sums:
    if not _has_users(batch):
        return Sums()
    rows, arms, is_control, weights = batch.with_control
    (kept,) = ((batch.buckets >= 0) & (batch.totals != 0))[rows].nonzero()
    slots, terms = _terms(batch, rows[kept], weights[kept], _CELL_BUCKETS)
    places = _CELLS.index(batch.cells[rows[kept]], arms[kept] % _CELL_ARMS, is_control[kept], slots)
    return _stored(batch.minutes[rows[kept]], places, terms)


def _has_users(batch: Batch) -> bool:
    return any(play.bucket is not None for play, _ in batch.earners)


def _terms(
    batch: Batch, rows: Integers, weights: Floats, buckets: Integers | int
) -> tuple[Integers, Floats]:
    """Two slots for each play, and what it adds there: w·r to its bucket, and the square."""
    rewards = weights * batch.clipped(batch.totals[rows])
    slots = np.array([1 + batch.buckets[rows] % buckets, np.full_like(rows, SQUARES)])
    return slots, batch.counts[rows] * np.array([rewards, rewards * rewards])


def _stored(periods: Integers, places: Integers, terms: Floats) -> Sums:
    return Sums.of(periods, places // WIDTH, np.eye(WIDTH)[places % WIDTH] * terms[..., None])


def _values(sums: Sums) -> tuple[Integers, Integers, Floats]:
    """The period and the place of each value that is not 0, and the value."""
    periods, indices, values = sums.rows()
    used = np.flatnonzero(values != 0)
    rows = used // WIDTH
    return periods[rows], used + (indices[rows] - rows) * WIDTH, values.take(used)
