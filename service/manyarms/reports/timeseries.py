"""Plays and rewards over time."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from manyarms.engine.experiment import read_settings
from manyarms.engine.views import Snapshot, moment
from manyarms.errors import InvalidRequest, UnknownArm
from manyarms.store import Database
from manyarms.store import reports as store
from manyarms.store.history import DAY, HOUR, MINUTE
from manyarms.store.pruning import pruned_to
from manyarms.store.records import MICROSECONDS

MAX_POINTS = 200_000
_STEPS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 28 * DAY, 364 * DAY)
_DEFAULT_PERIODS = 400
_DEFAULT_POINTS = 20_000


def timeseries(
    database: Database,
    snapshot: Snapshot,
    start: datetime | None,
    end: datetime | None,
    step: int | None,
    arm_keys: Sequence[str],
) -> dict[str, Any]:
    """A `Timeseries`. Periods count from the epoch, and one that the range cuts is given whole."""
    check_range(start, end)
    run, arms = snapshot.record.run, _positions(snapshot, arm_keys)
    arm_count = len(arms or snapshot.arms)
    with database.read() as connection:
        first, last = store.extent(connection, run) or (0, 0)
        first = max(first, math.floor(start.timestamp())) if start else first
        last = min(last, math.ceil(end.timestamp())) if end else last
        step = step or _default_step(last - first, arm_count)
        if first >= last:
            return {"step": step, "points": []}
        first, last = first // step * step, -(-last // step) * step
        if (last - first) // step * arm_count > MAX_POINTS:
            raise InvalidRequest(
                f"That could be more than {MAX_POINTS} points. "
                "Take a longer `step`, a shorter range, or a few arms with `arm`."
            )
        if step % MINUTE and last - first > DAY + 2 * step:
            raise InvalidRequest("Over more than a day, `step` must be a whole number of minutes.")
        if step % MINUTE == 0:
            tallies = store.sums_by_period(connection, run, first, last, step, arms)
        elif first * MICROSECONDS < pruned_to(connection, run):
            raise InvalidRequest(
                "Some of those decisions have been pruned, and only sums by the minute are left. "
                "Take a `step` of whole minutes, or a later `from`."
            )
        else:
            ignores = read_settings(snapshot.record.settings).reward.missing == "ignore"
            tallies = store.sums_from_log(
                connection, run, first, last, step, arms, rewarded_only=ignores
            )
    plays: Counter[int] = Counter()
    for tally in tallies:
        plays[tally.time] += tally.n
    moments = {time: moment(time) for time in plays}
    points = [
        {
            "time": moments[time],
            "arm": snapshot.arms[arm].key,
            "n": n,
            "reward_sum": total,
            "q": total / n,
            "share": n / plays[time],
        }
        for time, arm, _, n, total, _, _ in sorted(tallies)
        # An arm may have been added since the snapshot.
        if n and 0 <= arm < len(snapshot.arms)
    ]
    return {"step": step, "points": points}


def check_range(start: datetime | None, end: datetime | None) -> None:
    if start and end and start > end:
        raise InvalidRequest("`from` is after `to`.")


def _positions(snapshot: Snapshot, keys: Sequence[str]) -> set[int] | None:
    known = {arm.key: arm.position for arm in snapshot.arms}
    for key in keys:
        if key not in known:
            raise UnknownArm(f"Experiment {snapshot.record.key!r} has no arm {key!r}.")
    return {known[key] for key in keys} or None


def _default_step(seconds: int, arm_count: int) -> int:
    most_periods = min(_DEFAULT_PERIODS, _DEFAULT_POINTS / arm_count)
    return next((step for step in _STEPS if seconds <= step * most_periods), _STEPS[-1])
