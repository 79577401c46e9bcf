"""What an experiment remembers for its strategy."""

import numpy as np
from numpy.typing import ArrayLike

from manyarms.strategies.arrays import Floats, Indices
from manyarms.strategies.base import Strategy
from manyarms.strategies.change_detection import LastDay, discount_declines
from manyarms.strategies.cohorts import Cohorts
from manyarms.strategies.delays import DELAY_BUCKETS, arrived_share

_HALF_LIVES_BETWEEN_RESCALES = 16


class DecayedCounts:
    """Each arm's sums, weighted by age. Times are epoch seconds.

    Under a half-life, old plays fade. If the strategy asks for it, a young play counts only as far
    as its reward would have come by now, and an arm in a slump loses its past. Replaying sums by
    period, oldest first and each at its period's middle, rebuilds nearly the same counts.
    """

    def __init__(self, strategy: Strategy, arm_count: int, window_seconds: float) -> None:
        self._half_life = strategy.half_life
        self._sums = np.zeros((arm_count, 4))
        self._epoch = -np.inf
        """Under a half-life, the time at which a play has weight 1 in the sums."""
        self._cohorts = Cohorts(arm_count, window_seconds) if strategy.weighs_delays else None
        watches = strategy.detects_changes and self._half_life is None
        self._last_day = LastDay(arm_count) if watches else None
        self._delays = np.zeros(DELAY_BUCKETS)
        self._has_delays = False
        self._play_count = 0.0
        self._play_times = 0.0
        self.horizon = max(
            20 * (self._half_life or 0),
            window_seconds if strategy.weighs_delays else 0,
            2 * 86_400 * watches,
        )
        """The age in seconds beyond which the age of a play no longer matters."""

    def record(
        self,
        times: ArrayLike,
        arms: ArrayLike,
        sums: Floats,
        *,
        now: float,
        settled: ArrayLike = False,
    ) -> None:
        """Adds changes of plays, total, squares and successes, a row for each of `arms`."""
        positions = np.asarray(arms, np.intp)
        moments = np.broadcast_to(np.minimum(times, now), positions.shape)
        done = np.broadcast_to(np.asarray(settled, np.bool_), positions.shape)
        for time, is_settled in sorted(set(zip(moments.tolist(), done.tolist(), strict=True))):
            rows = (moments == time) & (done == is_settled)
            distinct, places = np.unique(positions[rows], return_inverse=True)
            merged = np.zeros((len(distinct), 4))
            np.add.at(merged, places, sums[rows])
            weighted, count = self._book(time, distinct, merged)
            if count and self._cohorts is not None and not is_settled:
                self._cohorts.add(time, distinct, weighted[:, 0], count)

    def record_delays(self, counts: ArrayLike) -> None:
        """Adds a histogram of first rewards by `delay_bucket`."""
        self._delays += np.asarray(counts)
        self._has_delays = bool(self._delays[1:].any())

    def grow(self, arm_count: int) -> None:
        """Makes room for new arms, up to `arm_count` in all."""
        self._sums = np.pad(self._sums, ((0, arm_count - len(self._sums)), (0, 0)))
        if self._cohorts is not None:
            self._cohorts.grow(arm_count)
        if self._last_day is not None:
            self._last_day.grow(arm_count)

    def at(self, now: float) -> Floats:
        """Rows of weighted plays, total, squares and successes, with a column for each arm."""
        sums = self._sums.T.copy()
        self._deduct_pending(sums, now)
        if self._half_life is not None:
            sums *= 2 ** min((self._epoch - now) / self._half_life, 0)
            # Rounding can leave a trace of what has faded or been taken back.
            sums[:, sums[0] < 1e-9] = 0
            np.maximum(sums[2:], 0, out=sums[2:])
        if self._last_day is not None and (start := self._last_day.start(now)) is not None:
            recent = self._last_day.sums(start)
            self._deduct_pending(recent, now, since=start)
            return discount_declines(sums, recent)
        return sums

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

    def _deduct_pending(self, sums: Floats, now: float, since: float | None = None) -> None:
        """Of the plays made `since`, takes out the part whose rewards are still on their way."""
        if not self._has_delays or self._cohorts is None:
            return
        pending = 1 - arrived_share(self._delays, *self._cohorts.ages_and_plays(now))
        if since is not None:
            pending *= self._cohorts.share_since(since, now)
        sums[0] -= pending @ self._cohorts.plays
        # A play whose reward has come is a whole play, however young.
        np.maximum(sums[0], np.maximum(sums[3], 0), out=sums[0])

    def _book(self, time: float, arms: Indices, sums: Floats) -> tuple[Floats, float]:
        count = float(sums[:, 0].sum())
        self._play_count += count
        self._play_times += count * time
        if self._half_life is not None:
            sums = sums * self._weight(time, self._half_life)
        self._sums[arms] += sums
        if self._last_day is not None:
            self._last_day.add(time, arms, sums)
        return sums, count

    def _weight(self, time: float, half_life: float) -> float:
        """New plays weigh ever more, which spares fading all the old ones at every call."""
        half_lives = (time - self._epoch) / half_life
        if half_lives <= _HALF_LIVES_BETWEEN_RESCALES:
            return 2**half_lives
        self._epoch = time
        self._sums *= 2**-half_lives
        if self._cohorts is not None:
            self._cohorts.plays *= 2**-half_lives
        return 1.0
