"""The decisions that an experiment can expect, in all and in the hours open to each booking."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from manyarms.arrays import Flags, Floats
from manyarms.durations import DAY, HOUR, QUARTER, WEEK

HISTORY_SECONDS = WEEK
NEAR_ZERO = 1e-9
"""Added to a count of decisions, so that dividing by it is safe."""

_RECENT_HOURS = 6
"""The forecast is scaled by how so many of the latest hours compare with earlier days."""
_LONG_PLAN = 6 * HOUR
_SHORTEST_SECONDS = 5
_QUIETEST = 0.02
"""Every hour is expected to bring this share of the mean one, so that any plan can be spread."""

RECORD_DAYS = 8
"""The last week, and today."""
_WEEK_HOURS = 7 * 24


class Forecast:
    """The forecast is the median of the last week for each hour of the day.

    Hours without any decision are left out of it, so an outage or a pause does not lower it.
    """

    def __init__(self, by_quarter: Mapping[int, int], created_at: float, now: float) -> None:
        """`by_quarter` has the decisions by the start of their quarter of an hour."""
        earliest = (now - HISTORY_SECONDS) // HOUR * HOUR
        busy = [start for start, count in by_quarter.items() if count and earliest <= start <= now]
        first = int(min(busy, default=now) // HOUR * HOUR)
        starts = range(first, int(now) + 1, QUARTER)
        self.now = now
        self.since = min(max(min(busy, default=now), created_at), now)
        """When the first decision was made, as nearly as is known."""
        self._edges = np.maximum([*starts, now], self.since)
        self._made = np.cumsum([0.0, *(max(by_quarter.get(start, 0), 0) for start in starts)])
        usual, self.level = self._fit()
        usual = np.maximum(usual, _QUIETEST * usual.mean())
        self.usual = _Repeating(now // HOUR * HOUR, usual[None]).between
        """The decisions that usual days bring between two times."""

    def made_since(self, times: Floats) -> Floats:
        # Just before each time, so that the decisions of that very moment are included.
        before = np.interp(np.nextafter(times, 0), self._edges, self._made)
        made: Floats = self._made[-1] - np.where(np.greater(times, self.since), before, 0)
        return made

    def rest_of_hour(self, since: Floats, until: Floats) -> Floats:
        """The decisions still to come in this hour, for plans that run between those times.

        Traffic can come all at once, as a mailing does. So for a plan of several hours, the current
        hour has only as much to come as it has not brought yet.
        """
        hour = self.now // HOUR * HOUR
        rest = self.level * self.usual(self.now, np.minimum(hour + HOUR, until))
        unmade = self.level * self.usual(hour, hour + HOUR) - self.made_since(np.array(hour))
        return np.where(until - since > _LONG_PLAN, np.clip(unmade, 0, rest), rest)

    def _fit(self) -> tuple[Floats, float]:
        """The decisions by hour from this one, and the ratio of the last hours to earlier days."""
        mean = max(self._made[-1], 1) * HOUR / max(self.now - self.since, _SHORTEST_SECONDS)
        # The first hour may be only a part of one, and the current hour is.
        counts = np.diff(self._made[:-1][:: HOUR // QUARTER])[1:]
        whole_days = np.pad(counts, (-len(counts) % 24, 0))
        # The last column is the last whole hour, and the first is the current hour of the day.
        by_day = np.where(whole_days > 0, whole_days, np.nan).reshape(-1, 24)
        usual = np.where(np.arange(24) < 24 - len(counts), mean, np.nan_to_num(_medians(by_day)))
        lately = by_day[-1:, -_RECENT_HOURS:].sum(0)
        earlier = _medians(by_day[:-1])[-_RECENT_HOURS:]
        both = ~np.isnan(lately + earlier)
        level = (lately[both].sum() + mean) / (earlier[both].sum() + mean)
        return usual if usual.any() else usual + mean, level


def _medians(table: Floats) -> Floats:
    """Of each column's numbers, or NaN. NumPy's own is slow, and warns of an empty column."""
    ordered = np.sort(np.vstack([table, np.full(table.shape[1], np.nan)]), axis=0)
    known, columns = np.count_nonzero(~np.isnan(table), axis=0), np.arange(table.shape[1])
    medians: Floats = (ordered[(known - 1) // 2, columns] + ordered[known // 2, columns]) / 2
    return medians


class OpenHours(NamedTuple):
    """A row for each booking, with a weight for each hour of the week from today's `midnight`."""

    midnight: int
    possible: Floats
    """0 where the record shows that the booking gets nothing.

    A weekday that is yet to be tried has the share of the days so far on which it was served.
    """
    proven: Floats
    """1 for the possible hours of the weekdays on which the booking has been served."""

    @classmethod
    def of(cls, midnight: int, own: Floats, overall: Floats, on_record: Flags) -> Self:
        """From each booking's `own` decisions and everyone's, by hour of the `RECORD_DAYS`."""
        own, on_record = own.reshape(-1, RECORD_DAYS, 24), on_record.reshape(-1, RECORD_DAYS, 24)
        was_served = own.sum(axis=2) > 0
        is_open_hour = (own.sum(axis=1) > 0) | ~(on_record & was_served[..., None]).any(axis=1)
        # A day without any traffic may have been an outage, and so shows nothing.
        was_tried = on_record.all(axis=2) & overall.reshape(RECORD_DAYS, 24).any(axis=1)
        days_so_far = (was_served | on_record.all(axis=2)).sum(axis=1, keepdims=True) + NEAR_ZERO
        served_share = (was_served.sum(axis=1, keepdims=True) + NEAR_ZERO) / days_so_far
        # Today counts in full, since a request that the booking can have shows that it is open.
        untried = np.where(np.arange(RECORD_DAYS) == 0, 1, served_share) * ~was_tried
        was_served[:, 0] |= was_served[:, -1]
        possible, proven = (
            (days[:, :7, None] * is_open_hour[:, None]).reshape(-1, _WEEK_HOURS).astype(np.float64)
            for days in (np.maximum(was_served, untried), was_served)
        )
        return cls(midnight, possible, proven)

    @property
    def some_closed(self) -> Flags:
        closed: Flags = self.possible.min(axis=1) < 1
        return closed

    @property
    def never_served(self) -> Flags:
        """Whether the record has a whole day, and none of the booking's decisions."""
        never: Flags = self.some_closed & ~self.proven.any(axis=1)
        return never

    def at_least(self, weight: float) -> Self:
        return self._replace(
            possible=np.maximum(self.possible, weight), proven=np.maximum(self.proven, weight)
        )

    def seconds(self, starts: ArrayLike, ends: ArrayLike) -> Floats:
        """The seconds between those times that fall in each booking's possible hours."""
        return _Repeating(self.midnight, self.possible * HOUR).between(starts, ends)


class OpenTraffic:
    """The forecast in each booking's open hours. From `doubted_from` on, only proven ones count."""

    def __init__(self, traffic: Forecast, hours: OpenHours, doubted_from: Floats) -> None:
        self.overall, self.now = traffic, traffic.now
        self._hours, self._doubted_from = hours, doubted_from
        starts = hours.midnight + HOUR * np.arange(_WEEK_HOURS)
        usual = traffic.usual(starts, starts + HOUR)
        self._possible = _Repeating(hours.midnight, hours.possible * usual)
        self._proven = _Repeating(hours.midnight, hours.proven * usual)

    def usual(self, starts: ArrayLike, ends: ArrayLike) -> Floats:
        turn = np.clip(self._doubted_from, starts, ends)
        return self._possible.between(starts, turn) + self._proven.between(turn, ends)

    def open_share(self, starts: ArrayLike, ends: ArrayLike) -> Floats:
        return self.usual(starts, ends) / (self.overall.usual(starts, ends) + NEAR_ZERO)

    def made_since(self, times: Floats) -> Floats:
        """For times since yesterday. Where the clocks change, a day has 25 hours."""
        hours = np.arange(-DAY // HOUR - 1, DAY // HOUR + 2)
        edges = np.maximum(self._hours.midnight + HOUR * hours, times[:, None])
        by_hour = -np.diff(self.overall.made_since(edges))
        made: Floats = np.vecdot(by_hour, self._hours.possible[:, hours[:-1]])
        return made

    def to_come(self, since: Floats, until: Floats) -> Floats:
        """The decisions from now on, for plans that run between those times."""
        next_hour = (self.now // HOUR + 1) * HOUR
        soon = self.overall.rest_of_hour(since, until) * self.open_share(self.now, next_hour)
        return soon + self.overall.level * self.usual(next_hour, np.maximum(until, next_hour))


class _Repeating:
    """Rows of amounts by the hour from `start`, which repeat for ever."""

    def __init__(self, start: float, by_hour: Floats) -> None:
        self._start, self._by_hour, self._totals = start, by_hour, by_hour.cumsum(axis=1)
        self._rows = np.arange(len(by_hour))

    def between(self, starts: ArrayLike, ends: ArrayLike) -> Floats:
        return np.maximum(self._until(ends) - self._until(starts), 0)

    def _until(self, times: ArrayLike) -> Floats:
        hours, seconds = np.divmod(np.subtract(times, self._start), HOUR)
        turns, hour = np.divmod(hours.astype(np.intp), self._by_hour.shape[1])
        rest_of_hour = self._by_hour[self._rows, hour] * (1 - seconds / HOUR)
        total: Floats = turns * self._totals[:, -1] + self._totals[self._rows, hour] - rest_of_hour
        return total
