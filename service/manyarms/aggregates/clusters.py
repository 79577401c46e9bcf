"""Repeat visitors' weighted rewards by bucket of users, which the cluster-robust variance needs."""

from collections.abc import Iterator

import numpy as np

from manyarms.aggregates.batch import Batch
from manyarms.aggregates.comparisons import drawn
from manyarms.aggregates.rollups import BY_SPAN
from manyarms.arrays import Floats, Integers
from manyarms.durations import MINUTE
from manyarms.models.stats.clusters import FEWEST_BUCKETS, SQUARES, bucket_count, products
from manyarms.models.stats.propensities import CONTROL
from manyarms.sums import WIDTH, Grid, Sums

CLUSTERS = "clusters"
CLUSTERS_SINCE_PAUSES = "clusters_since_pauses"
BY_CELL = {span: f"clusters_by_{name}" for span, name in BY_SPAN.items()}
"""For segments and ranges. As in the breakdowns, only pairs with the control are kept."""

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
    for rows, rivals, eligible, rewards in _weighted_rewards(batch):
        slots = 1 + batch.buckets[rows] % bucket_count(eligible)
        for slot, terms in (slots, rewards), (np.array(SQUARES), rewards * rewards):
            places = _PAIRS.index(slot // _PAGE, rivals, slot % _PAGE)
            parts.append(_stored(1 + offset + batch.arms[rows], places, batch.counts[rows] * terms))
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
    """Whether the rewards may all be one user's."""
    pages, _, slots = _PAIRS.coordinates(_values(sums)[1])
    slots += pages * _PAGE
    return len(np.unique(slots[slots != SQUARES] % FEWEST_BUCKETS)) == 1


def _products(sums: Sums, arms: Integers, offset: int = 0) -> Floats:
    periods, places, values = _values(sums)
    periods, (pages, rivals, slots) = periods - offset, _PAIRS.coordinates(places)
    kept = np.isin(periods - 1, arms) & np.isin(rivals, arms)
    own, rival, size = *arms.searchsorted([periods[kept] - 1, rivals[kept]]), len(arms)
    pairs = np.minimum(own, rival) * size + np.maximum(own, rival)
    slots, sides = (pages * _PAGE + slots)[kept], (own > rival).astype(np.int64)
    rows = products(pairs, sides, slots, values[kept], size * size, int(bucket_count(size)))
    earlier, later = rows.reshape(2, WIDTH, size, size)
    both: Floats = earlier + later.swapaxes(1, 2)
    return both


def sum_cells(batch: Batch, span: int) -> Sums:
    return batch.once(_by_minute).coarsened(span)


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
    parts = []
    for rows, rivals, _, rewards in _weighted_rewards(batch):
        kept = (batch.arms[rows] == CONTROL) | (rivals == CONTROL)
        rows, rivals, rewards = rows[kept], rivals[kept], rewards[kept]
        arms, minutes = np.maximum(batch.arms[rows], rivals), batch.times[rows] // MINUTE * MINUTE
        slots = 1 + batch.buckets[rows] % _CELL_BUCKETS
        for slot, terms in (slots, rewards), (np.array(SQUARES), rewards * rewards):
            places = _CELLS.index(batch.cells[rows], arms % _CELL_ARMS, rivals != CONTROL, slot)
            parts.append(_stored(minutes, places, batch.counts[rows] * terms))
    return Sums.total(parts)


def _weighted_rewards(batch: Batch) -> Iterator[tuple[Integers, Integers, Integers, Floats]]:
    """For each play that earned, and each rival: its row, the rival, its draw's size, and w·r."""
    if all(play.bucket is None for play, _ in batch.earners):
        return
    rewards = batch.clipped(batch.totals) * (batch.buckets >= 0)
    for rows, positions, propensities, shown, weights in drawn(batch, rewards != 0):
        eligible, (at, rivals) = (propensities > 0).sum(axis=1), (weights * ~shown).nonzero()
        yield rows[at], positions[rivals], eligible[at], weights[at, rivals] * rewards[rows[at]]


def _stored(periods: Integers, places: Integers, terms: Floats) -> Sums:
    return Sums.of(periods, places // WIDTH, np.eye(WIDTH)[places % WIDTH] * terms[:, None])


def _values(sums: Sums) -> tuple[Integers, Integers, Floats]:
    """The period and the place of each value that is not 0, and the value."""
    periods, indices, values = sums.rows()
    rows, columns = values.nonzero()
    return periods[rows], indices[rows] * WIDTH + columns, values[rows, columns]
