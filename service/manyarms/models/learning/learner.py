"""Keeps an experiment's strategy informed, and its allocation fresh enough."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from manyarms.arrays import Flags, Floats
from manyarms.models.contextual.cells import CellSums
from manyarms.models.contextual.context_model import ContextModel
from manyarms.models.contextual.segments import Segment
from manyarms.models.learning.allocation import Allocation
from manyarms.models.learning.estimates import Estimates
from manyarms.models.learning.requests import ANY_ARM, MAX_SHORT_LIST, DrawRequest
from manyarms.models.regression.encoding import Attributes
from manyarms.models.regression.feature_model import FeatureModel
from manyarms.models.strategies.base import Strategy
from manyarms.models.strategies.decayed_counts import DecayedCounts
from manyarms.models.strategies.summary import Summary
from manyarms.sums import Sums

# These trade freshness for speed. They are judgements, and none is derived from a bound.
_NEGLIGIBLE = 0.005
"""An allocation is made anew once the plays, or the successes, have grown by this share."""
_FEW_PLAYS = 20
"""An allocation may always lag by this many plays, unless its strategy is exact."""
_SMALL_CROWD, _LARGEST_CROWD = 8, 50
"""In requests served at once: fewer may be a lone caller, and more allow no further lag."""
_LAGS_WITHOUT_REWARDS = 60
"""While no reward comes and nothing fades, an allocation lasts this many times `max_lag`."""
_FEW_ROWS, _MOST_BUFFERED = 64, 256
"""A few rows wait in a list for others, since each call into numpy has a fixed cost."""
_BUFFERED_SECONDS = 60
"""Rows are buffered only with others of about the same time, since a clock can be wrong."""
_PROBABILITIES_IN_A_STRIDE = 500_000
"""The most work in one call of `Allocation.draw`, counted in probabilities worked out."""
_FIXED_COST, _CONTEXT_COST, _FEATURES_COST = 500, 50, 5
"""In the same unit: the cost of a draw, and of adjusting one arm to a context or to features."""
_TEXT_COST = 20
"""Likewise, of reading and logging one text of a list in the context."""

Column = Sequence[Any] | NDArray[Any]


class Learner:
    """Arms go by position, and times are epoch seconds. One thread uses it at a time.

    `max_lag` is the most seconds that a recorded reward may stay out of the allocation. With 0, no
    draw depends on how quickly the calls come.

    The simulator plays many `runs` at once: arm a of run r is recorded as `r * arm_count + a`,
    and `Policy.shares` has a row for each run.
    """

    def __init__(
        self,
        strategy: Strategy,
        *,
        arm_count: int,
        attributes: Sequence[str] = (),
        features: Sequence[str] = (),
        binary: bool = True,
        window_seconds: float = math.inf,
        ends_at: float | None = None,
        max_lag: float = 1.0,
        runs: int | None = None,
    ) -> None:
        self.strategy = strategy
        self.arm_count = arm_count
        self.allocation: Allocation | None = None
        """The latest allocation, even if it is out of date."""
        self._binary, self._ends_at, self._max_lag = binary, ends_at, max_lag
        self._counts = DecayedCounts(strategy, arm_count, window_seconds, runs or 1)
        self._runs = runs
        # Features already correct for an arm's visitors. Correcting for lists would do it twice.
        self._context = ContextModel(strategy, attributes, lists=not features)
        self._features = FeatureModel(features, strategy.half_life)
        self._buffer: list[tuple[float, ...]] = []
        self._buffered_at = -math.inf
        self._plays_left = self._rewards_left = 0.0
        self._made = self._expires = -math.inf
        self._changes = 0.0
        """The plays and rewards that the allocation lacks."""
        self._crowd = 0

    def horizon(self, now: float) -> float:
        """The age in seconds beyond which plays may be recorded as one settled sum of that age."""
        # With an end date, every play's age goes into estimating the traffic still to come.
        return now if self._ends_at else min(self._counts.horizon, now)

    def grow(self, arm_count: int, aside: Flags | None = None) -> None:
        """Makes room for `arm_count` arms. Arms set `aside` keep their sums, but not by time."""
        self.arm_count = arm_count
        self._counts.grow(arm_count, aside)
        self.expire()

    def record(
        self, times: Column, arms: Column, sums: Column, *, now: float, settled: bool = False
    ) -> None:
        """Adds signed changes of plays, total, squares and successes, a row for each of `arms`.

        Rows come in any order and may repeat an arm; for a few, lists are quicker than arrays.
        `times` are those of the decisions, for their later rewards too, and any after `now` count
        as `now`. `settled` plays wait for no reward: observations, or if missing ones are ignored.
        """
        if len(arms) > _FEW_ROWS:
            self._flush()
            table = np.asarray(sums, np.float64).T
            self._counts.record(
                np.minimum(times, now, dtype=np.float64),
                np.asarray(arms, np.intp),
                table,
                now=now,
                settled=np.full(len(arms), settled),
            )
            plays = np.abs(table[0]).sum()
            rewards = np.maximum(np.abs(table[3]), table[1:].any(axis=0)).sum()
        else:
            if abs(now - self._buffered_at) > _BUFFERED_SECONDS:
                self._flush()
                self._buffered_at = now
            plays = rewards = 0
            for time, arm, (n, total, squares, successes) in zip(times, arms, sums, strict=True):
                self._buffer.append((min(time, now), arm, settled, n, total, squares, successes))
                plays += abs(n)
                if total or squares or successes:
                    rewards += max(abs(successes), 1)
            if len(self._buffer) > _MOST_BUFFERED:
                self._flush()
        self._plays_left -= plays
        self._changes += plays + rewards
        if rewards or (settled and plays):
            self._rewards_left -= rewards
            self._expires = min(self._expires, self._made + self._max_lag)

    def record_delays(self, change: ArrayLike) -> None:
        """Adds to the histogram of first rewards by `delay_bucket`."""
        self._counts.record_delays(change)

    def record_context(self, time: float, rows: CellSums, *, now: float) -> None:
        """Adds what `cell_sums` made of decisions. Their `time` matters only under a half-life."""
        self._context.record(time, rows, now=now)

    def record_features(self, sums: Sums, *, now: float) -> None:
        """Adds what `feature_sums` made of decisions."""
        self._features.record(sums, now)

    def describe_arms(self, features: Sequence[Attributes | None]) -> None:
        """Sets every arm's features, by position."""
        self._features.describe(features)
        self.expire()

    @property
    def segments(self) -> Sequence[Segment]:
        """By cell. A draw may append some, which must be stored with its decisions."""
        return self._context.segments

    def add_segments(self, segments: Iterable[Sequence[str | None]]) -> None:
        """Appends segments that were stored earlier or elsewhere."""
        self._context.add_segments(segments)

    def take_back_segments(self, kept: int) -> list[Segment]:
        """Removes and returns all but the first `kept`. Their plays must be taken back too."""
        return self._context.take_back_segments(kept)

    def expire(self) -> None:
        """Call this when anything that was given to `allocate` has changed."""
        self._expires = -math.inf

    def current(self, now: float, crowd: int = 0) -> Allocation | None:
        """The allocation, if it is fresh enough. Record the plays of earlier draws first.

        `crowd` counts the other requests being served, here or on other replicas. Had they all
        been for this experiment, they would share an allocation, so it may lag by as many plays.
        """
        self._crowd = crowd
        if self._made <= now <= self._expires:
            spare = 0 if self.strategy.exact else min(crowd, _LARGEST_CROWD)
            if self._plays_left + spare >= 0 and self._rewards_left >= 0:
                return self.allocation
        return None

    def stride(self, requests: Sequence[DrawRequest]) -> int:
        """How many of the first requests to draw at one go, so that others need not wait long.

        0 if the allocation lags too far for so few requests, which expires it. Otherwise it only
        bounds the time: `Allocation.draw` is right for any number.
        """
        # A lone caller can check its answer against the counters, so use the latest counts.
        is_checkable = self.strategy.follows_counters and self._crowd < _SMALL_CROWD
        if is_checkable and self._changes > _FEW_PLAYS * (len(requests) - 1):
            self.expire()
            return 0
        if len(requests) == 1:
            return 1
        left = _PROBABILITIES_IN_A_STRIDE
        by_context = _CONTEXT_COST if self._context.attributes else 0
        by_context += _FEATURES_COST * self._features.is_used
        for count, (eligibility, slots, context, *_) in enumerate(requests):
            width = self.arm_count
            if eligibility.allowed is not None and len(eligibility.allowed) <= MAX_SHORT_LIST:
                width = len(eligibility.allowed)
            if by_context or slots > 1 or self.strategy.exact or eligibility != ANY_ARM:
                left -= (width + _FIXED_COST) * slots + width * by_context
            if context and self._features.names:
                left -= _TEXT_COST * sum(len(v) for v in context.values() if type(v) is list)
            if left < 0:
                return max(count, 1)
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
        seeks_verdict: bool = False,
        until: float = math.inf,
    ) -> Allocation:
        """Makes the current allocation. It keeps the arrays, so do not change them afterwards.

        `open` arms can be drawn and `contending` ones can be a favourite; by default, all. The
        others are as in `Summary`. `until` is the first moment at which they may no longer hold.
        """
        self._flush()
        sums, strategy = self._counts.at(now), self.strategy
        summary = Summary.of(
            sums.reshape(4, self._runs, -1) if self._runs else sums,
            binary=self._binary,
            remaining=self._counts.remaining_share(now, self._ends_at),
            weight=weights,
            value=values,
            beaten=beaten,
            trailing=trailing,
        )
        self._changes = 0
        if strategy.exact:
            self._plays_left = self._rewards_left = 0
        else:
            plays, _, _, successes = sums.sum(axis=1).tolist()
            # Among many arms, a few plays are negligible even before there is any data.
            self._plays_left = max(_NEGLIGIBLE * (plays + 10 * sums.shape[1]), _FEW_PLAYS)
            self._rewards_left = _NEGLIGIBLE * (successes + sums.shape[1])
        lifetime = self._max_lag * (1 if strategy.half_life else _LAGS_WITHOUT_REWARDS)
        self._made, self._expires = now, min(now + lifetime, math.nextafter(until, -math.inf))
        everyone = np.ones(summary.plays.shape[-1], np.bool_)
        contending = everyone if contending is None else contending
        estimates = Estimates(strategy, summary, self._context, self._features, now, contending)
        self.allocation = Allocation(estimates, everyone if open is None else open, seeks_verdict)
        return self.allocation

    def _flush(self) -> None:
        if self._buffer:
            table, self._buffer = np.array(self._buffer, np.float64).T, []
            times, arms, settled = table[0], table[1].astype(np.intp), table[2] > 0
            now = max(self._buffered_at, times.max())
            self._counts.record(times, arms, table[3:], now=now, settled=settled)
