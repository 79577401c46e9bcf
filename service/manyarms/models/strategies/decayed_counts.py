"""The arms' sums as a strategy sees them: weighted by when the plays were made."""

import numpy as np
from numpy.typing import ArrayLike

from manyarms.arrays import Flags, Floats, Indices, regrouped
from manyarms.durations import HOUR
from manyarms.models.strategies.base import Strategy
from manyarms.models.strategies.change_detection import discount_declines
from manyarms.models.strategies.daily_cycle import HOURS, DailyCycle, hour_of_day
from manyarms.models.strategies.delays import DELAY_BUCKETS, Cohorts, arrived_share
from manyarms.models.strategies.periods import HALF_LIVES_KEPT, DecayedSums, RecentPeriods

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
        self._cohorts = Cohorts(size, window_seconds, half_life) if strategy.weighs_delays else None
        self._hourly = strategy.detects_changes and half_life is None
        self._last_day, self._cycle = RecentPeriods(HOUR, HOURS, size), DailyCycle(runs, arm_count)
        self._columns: Indices | None = None
        """By arm, its column in the parts that go by time. None while no arm is set aside."""
        self._size = size
        self._delays: Floats | None = None
        self._earliest = np.inf
        self._play_count = self._play_times = 0.0
        self.horizon = max(
            HALF_LIVES_KEPT * (half_life or 0),
            window_seconds if strategy.weighs_delays else 0,
            DAYS_BY_HOUR * HOURS * HOUR * self._hourly,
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
        if self._columns is not None:
            arms = self._columns[arms]
        if self._hourly:
            self._earliest = min(self._earliest, times.min())
            self._last_day.add(times, arms, sums, now)
        if settled.any():
            times, arms, sums = times[~settled], arms[~settled], sums[:, ~settled]
        if self._hourly:
            self._cycle.add(times, arms, sums[0], sums[3])
        if self._cohorts is not None and (played := sums[0] != 0).any():
            self._cohorts.add(times[played], arms[played], sums[0][played], now)

    def record_delays(self, counts: ArrayLike) -> None:
        """Adds a histogram of first rewards by `delay_bucket`."""
        if self._cohorts is not None:
            known = np.zeros(DELAY_BUCKETS) if self._delays is None else self._delays
            self._delays = known + np.asarray(counts)

    def grow(self, arm_count: int, aside: Flags | None = None) -> None:
        """Makes room for new arms, up to `arm_count` in all. For a single run only.

        Arms that are set `aside` keep their plain sums, but share column 0 of the parts that go by
        time, which take kilobytes an arm.
        """
        old = np.arange(self._size) if self._columns is None else self._columns
        shared = int(self._columns is not None)
        aside = np.zeros(arm_count, np.bool_) if aside is None else aside
        new, size = np.arange(arm_count), arm_count
        if shared or aside.any():
            new = self._columns = np.where(aside, 0, (~aside).cumsum())
            size = int(new.max()) + 1
        moves = np.zeros(self._size, np.intp)
        moves[old] = new[: len(old)]
        moves[:shared] = 0
        self._sums.grow(arm_count)
        self._size = size
        if np.array_equal(moves, np.arange(size)):
            return
        for part in self._cohorts, self._last_day, self._cycle:
            if part is not None:
                part.regroup(moves, size)

    def at(self, now: float) -> Floats:
        """Rows of weighted plays, total, squares and successes, with a column for each arm."""
        sums, columns = self._sums.at(now), self._columns
        if columns is None:
            return self._weighted(sums, now)
        sums[:, columns > 0] = self._weighted(regrouped(sums, columns, self._size), now)[:, 1:]
        return sums

    def _weighted(self, sums: Floats, now: float) -> Floats:
        day_start = (now // HOUR - HOURS + 1) * HOUR
        has_a_day_before = day_start - self._earliest > (HOURS - 1) * HOUR
        if not (has_a_day_before or len(self._cycle.places) > 1):
            return self._without_pending(sums, now)
        starts, hours = zip(*(list(self._last_day.latest(now)) or [(now, 0 * sums)]), strict=True)
        by_hour = np.array(hours)
        recent = by_hour.sum(axis=0)
        if len(self._cycle.places) > 1:
            in_all, lately = self._cycle_effects(np.array(starts), by_hour[:, 0], now)
            sums[0] += in_all
            recent[0] += lately
        sums = self._without_pending(sums, now)
        if not has_a_day_before:
            return sums
        recent = self._without_pending(recent, now, since=day_start)
        by_run = 4, len(self._cycle.plays), -1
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

    def _cycle_effects(self, starts: Floats, plays: Floats, now: float) -> tuple[Floats, Floats]:
        """What the hours' factors add to each arm's plays: in all, and in the latest hours."""
        cycle = self._cycle
        runs, _, arm_count = cycle.plays.shape
        places = np.array([cycle.places.get(hour_of_day(start), -1) for start in starts.tolist()])
        known = places >= 0
        starts, places = starts[known], places[known]
        lately = plays[known].reshape(-1, runs, arm_count).swapaxes(0, 1)
        # Leave out pending plays, or recent hours would look poor only because rewards are late.
        ripe = cycle.plays
        ages = np.maximum(now - starts - HOUR / 2, (now - starts) / 2)
        if (pending := self._pending(now, ages)) is not None:
            ripe, waiting = ripe.copy(), lately * pending[:, None]
            ripe[:, places] -= waiting
            lately = lately - waiting
        ripe = np.maximum(ripe, 0)
        extra = cycle.factors(ripe) - 1
        return np.vecmat(extra, ripe).ravel(), np.vecmat(extra[:, places], lately).ravel()

    def _pending(self, now: float, ages: Floats | None = None) -> Floats | None:
        """The share of rewards still to come at `ages`, by default those of the cohorts."""
        if self._cohorts is None or self._delays is None or not self._delays[1:].any():
            return None
        own_ages, plays = self._cohorts.ages(now)
        return 1 - arrived_share(self._delays, own_ages, plays, own_ages if ages is None else ages)

    def _without_pending(self, sums: Floats, now: float, since: float | None = None) -> Floats:
        """Of the plays made `since`, takes out the part whose rewards are still on their way."""
        if self._cohorts is None:
            return sums
        if (pending := self._pending(now)) is not None:
            if since is not None:
                pending *= self._cohorts.share_since(since)
            sums[0] -= self._cohorts.plays(pending, now)
        # A play whose reward has come is a whole play, however young.
        np.maximum(sums[0], np.maximum(sums[3], 0), out=sums[0])
        return sums
