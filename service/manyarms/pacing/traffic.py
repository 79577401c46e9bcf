"""The decisions that an experiment has made, and those that it can expect."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from manyarms.strategies.arrays import Floats

QUARTER, HOUR, DAY = 900, 3_600, 86_400
HISTORY_SECONDS = 7 * DAY

_RECENT_HOURS = 6
_SHORTEST_SECONDS = 5
_QUIETEST = 0.02
"""Of the mean hour. Some traffic is expected at any time, so that every plan can be spread."""


class Traffic:
    """The forecast is the mean of the last week for each hour of the day.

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
        self._made = np.cumsum([0.0, *(by_quarter.get(start, 0) for start in starts)])
        usual, self.level = self._fit(first)
        self._usual = np.concatenate([[0], np.maximum(usual, _QUIETEST * usual.mean()).cumsum()])

    def made_since(self, times: Floats) -> Floats:
        made: Floats = self._made[-1] - np.where(
            np.greater(times, self.since), np.interp(times, self._edges, self._made), 0
        )
        return made

    def usual(self, starts: ArrayLike, ends: ArrayLike) -> Floats:
        """The decisions that usual days bring between those times."""
        return np.maximum(self._usual_until(ends) - self._usual_until(starts), 0)

    def _usual_until(self, times: ArrayLike) -> Floats:
        days, seconds = np.divmod(times, DAY)
        total: Floats = days * self._usual[-1] + np.interp(seconds / HOUR, range(25), self._usual)
        return total

    def _fit(self, first: int) -> tuple[Floats, float]:
        """The decisions by hour of the day, and the last hours' over those of earlier days."""
        mean = max(self._made[-1], 1) * HOUR / max(self.now - self.since, _SHORTEST_SECONDS)
        # The first hour may be only a part of one, and the current hour is.
        counts = np.diff(self._made[:-1][:: HOUR // QUARTER])[1:]
        hours = (first // HOUR + 1 + np.arange(len(counts))) % 24
        totals, days = np.bincount(hours, counts, 24), np.bincount(hours, counts > 0, 24)
        usual = np.where(np.bincount(hours, minlength=24), totals / np.maximum(days, 1), mean)
        lately, at = counts[-_RECENT_HOURS:], hours[-_RECENT_HOURS:]
        comparable = (lately > 0) & (days[at] > 1)
        lately, at = lately[comparable], at[comparable]
        earlier = (totals[at] - lately) / (days[at] - 1)
        return usual if usual.any() else usual + mean, (lately.sum() + mean) / (
            earlier.sum() + mean
        )
