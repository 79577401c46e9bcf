"""How long rewards take to arrive, estimated from the experiment's own."""

from bisect import bisect_right
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from manyarms.arrays import Floats, Indices, rearranged
from manyarms.models.strategies.periods import groups

DELAY_BUCKETS = 32
"""The first bucket is under a second, and each later one ends at twice the one before."""

_LOG_ENDS = np.arange(DELAY_BUCKETS, dtype=np.float64)
_ENDS = 2 ** _LOG_ENDS[:-1]

_FINEST_SECONDS, _WIDTH_PER_AGE = 1.0, 0.4
"""A cohort spans a second or this share of its age, which is finer than the delays' buckets."""
_MERGE_EVERY = 8
"""New cohorts between two passes that merge old ones. It trades memory for time."""


def delay_bucket(seconds: ArrayLike) -> Any:
    """The histogram bucket for a first reward that came this long after its decision."""
    return np.searchsorted(_ENDS, np.asarray(seconds), "right")


def _lived(ages: Floats) -> Floats:
    """How much of each bucket each age has been through."""
    lived: Floats = np.log2(np.maximum(ages, 1))[:, None] - _LOG_ENDS + 1
    return lived.clip(0, 1)


@dataclass(slots=True)
class _Cohort:
    start: float
    latest: float
    plays: Floats
    """Of each arm, faded up to `latest`."""
    count: float = 0
    times: float = 0
    """The sum of the plays' times."""


class Cohorts:
    """Plays grouped by age. Neighbours merge as they age, so a month takes about 60 groups."""

    def __init__(self, size: int, window_seconds: float, half_life: float | None) -> None:
        self._size, self._window, self._half_life = size, window_seconds, half_life or np.inf
        self._cohorts: list[_Cohort] = []
        self._merge_at = _MERGE_EVERY
        self.delays = np.zeros(DELAY_BUCKETS)
        """The histogram of first rewards by `delay_bucket`."""

    def add(self, times: Floats, arms: Indices, plays: Floats, now: float) -> None:
        """The plays of arm -1 count only toward the ages."""
        cohorts = self._cohorts
        for time, rows in groups(times):
            count = float(plays[rows].sum())
            by_arm = np.bincount(arms[rows] + 1, plays[rows], self._size + 1)[1:]
            new = _Cohort(time, time, by_arm.astype(np.float64, copy=False), count, count * time)
            place = bisect_right(cohorts, time, key=attrgetter("start"))
            if place and self._belongs(cohorts[place - 1], time, now):
                self._absorb(cohorts[place - 1], new)
            elif count or by_arm.any():
                cohorts.insert(place, new)
        if len(cohorts) > self._merge_at:
            # The newest cohort alone is no proof of the time: a wrong clock may have dated it.
            self._merge(min(now, cohorts[-2].start))

    def rearrange(self, columns: Indices) -> None:
        self._size = len(columns)
        for cohort in self._cohorts:
            cohort.plays = rearranged(cohort.plays, columns)

    def pending(self, now: float, at: Floats) -> Floats:
        """The share of rewards that is still to come `at` some ages.

        Only old plays can have shown a long delay, so the histogram understates those. Each bucket
        is therefore divided by the number of plays that have lived through it.
        """
        if not self._has_delays:
            return np.zeros(len(at))
        ages, plays = self._ages(now)
        # Adding 2% of the plays (a judgement) keeps one early long delay from dominating.
        rates = np.maximum(self.delays, 0) / (plays @ _lived(ages) + 0.02 * plays.sum() + 1)
        shares: Floats = 1 - _lived(at) @ rates / rates.sum()
        return shares

    def without_pending(self, sums: Floats, now: float, since: float = -np.inf) -> Floats:
        """Of the plays made `since`, takes out the part whose rewards are still on their way."""
        if self._has_delays:
            first, last = np.array([(c.start, c.latest) for c in self._cohorts]).T
            # A cohort's plays are taken to be spread evenly over its time.
            later = (1 - (since - first) / np.maximum(last - first, _FINEST_SECONDS)).clip(0, 1)
            faded = 2 ** (np.minimum(last - now, 0) / self._half_life) * (last <= now)
            shares = self.pending(now, self._ages(now)[0]) * later * faded
            sums[0] -= shares @ np.array([cohort.plays for cohort in self._cohorts])
        # A play whose reward has come is a whole play, however young.
        np.maximum(sums[0], np.maximum(sums[3], 0), out=sums[0])
        return sums

    @property
    def _has_delays(self) -> bool:
        return bool(self._cohorts and self.delays[1:].max() > 0)

    def _ages(self, now: float) -> tuple[Floats, Floats]:
        """Each cohort's mean age, and its number of plays."""
        counts, times = np.array([(c.count, c.times) for c in self._cohorts]).T
        return now - times / np.maximum(counts, 1), np.maximum(counts, 0)

    def _belongs(self, cohort: _Cohort, time: float, now: float) -> bool:
        width = max(_FINEST_SECONDS, _WIDTH_PER_AGE * (now - time))
        return time <= cohort.latest or time - cohort.start < width or now - time >= self._window

    def _absorb(self, cohort: _Cohort, other: _Cohort) -> None:
        latest = max(cohort.latest, other.latest)
        own, added = (2 ** ((part.latest - latest) / self._half_life) for part in (cohort, other))
        cohort.plays, cohort.latest = own * cohort.plays + added * other.plays, latest
        cohort.count += other.count
        cohort.times += other.times

    def _merge(self, now: float) -> None:
        kept = self._cohorts[:1]
        for cohort in self._cohorts[1:]:
            if self._belongs(kept[-1], cohort.latest, now):
                self._absorb(kept[-1], cohort)
            else:
                kept.append(cohort)
        self._cohorts, self._merge_at = kept, len(kept) + _MERGE_EVERY
