"""How many decisions each arm has had, seen or not, in all and by quarter of an hour.

Every time zone's day begins at such a quarter. The first sum is what caps count, and outlasts a
reset. The second is of this run alone. The third and fourth are for bookings, and outlast a reset
too: the decisions that were seen, and those of them that are excluded.
"""

from itertools import chain
from operator import attrgetter

import numpy as np

from manyarms.aggregates.batch import Batch
from manyarms.arrays import Floats, Integers
from manyarms.domain.basis import Basis
from manyarms.durations import QUARTER
from manyarms.store.records import MICROSECONDS
from manyarms.store.sums import Periods
from manyarms.sums import ALL_TIME, END_OF_TIME, WIDTH, Sums

VOLUME = "volume"
IN_ALL = Periods(VOLUME, ALL_TIME, ALL_TIME + 1)
BY_QUARTER = Periods(VOLUME, ALL_TIME + 1)

EXCLUDED = "excluded"
HOLDS = "holds"
HOLD_PERIOD = 10
LONGEST_HOLD_SECONDS = 300


def count_decisions(batch: Batch) -> Sums:
    fields = chain.from_iterable(map(attrgetter("time", "arm", "count", "seen"), batch.decisions))
    times, arms, counts, seen = np.fromiter(fields, np.int64).reshape(-1, 4).T
    terms = np.zeros((WIDTH, len(counts)))
    terms[:2], terms[2] = counts, counts * seen
    if batch.basis.exclusions:
        terms[3] = terms[2] * [tally.is_excluded(batch.basis) for tally in batch.decisions]
    by_quarter = Sums.of(times // QUARTER * QUARTER, arms, terms.T)
    return by_quarter.coarsened(END_OF_TIME) + by_quarter


def count_excluded(batch: Batch) -> Sums:
    """By the id of each exclusion in force, the seen decisions that it matches."""
    if not (in_force := batch.basis.exclusions):
        return Sums()
    seen = (tally for tally in batch.decisions if tally.seen)
    pairs = [(id_, tally.count) for tally in seen for id_ in in_force & {*tally.exclusions}]
    return Sums.of(ALL_TIME, [id_ for id_, _ in pairs], [(n, 0, 0, 0) for _, n in pairs])


def for_caps(volume: Sums, arm_count: int, today: range) -> tuple[list[int], list[int]]:
    """Each arm's decisions in all, and on the day with these seconds."""
    in_all, on_the_day = (
        volume.between(*periods).by_index(arm_count)[0].astype(np.int64).tolist()
        for periods in ((ALL_TIME, ALL_TIME + 1), (today.start, today.stop))
    )
    return in_all, on_the_day


def delivered(volume: Sums) -> tuple[Integers, Integers, Floats]:
    """Periods, arms, and a column of the decisions that were seen and are not excluded."""
    periods, arms, sums = volume.rows()
    return periods, arms, sums[:, 2:3] - sums[:, 3:]


def of_this_run(volume: Sums) -> int:
    return int(volume.rows()[2][:, 1].sum())


def seen_in_this_run(volume: Sums) -> int:
    """In a period that spans a reset, it is too low by what went unseen before the reset."""
    decisions, of_this_run, seen, _ = volume.rows()[2].T
    return int(np.maximum(of_this_run - (decisions - seen), 0).sum())


def carried_over(volume: Sums) -> Sums:
    """What the next run starts with."""
    periods, arms, sums = volume.rows()
    return Sums.of(periods, arms, sums * [1, 0, 1, 1])


def busy_numbers(by_quarter: Sums) -> list[range]:
    """The ranges of numbers in which the run has made decisions, in order."""
    periods, _, sums = by_quarter.rows()
    ranges: list[range] = []
    for start in (np.unique(periods[sums[:, 1] > 0]) * MICROSECONDS).tolist():
        first = ranges.pop().start if ranges and ranges[-1].stop == start else start
        ranges.append(range(first, start + QUARTER * MICROSECONDS))
    return ranges


def count_unseen(batch: Batch) -> Sums:
    """The latest deferred decisions that have not been seen, which reserve part of a booking.

    Those that were chosen ahead lapse soon, so they go by the second, in the second sum.
    """
    if not (unseen := [tally for tally in batch.decisions if not tally.seen]):
        return Sums()
    return Sums.of(
        [
            tally.time if tally.ahead else tally.time // HOLD_PERIOD * HOLD_PERIOD
            for tally in unseen
        ],
        [tally.arm for tally in unseen],
        [(0, tally.count, 0, 0) if tally.ahead else (tally.count, 0, 0, 0) for tally in unseen],
    )


def holds_lifetime(_: Basis) -> float:
    return 2 * LONGEST_HOLD_SECONDS
