"""Keeps an experiment's strategy informed, and its allocation fresh enough."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from manyarms.contextual import CellSums, ContextModel, Segment
from manyarms.learning.allocation import Allocation
from manyarms.learning.requests import DrawRequest
from manyarms.strategies import DecayedCounts, Strategy, Summary
from manyarms.strategies.arrays import Flags, Floats

_NEGLIGIBLE = 0.005
"""An allocation is made anew once the plays, or the successes, have grown by this share."""
_FEW_PLAYS = 20
_LARGEST_CROWD = 50
_LAGS_WITHOUT_REWARDS = 60
_MOST_BUFFERED = 64

Column = Sequence[Any] | NDArray[Any]


class Learner:
    """Arms go by position, and times are epoch seconds. One thread uses it at a time.

    `max_lag` is the most seconds that a recorded reward may stay out of the allocation. With 0, no
    draw depends on how quickly the calls come.
    """

    def __init__(
        self,
        strategy: Strategy,
        *,
        arm_count: int,
        attributes: Sequence[str] = (),
        binary: bool = True,
        window_seconds: float = math.inf,
        ends_at: float | None = None,
        max_lag: float = 1.0,
    ) -> None:
        self.strategy = strategy
        self.arm_count = arm_count
        self.allocation: Allocation | None = None
        """The latest, however stale."""
        self._binary, self._ends_at, self._max_lag = binary, ends_at, max_lag
        self._counts = DecayedCounts(strategy, arm_count, window_seconds)
        self._context = ContextModel(strategy, attributes)
        self._buffer: list[tuple[float, ...]] = []
        self._plays_left = self._rewards_left = 0.0
        self._made = self._expires = -math.inf

    def horizon(self, now: float) -> float:
        """Plays older than so many seconds may be recorded in one sum, settled, at that age."""
        # The share of traffic still to come is judged by the age of all plays.
        return now if self._ends_at else min(self._counts.horizon, now)

    def grow(self, arm_count: int) -> None:
        """Makes room for new arms, up to `arm_count` in all."""
        if arm_count > self.arm_count:
            self.arm_count = arm_count
            self._counts.grow(arm_count)
            self.expire()

    def record(
        self, times: Column, arms: Column, sums: Column, *, now: float, settled: bool = False
    ) -> None:
        """Adds signed changes of plays, total, squares and successes, a row for each of `arms`.

        Rows come in any order and may repeat an arm; for a few, lists are quicker than arrays.
        `times` are those of the decisions, for their later rewards too, and any after `now` count
        as `now`. `settled` plays wait for no reward: observations, or if missing ones are ignored.
        """
        if len(arms) > _MOST_BUFFERED:
            table = np.asarray(sums, np.float64)
            self._counts.record(times, arms, table, now=now, settled=settled)
            plays, rewards = np.abs(table[:, 0]).sum(), table[:, 1:].any(axis=1).sum()
        else:
            plays = rewards = 0
            for time, arm, (n, total, squares, successes) in zip(times, arms, sums, strict=True):
                self._buffer.append((min(time, now), arm, settled, n, total, squares, successes))
                plays += abs(n)
                if total or squares or successes:
                    rewards += abs(successes) or 1
            if len(self._buffer) > _MOST_BUFFERED:
                self._flush(now)
        self._plays_left -= plays
        if rewards or (settled and plays):
            self._rewards_left -= rewards
            self._expires = min(self._expires, self._made + self._max_lag)

    def record_delays(self, change: ArrayLike) -> None:
        """Adds to the histogram of first rewards by `delay_bucket`."""
        self._counts.record_delays(change)

    def record_context(self, time: float, rows: CellSums, *, now: float) -> None:
        """Adds what `cell_sums` made of decisions. Their `time` matters only under a half-life."""
        self._context.record(time, rows, now=now)

    @property
    def segments(self) -> Sequence[Segment]:
        """By cell. A draw may append some, which must be stored with its decisions."""
        return self._context.segments

    def add_segments(self, segments: Iterable[Sequence[str | None]]) -> None:
        """Appends segments that were stored earlier or elsewhere."""
        self._context.add_segments(segments)

    def expire(self) -> None:
        """For when anything that was given to `allocate` has changed."""
        self._expires = -math.inf

    def current(self, now: float, crowd: int = 0) -> Allocation | None:
        """The allocation, if it is fresh enough. Record the plays of earlier draws first.

        `crowd` counts the other requests in this commit. Had they all been for this experiment,
        they would share an allocation, so it may lag by as many plays.
        """
        if self._made <= now <= self._expires:
            spare = 0 if self.strategy.exact else min(crowd, _LARGEST_CROWD)
            if self._plays_left + spare >= 0 and self._rewards_left >= 0:
                return self.allocation
        return None

    def stride(self, requests: Sequence[DrawRequest]) -> int:
        """How many of the first requests to draw at one go, so that others need not wait long.

        At least one. It only bounds the time: `Allocation.draw` is right for any number.
        """
        return len(requests)

    def allocate(
        self,
        now: float,
        *,
        open: Flags | None = None,
        contending: Flags | None = None,
        weights: Floats | None = None,
        values: Floats | None = None,
        beaten: Flags | None = None,
        trailing: Flags | None = None,
        until: float = math.inf,
    ) -> Allocation:
        """Makes the current allocation. It keeps the arrays, so do not change them afterwards.

        `open` arms can be drawn and `contending` ones can be a favourite; by default, all. The
        others are as in `Summary`. `until` is the first moment at which they may no longer hold.
        """
        self._flush(now)
        sums, strategy = self._counts.at(now), self.strategy
        summary = Summary.of(
            sums,
            binary=self._binary,
            remaining=self._counts.remaining_share(now, self._ends_at),
            weight=weights,
            value=values,
            beaten=beaten,
            trailing=trailing,
        )
        if strategy.exact:
            self._plays_left = self._rewards_left = 0
        else:
            plays, _, _, successes = sums.sum(axis=1).tolist()
            # Among many arms, a few plays are negligible even before there is any data.
            self._plays_left = max(_NEGLIGIBLE * (plays + 10 * self.arm_count), _FEW_PLAYS)
            self._rewards_left = _NEGLIGIBLE * (successes + self.arm_count)
        lifetime = self._max_lag * (1 if strategy.half_life else _LAGS_WITHOUT_REWARDS)
        self._made, self._expires = now, min(now + lifetime, math.nextafter(until, -math.inf))
        self.allocation = Allocation(strategy, summary, self._context, now, open, contending)
        return self.allocation

    def _flush(self, now: float) -> None:
        if self._buffer:
            table, self._buffer = np.array(self._buffer, np.float64), []
            self._counts.record(
                table[:, 0], table[:, 1], table[:, 3:], now=now, settled=table[:, 2]
            )
