"""What an experiment remembers for its strategy."""

import numpy as np
from numpy.typing import ArrayLike

from manyarms.strategies.arrays import Floats, Indices
from manyarms.strategies.base import Strategy
from manyarms.strategies.cohorts import Cohorts
from manyarms.strategies.delays import DELAY_BUCKETS, arrived_share
from manyarms.strategies.slumps import LastDay, discount_slumps

_HALF_LIVES_BETWEEN_RESCALES = 16


class Memory:
    """Each arm's tallies, weighted by age. Times are epoch seconds.

    Under a half-life, old plays fade. If the strategy asks for it, a young play counts only as far
    as its reward would have come by now, and an arm in a slump loses its past. Replaying sums by
    period, oldest first and each at its period's middle, rebuilds nearly the same memory.
    """

    def __init__(self, strategy: Strategy, arm_count: int, window_seconds: float) -> None:
        self._half_life = strategy.half_life
        self._tallies = np.zeros((arm_count, 4))
        self._epoch = -np.inf
        """Under a half-life, the time at which a play has weight 1 in the tallies."""
        self._cohorts = Cohorts(arm_count, window_seconds) if strategy.weighs_delays else None
        watches = strategy.spots_slumps and self._half_life is None
        self._last_day = LastDay(arm_count) if watches else None
        self._delays = np.zeros(DELAY_BUCKETS)
        self._has_delays = False
        self._play_count = 0.0
        self._play_times = 0.0

    def record(self, time: float, arms: Indices, tallies: Floats) -> None:
        """Adds changes of plays, total, squares and successes, a row for each of distinct `arms`.

        `time` is when the decisions were made, for their later rewards too. A reward must fade
        with its play, so any rounding of `time` has to be small beside the half-life.
        """
        weighted, count = self._book(time, arms, tallies)
        if count and self._cohorts is not None:
            self._cohorts.add(time, arms, weighted[:, 0], count)

    def record_settled(self, time: float, arms: Indices, tallies: Floats) -> None:
        """Like `record`, for plays whose reward is already known."""
        self._book(time, arms, tallies)

    def record_delays(self, counts: ArrayLike) -> None:
        """Adds a histogram of first rewards by `delay_bucket`."""
        self._delays += np.asarray(counts)
        self._has_delays = bool(self._delays[1:].any())

    def grow(self, arm_count: int) -> None:
        """Makes room for new arms, up to `arm_count` in all."""
        self._tallies = np.pad(self._tallies, ((0, arm_count - len(self._tallies)), (0, 0)))
        if self._cohorts is not None:
            self._cohorts.grow(arm_count)
        if self._last_day is not None:
            self._last_day.grow(arm_count)

    def recall(self, now: float) -> Floats:
        """Rows of weighted plays, total, squares and successes, with a column for each arm."""
        tallies = self._tallies.T.copy()
        self._deduct_pending(tallies, now)
        if self._half_life is not None:
            tallies *= 2 ** min((self._epoch - now) / self._half_life, 0)
            # Rounding can leave a trace of what has faded or been taken back.
            tallies[:, tallies[0] < 1e-9] = 0
            np.maximum(tallies[2:], 0, out=tallies[2:])
        if self._last_day is not None and (start := self._last_day.start(now)) is not None:
            recent = self._last_day.tallies(start)
            self._deduct_pending(recent, now, since=start)
            return discount_slumps(tallies, recent)
        return tallies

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

    def _deduct_pending(self, tallies: Floats, now: float, since: float | None = None) -> None:
        """Of the plays made `since`, takes out the part whose rewards are still on their way."""
        if not self._has_delays or self._cohorts is None:
            return
        pending = 1 - arrived_share(self._delays, *self._cohorts.census(now))
        if since is not None:
            pending *= self._cohorts.share_since(since, now)
        tallies[0] -= pending @ self._cohorts.plays
        # A play whose reward has come is a whole play, however young.
        np.maximum(tallies[0], np.maximum(tallies[3], 0), out=tallies[0])

    def _book(self, time: float, arms: Indices, tallies: Floats) -> tuple[Floats, float]:
        count = float(tallies[:, 0].sum())
        self._play_count += count
        self._play_times += count * time
        if self._half_life is not None:
            tallies = tallies * self._weight(time, self._half_life)
        self._tallies[arms] += tallies
        if self._last_day is not None:
            self._last_day.add(time, arms, tallies)
        return tallies, count

    def _weight(self, time: float, half_life: float) -> float:
        """New plays weigh ever more, which spares fading all the old ones at every call."""
        half_lives = (time - self._epoch) / half_life
        if half_lives <= _HALF_LIVES_BETWEEN_RESCALES:
            return 2**half_lives
        self._epoch = time
        self._tallies *= 2**-half_lives
        if self._cohorts is not None:
            self._cohorts.plays *= 2**-half_lives
        return 1.0
