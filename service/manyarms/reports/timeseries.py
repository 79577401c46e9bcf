"""Plays and rewards over time."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from manyarms.engine.views import moment
from manyarms.errors import InvalidRequest
from manyarms.reports.outline import Outline
from manyarms.store import Database
from manyarms.store.history import DAY, HOUR, MINUTE
from manyarms.store.pruning import pruned_to
from manyarms.store.records import MICROSECONDS
from manyarms.store.series import Series, Sums

MAX_POINTS = 200_000
_STEPS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 28 * DAY, 364 * DAY)
_DEFAULT_PERIODS = 400
_DEFAULT_POINTS = 20_000


def timeseries(
    database: Database,
    outline: Outline,
    start: datetime | None,
    end: datetime | None,
    step: int | None,
    arms: Collection[int],
) -> dict[str, Any]:
    """A `Timeseries`. Periods count from the epoch, and one that the range cuts is given whole."""
    run, arm_count = outline.record.run, len(arms or outline.arm_keys)
    with database.read() as connection:
        series = Series(connection, run, arms or None)
        earliest, latest = series.extent()
        first = max(earliest, math.floor(start.timestamp())) if start else earliest
        last = min(latest, math.ceil(end.timestamp())) if end else latest
        step = step or _default_step(first, last, arm_count)
        if first >= last:
            return {"step": step, "points": []}
        periods = _periods(first, last, step)
        if len(periods) * arm_count > MAX_POINTS:
            raise InvalidRequest(
                f"That could be more than {MAX_POINTS} points. "
                "Take a longer `step`, a shorter range, or a few arms with `arm`."
            )
        if step % MINUTE == 0:
            sums = series.by_period(periods.start, periods.stop, step)
        elif min(periods.stop, latest) - max(periods.start, earliest) > DAY + 2 * min(step, HOUR):
            raise InvalidRequest("Over more than a day, `step` must be a whole number of minutes.")
        elif max(periods.start, earliest) * MICROSECONDS < pruned_to(connection, run):
            raise InvalidRequest(
                "Some of those decisions have been pruned, and only sums by the minute are left. "
                "Take a `step` of whole minutes, or a later `from`."
            )
        else:
            ignores = outline.settings.reward.missing == "ignore"
            sums = series.from_log(periods.start, periods.stop, step, rewarded_only=ignores)
    return {"step": step, "points": _points(sums, outline.arm_keys)}


def _periods(first: int, last: int, step: int) -> range:
    return range(first // step * step, -(-last // step) * step, step)


def _default_step(first: int, last: int, arm_count: int) -> int:
    most = min(_DEFAULT_PERIODS, _DEFAULT_POINTS / arm_count)
    return next((step for step in _STEPS if len(_periods(first, last, step)) <= most), _STEPS[-1])


def _points(sums: Sums, arm_keys: Sequence[str]) -> list[dict[str, Any]]:
    plays: Counter[int] = Counter()
    for (time, _), (n, _) in sums.items():
        plays[time] += n
    moments = {time: moment(time) for time in plays}
    return [
        {
            "time": moments[time],
            "arm": arm_keys[arm],
            "n": n,
            "reward_sum": total,
            "q": total / n,
            "share": n / plays[time],
        }
        for (time, arm), (n, total) in sorted(sums.items())
        # An arm may have been added since the outline was taken.
        if n and 0 <= arm < len(arm_keys)
    ]
