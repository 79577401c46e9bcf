"""The arms' sums as a strategy sees them: weighted by when the plays were made."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from manyarms.arrays import Flags, Floats, Indices
from manyarms.durations import DAY, HOUR
from manyarms.models.strategies.base import Strategy
from manyarms.models.strategies.change_detection import discount_declines
from manyarms.models.strategies.daily_cycle import DailyCycle
from manyarms.models.strategies.delays import Cohorts
from manyarms.models.strategies.periods import HALF_LIVES_KEPT, DecayedSums

DAYS_BY_HOUR = 7
"""How far back the daily cycle is learned from after a restart: each day of the week once."""


class DecayedCounts:
    """Times are epoch seconds. With several `runs`, arm a of run r is `r * arm_count + a`.

    Under a half-life, old plays fade. If the strategy asks for it, a young play counts only as far
    as its reward would have come by now, a play counts for more in an hour of the day when all arms
    do better, and an arm in decline loses its past. Recording sums by period, each at its period's
    middle, rebuilds nearly the same counts.
    """

    def __init__(
        self, strategy: Strategy, arm_count: int, window_seconds: float, runs: int = 1
    ) -> None:
        size, half_life = runs * arm_count, strategy.half_life
        self._sums = DecayedSums(half_life, size)
        self._cohorts = Cohorts(size, window_seconds, half_life)
        self._cycle = DailyCycle(runs, size)
        self._weighs_delays, self._runs = strategy.weighs_delays, runs
        self._hourly = strategy.detects_changes and half_life is None
        self._columns = np.arange(size)
        """By arm, its column in the cohorts and the cycle; -1 if it is set aside."""
        self._kept: Flags | slice = slice(None)
        self._earliest = np.inf
        self._play_count = self._play_times = 0.0
        self.horizon = max(
            HALF_LIVES_KEPT * (half_life or 0),
            window_seconds if strategy.weighs_delays else 0,
            DAYS_BY_HOUR * DAY * self._hourly,
        )
        """The age in seconds beyond which the time of a play hardly matters."""

    def record(
        self, times: Floats, arms: Indices, sums: Floats, *, now: float, settled: Flags
    ) -> None:
        """Adds changes of plays, total, squares and successes, shaped (4, len(arms)).

        `times` are when the decisions were made, for their later rewards too. A reward must fade
        with its play, so any rounding has to be small beside the half-life. `settled` plays wait
        for no reward, and their hour of the day is not taken into account.
        """
        self._play_count += float(sums[0].sum())
        self._play_times += float(sums[0] @ times)
        self._sums.add(times, arms, sums, now)
        columns = self._columns[arms]
        if self._hourly:
            self._earliest = min(self._earliest, times.min())
            self._cycle.add(times, columns, sums * (columns >= 0), settled, now)
        if self._weighs_delays and (waiting := (sums[0] != 0) & ~settled).any():
            self._cohorts.add(times[waiting], columns[waiting], sums[0][waiting], now)

    def record_delays(self, counts: ArrayLike) -> None:
        """Adds a histogram of first rewards by `delay_bucket`."""
        self._cohorts.delays += np.asarray(counts)

    def grow(self, arm_count: int, aside: Flags | None = None) -> None:
        """Makes room for new arms, up to `arm_count` in all. For a single run only.

        Arms that are set `aside` keep their plain sums, but not those that go by time, which take
        kilobytes an arm.
        """
        kept = np.ones(arm_count, np.bool_) if aside is None else ~aside
        old = np.append(self._columns, np.full(arm_count - len(self._columns), -1))
        new = np.where(kept, kept.cumsum() - 1, -1)
        if not np.array_equal(new, self._columns):
            self._sums.grow(arm_count)
            self._cohorts.rearrange(old[kept])
            self._cycle.rearrange(old[kept])
            self._columns, self._kept = new, slice(None) if kept.all() else kept

    def at(self, now: float) -> Floats:
        """Rows of weighted plays, total, squares and successes, with a column for each arm."""
        sums = self._sums.at(now)
        if self._weighs_delays or self._hourly:
            sums[:, self._kept] = self._weighted(sums[:, self._kept], now)
        return sums

    def _weighted(self, sums: Floats, now: float) -> Floats:
        cohorts, hour = self._cohorts, now // HOUR * HOUR
        if self._earliest >= hour:
            return cohorts.without_pending(sums, now)
        extra_plays, recent = self._cycle.at(now, partial(cohorts.pending, now))
        sums[0] += extra_plays
        sums, day_start = cohorts.without_pending(sums, now), hour + HOUR - DAY
        # A decline shows only against a whole day before the last.
        if day_start - self._earliest <= DAY - HOUR:
            return sums
        recent, by_run = cohorts.without_pending(recent, now, day_start), (4, self._runs, -1)
        return discount_declines(sums.reshape(by_run), recent.reshape(by_run)).reshape(4, -1)

    def remaining_share(self, now: float, ends_at: float | None) -> float | None:
        """`Summary.remaining`, if traffic goes on as it has so far.

        Steady traffic has run for twice its mean age. Unlike the age of the first play, that is
        not misled by a few trial plays long before the launch.
        """
        if ends_at is None:
            return None
        if now >= ends_at:
            return 0.0
        mean_age = now - self._play_times / self._play_count if self._play_count > 0 else 0.0
        return (ends_at - now) / (ends_at - now + 2 * max(mean_age, 0))
