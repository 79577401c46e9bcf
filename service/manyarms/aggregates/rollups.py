"""Each arm's four sums, in all and by minute, hour and day."""

from enum import IntEnum
from functools import reduce

import numpy as np

from manyarms.aggregates.batch import Batch
from manyarms.arrays import Floats, Integers
from manyarms.durations import DAY, HOUR, MINUTE
from manyarms.sums import END_OF_TIME, Grid, Sums

TOTALS = "totals"
BY_SPAN = {MINUTE: "minutes", HOUR: "hours", DAY: "days"}

_GRID = Grid(4)
"""By arm and `Kind`."""


class Kind(IntEnum):
    PLAYED = 0
    OBSERVED = 1
    ROBUST = 2
    """The same plays as `PLAYED`, with their rewards clipped and weighted."""


_KINDS_OF_A_PLAY = np.array([[Kind.PLAYED], [Kind.ROBUST]])


def roll_up(batch: Batch, span: int = END_OF_TIME) -> Sums:
    return batch.once(_by_minute).coarsened(span)


def _by_minute(batch: Batch) -> Sums:
    indices = _GRID.index(batch.arms, _KINDS_OF_A_PLAY)
    played = Sums.of(batch.minutes, indices, [batch.sums, batch.robust_sums])
    if not batch.observed:
        return played
    times, arms, sums = batch.observed.rows()
    return played + Sums.of(times // MINUTE * MINUTE, _GRID.index(arms, Kind.OBSERVED), sums)


def rows_of(rollup: Sums, kind: Kind) -> tuple[Integers, Integers, Floats]:
    """Periods, arms and their sums."""
    periods, indices, sums = rollup.rows()
    arms, kinds = _GRID.coordinates(indices)
    wanted = kinds == kind
    return periods[wanted], arms[wanted], sums[wanted]


def by_arm(rollup: Sums, arm_count: int, *kinds: Kind) -> Floats:
    """Shaped (4, arms). By default, the arms' counters: what was played and what was observed."""
    table = _GRID.table(rollup, arm_count)
    return reduce(np.add, (table[..., kind] for kind in kinds or (Kind.PLAYED, Kind.OBSERVED)))


def arms_in(rollup: Sums) -> list[int]:
    return sorted({*_GRID.coordinates(rollup.indices)[0].tolist()})


def counters(
    sums: Floats, prior: tuple[float, float]
) -> list[tuple[int, float, float, float, float]]:
    """From `by_arm`, each arm's n, total, q, alpha and beta."""
    return [
        (round(n), total, total / n if n else 0.0, prior[0] + successes, prior[1] + (n - successes))
        for n, total, _, successes in sums.T.tolist()
    ]
