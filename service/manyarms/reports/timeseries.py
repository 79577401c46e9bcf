"""Plays and rewards over time. Observations are left out."""

import math
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from manyarms.aggregates import rollups
from manyarms.aggregates.reading import Aggregates
from manyarms.aggregates.registry import finest_span
from manyarms.aggregates.rollups import BY_SPAN, Kind
from manyarms.domain.experiment import Experiment
from manyarms.durations import DAY, HOUR, MINUTE
from manyarms.errors import InvalidRequest
from manyarms.reports import Row
from manyarms.reports.ranges import batches_in, periods_in
from manyarms.reports.search import tagged
from manyarms.schemas.fields import moment
from manyarms.store.records import MICROSECONDS
from manyarms.store.sums import Periods
from manyarms.sums import Sums
from manyarms.writer.reader import Reader

MAX_POINTS = 200_000
_STEPS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 28 * DAY, 364 * DAY)
# A chart has a few hundred pixels across, so the default step gives no more periods than that.
_DEFAULT_PERIODS, _DEFAULT_POINTS = 400, 20_000


def timeseries(
    reader: Reader,
    key: str,
    start: datetime | None,
    end: datetime | None,
    step: int | None,
    only: Collection[str],
    time_zone: str | None = None,
    tag: str | None = None,
) -> Row:
    """A `Timeseries`. Without a `time_zone`, a period that the range cuts is given whole."""
    experiment = reader.experiment(key)
    aggregates = reader.aggregates(experiment.record.run)
    arms = sorted({arm.position for arm in list(map(experiment.arm, only)) or experiment.listed})
    if tag is not None:
        own = [arm.position for arm in tagged(reader, experiment, tag)]
        arms = sorted(set(own).intersection(arms)) if only else own
    earliest = _busy_period(aggregates, reader.now, 0).start
    latest = _busy_period(aggregates, reader.now, -1).stop
    first = max(earliest, math.floor(start.timestamp())) if start else earliest
    last = min(latest, math.ceil(end.timestamp())) if end else latest
    step = step or _default_step(first, last, len(arms) or 1)
    if first >= last:
        return {"step": step, "points": []}
    if step % MINUTE == 0:
        step += -step % finest_span(aggregates.run, first)
    periods = _periods(first, last, step)
    if len(periods) * len(arms) > MAX_POINTS:
        raise InvalidRequest(
            f"That could be more than {MAX_POINTS} points. "
            "Take a longer `step`, a shorter range, or a few arms with `arm`."
        )
    if time_zone:
        edges = local_edges(first, last, step, ZoneInfo(time_zone))
        rollup = rollup_between(aggregates, edges, first, last)
    elif step % MINUTE == 0:
        span = max(span for span in BY_SPAN if step % span == 0)
        rollup = aggregates.one(Periods(BY_SPAN[span], periods.start, periods.stop)).coarsened(step)
    elif min(periods.stop, latest) - max(periods.start, earliest) > DAY + 2 * min(step, HOUR):
        raise InvalidRequest("Over more than a day, `step` must be a whole number of minutes.")
    elif max(periods.start, earliest) * MICROSECONDS < aggregates.run.pruned_to:
        raise InvalidRequest(
            "Some of those decisions have been pruned, and only their sums are left. "
            "Take a `step` of whole minutes, or a later `from`."
        )
    else:
        numbers = range(periods.start * MICROSECONDS, periods.stop * MICROSECONDS)
        batches = batches_in(reader, experiment, aggregates, numbers)
        rollup = Sums.total(rollups.roll_up(batch, step) for batch in batches)
    return {"step": step, "points": _points(rollup, experiment, arms)}


def _busy_period(aggregates: Aggregates, now: float, which: int) -> range:
    """The first (0) or last (-1) minute with a play, or its hour or day if no more is known.

    What a wrong clock has dated in the future is left out until its day comes.
    """
    period = range(int(now) + DAY)
    for span in (DAY, HOUR, MINUTE):
        if span >= finest_span(aggregates.run, period.start):
            rollup = aggregates.one(Periods(BY_SPAN[span], period.start, period.stop))
            found, _, sums = rollups.rows_of(rollup, Kind.PLAYED)
            if not (starts := found[sums[:, 0] > 0.5].tolist()):
                return range(0)
            period = range(starts[which], starts[which] + span)
    return period


def local_edges(first: int, last: int, step: int, zone: ZoneInfo) -> list[int]:
    """Where periods begin and end by that zone's clock. A day there may have 23 hours, or 25."""
    if step % MINUTE:
        raise InvalidRequest("With a `time_zone`, `step` must be a whole number of minutes.")
    shifts = [_offset(time, zone) for time in (first, last)]
    if step <= HOUR:
        # Counting on from the start, since the clock shows one hour twice in autumn.
        shifts[1] = shifts[0]
    clock = _periods(first + shifts[0], last + shifts[1], step)
    edges = range(clock.start, clock.stop + step, step)
    if step <= HOUR:
        return [edge - shifts[0] for edge in edges]
    return sorted({int(moment(edge).replace(tzinfo=zone).timestamp()) for edge in edges})


def _offset(time: int, zone: ZoneInfo) -> int:
    return int((datetime.fromtimestamp(time, zone).utcoffset() or timedelta()).total_seconds())


def rollup_between(aggregates: Aggregates, edges: Sequence[int], first: int, last: int) -> Sums:
    """By the periods that begin at `edges`, of the minutes from `first` to `last`.

    Where retention has left only hours or days, each goes to the period that has most of it.
    """
    minutes = _periods(first, last, MINUTE)
    exact = np.clip(edges, minutes.start, minutes.stop)
    spans = np.array([finest_span(aggregates.run, cut) for cut in exact.tolist()])
    cuts = ((exact + spans // 2) // spans * spans).tolist()
    pieces = (piece for pair in pairwise(cuts) for piece in periods_in(*pair, BY_SPAN))
    starts, places, sums = Sums.total(aggregates.read(*_joined(pieces)).values()).rows()
    return Sums.of(np.take(edges, np.searchsorted(cuts, starts, "right") - 1), places, sums)


def _joined(pieces: Iterable[Periods]) -> list[Periods]:
    """Joins adjacent ranges of one aggregate, so that they take one read."""
    joined: list[Periods] = []
    for piece in sorted(pieces):
        if joined and (joined[-1].aggregate, joined[-1].end) == piece[:2]:
            piece = piece._replace(start=joined.pop().start)
        joined.append(piece)
    return joined


def _periods(first: int, last: int, step: int) -> range:
    return range(first // step * step, -(-last // step) * step, step)


def _default_step(first: int, last: int, arm_count: int) -> int:
    most = min(_DEFAULT_PERIODS, _DEFAULT_POINTS / arm_count)
    return next((step for step in _STEPS if len(_periods(first, last, step)) <= most), _STEPS[-1])


def _points(rollup: Sums, experiment: Experiment, wanted: Sequence[int]) -> list[Row]:
    times, arms, sums = rollups.rows_of(rollup, Kind.PLAYED)
    distinct, places = np.unique(times, return_inverse=True)
    plays, moments = np.bincount(places, sums[:, 0]).tolist(), list(map(moment, distinct.tolist()))
    shown = np.isin(arms, wanted) & (sums[:, 0] > 0.5)
    columns = places[shown].tolist(), arms[shown].tolist(), sums[shown, :2].tolist()
    return [
        {
            "time": moments[place],
            "arm": experiment.arms[arm].key,
            "n": round(n),
            "reward_sum": total,
            "q": total / n,
            "share": n / plays[place],
        }
        for place, arm, (n, total) in zip(*columns, strict=True)
    ]
