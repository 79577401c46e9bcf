"""Plays and rewards over time. Observations are left out."""

import math
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from manyarms.engine.aggregates import rollups
from manyarms.engine.aggregates.batch import Batch
from manyarms.engine.aggregates.reading import Aggregates
from manyarms.engine.aggregates.rollups import BY_SPAN, DAY, HOUR, MINUTE, Kind
from manyarms.engine.aggregates.tallies import Entry
from manyarms.engine.decisions.history import tallies_of
from manyarms.engine.experiments.experiment import Experiment
from manyarms.engine.reader import Reader
from manyarms.errors import InvalidRequest
from manyarms.schemas.fields import moment
from manyarms.store import scans
from manyarms.store.records import MICROSECONDS
from manyarms.store.sums import Periods
from manyarms.sums import Sums

MAX_POINTS = 200_000
_STEPS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 28 * DAY, 364 * DAY)
_DEFAULT_PERIODS = 400
_DEFAULT_POINTS = 20_000


def timeseries(
    reader: Reader,
    key: str,
    start: datetime | None,
    end: datetime | None,
    step: int | None,
    only: Collection[str],
) -> dict[str, Any]:
    """A `Timeseries`. Periods count from the epoch, and one that the range cuts is given whole."""
    experiment = reader.experiment(key)
    aggregates = reader.aggregates(experiment.record.run)
    arms = sorted({experiment.arm(each).position for each in only}) or range(len(experiment.arms))
    earliest, latest = extent(aggregates, reader.now)
    first = max(earliest, math.floor(start.timestamp())) if start else earliest
    last = min(latest, math.ceil(end.timestamp())) if end else latest
    step = step or _default_step(first, last, len(arms))
    if first >= last:
        return {"step": step, "points": []}
    periods = _periods(first, last, step)
    if len(periods) * len(arms) > MAX_POINTS:
        raise InvalidRequest(
            f"That could be more than {MAX_POINTS} points. "
            "Take a longer `step`, a shorter range, or a few arms with `arm`."
        )
    if step % MINUTE == 0:
        span = max(span for span in BY_SPAN if step % span == 0)
        rollup = aggregates.one(Periods(BY_SPAN[span], periods.start, periods.stop))
    elif min(periods.stop, latest) - max(periods.start, earliest) > DAY + 2 * min(step, HOUR):
        raise InvalidRequest("Over more than a day, `step` must be a whole number of minutes.")
    elif max(periods.start, earliest) * MICROSECONDS < aggregates.run.pruned_to:
        raise InvalidRequest(
            "Some of those decisions have been pruned, and only sums by the minute are left. "
            "Take a `step` of whole minutes, or a later `from`."
        )
    else:
        rollup = _from_log(reader, experiment, aggregates, periods)
    return {"step": step, "points": _points(rollup, step, experiment, arms)}


def extent(aggregates: Aggregates, now: float) -> tuple[int, int]:
    """From the start of the first minute with a play to the end of the last.

    What a wrong clock has dated in the future is left out until its day comes.
    """
    wanted, starts = [Periods(BY_SPAN[DAY], end=now + DAY)], []
    for span, finer in ((DAY, HOUR), (HOUR, MINUTE), (MINUTE, MINUTE)):
        found, _, sums = rollups.rows_of(aggregates.read(*wanted)[BY_SPAN[span]], Kind.PLAYED)
        if not (starts := found[sums[:, 0] > 0.5].tolist()):
            return 0, 0
        wanted = [Periods(BY_SPAN[finer], each, each + span) for each in {starts[0], starts[-1]}]
    return starts[0], starts[-1] + MINUTE


def _from_log(
    reader: Reader, experiment: Experiment, aggregates: Aggregates, periods: range
) -> Sums:
    numbers, parts = range(periods.start * MICROSECONDS, periods.stop * MICROSECONDS), []
    while numbers:
        some = scans.first_range(reader.snapshot, numbers)
        found, _ = scans.decisions_in(reader.snapshot, [aggregates.run.id], some)
        batch = Batch(
            [Entry(tallies_of(found, experiment.exclusions))], aggregates.basis, reader.now
        )
        parts.append(rollups.roll_up(batch, periods.step))
        numbers = range(some.stop, numbers.stop)
    return Sums.total(parts)


def _periods(first: int, last: int, step: int) -> range:
    return range(first // step * step, -(-last // step) * step, step)


def _default_step(first: int, last: int, arm_count: int) -> int:
    most = min(_DEFAULT_PERIODS, _DEFAULT_POINTS / arm_count)
    return next((step for step in _STEPS if len(_periods(first, last, step)) <= most), _STEPS[-1])


def _points(
    rollup: Sums, step: int, experiment: Experiment, wanted: Sequence[int]
) -> list[dict[str, Any]]:
    starts, arms, sums = rollups.rows_of(rollup, Kind.PLAYED)
    times, arms, sums = Sums.of(starts // step * step, arms, sums).rows()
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
