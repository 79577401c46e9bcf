"""Keeps an experiment's strategy informed, and its allocation fresh enough."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from manyarms.engine.allocation import Allocation
from manyarms.engine.arm import Arm, Schedule
from manyarms.engine.tailor import Tailor
from manyarms.schemas.settings import ExperimentSettings
from manyarms.store.history import DAY, coarsen
from manyarms.store.records import Tally
from manyarms.strategies import DELAY_BUCKETS, Memory, Summary
from manyarms.strategies.arrays import Flags

# An allocation is made anew once the plays, or the rewards, have grown by this share.
_NEGLIGIBLE = 0.005
_LARGEST_CROWD = 50
_HALF_LIVES_REMEMBERED = 20
_MOST_UNTAUGHT = 200


class Learner:
    def __init__(self, settings: ExperimentSettings, max_lag: float) -> None:
        self.settings = settings
        self.tailor = Tailor(settings)
        self.allocation: Allocation | None = None
        self.plays_left = self.rewards_left = 0.0
        """How many more the allocation may lag behind."""
        self._max_lag = max_lag
        self._expires = -math.inf
        self._memory: Memory | None = None
        self._untaught: list[Tally] = []
        self._delays = np.zeros(DELAY_BUCKETS)

    def current(self, now: float, crowd: int) -> Allocation | None:
        """`crowd` counts the other requests in this commit.

        Had they all been draws for this experiment, they would share an allocation. So it may lag
        by as many plays, which spares traffic over many young experiments most of its allocations.
        """
        spare = 0 if self.settings.strategy.exact else min(crowd, _LARGEST_CROWD)
        fresh = self.plays_left + spare >= 0 and self.rewards_left >= 0 and now <= self._expires
        return self.allocation if fresh else None

    def stride(self, wanted: int, alike: bool) -> int:
        """How many of the draws that are wanted now the current allocation may serve.

        Usually all: none of them can earn anything before the others are drawn. An exact strategy
        gives one, except that requests which are `alike`, and in no order, may share it while they
        add a negligible share to the plays of the arm that it favours.
        """
        if not self.settings.strategy.exact:
            return wanted
        if alike and self.allocation:
            return 1 + int(_NEGLIGIBLE * self.allocation.plays_of_likeliest())
        return 1

    def expire(self) -> None:
        self._expires = -math.inf

    def teach(self, tallies: Iterable[Tally]) -> None:
        """The memory takes them in when it is next asked, which spares most commits the work."""
        if self._memory is not None:
            self._untaught += tallies
            if len(self._untaught) > _MOST_UNTAUGHT:
                self._catch_up(self._memory)

    def grow(self, arm_count: int) -> None:
        if self._memory is not None:
            self._memory.grow(arm_count)

    def recollect(
        self, arms: Sequence[Arm], history: Callable[[float], list[Tally]], now: float
    ) -> None:
        """Builds the memory, once: from `history` as far back as age matters, then the counters."""
        if self._memory is not None:
            return
        strategy, window = self.settings.strategy, self.settings.reward.window_seconds
        horizon = max(
            _HALF_LIVES_REMEMBERED * (strategy.half_life or 0),
            window * strategy.weighs_delays,
            2 * DAY * strategy.spots_slumps,
            # The share of traffic still to come is judged by the age of all plays.
            now if self.settings.ends_at else 0,
        )
        start = max(now - horizon, 0)
        recent = history(start) if horizon else []
        records = (arm.record for arm in arms)
        earlier = np.array([(r.n, r.total, r.squares, r.successes) for r in records], np.float64)
        if recent:
            table = np.array(recent, dtype=np.float64)
            np.subtract.at(earlier, table[:, 1].astype(np.intp), table[:, 3:])
        played = np.flatnonzero(earlier.any(axis=1))
        self._memory = Memory(strategy, len(arms), window)
        if len(played):
            self._memory.record_settled(start, played, earlier[played])
        self.teach(recent)

    def allocate(
        self, now: float, schedule: Schedule, beaten: Flags, delays: Sequence[int]
    ) -> Allocation:
        assert self._memory is not None
        self._catch_up(self._memory)
        settings, strategy = self.settings, self.settings.strategy
        if strategy.weighs_delays:
            taught, self._delays = self._delays, np.array(delays, dtype=np.float64)
            self._memory.record_delays(self._delays - taught)
        plays, total, squares, successes = self._memory.recall(now)
        ends_at = settings.ends_at.timestamp() if settings.ends_at else None
        summary = Summary(
            *(plays, total, squares, successes),
            weight=schedule.weights,
            value=schedule.values,
            beaten=beaten,
            binary=settings.reward.type == "binary",
            remaining=self._memory.remaining_share(now, ends_at),
        )
        if strategy.exact:
            self.plays_left = self.rewards_left = 0
        else:
            # Among many arms, a few plays are negligible even before there is any data.
            self.plays_left = _NEGLIGIBLE * float(plays.sum() + 10 * len(plays))
            self.rewards_left = _NEGLIGIBLE * float(successes.sum() + len(plays))
        self._expires = min(now + self._max_lag, math.nextafter(schedule.expires, 0))
        self.allocation = Allocation(strategy, summary, schedule, self.tailor.audiences, now)
        if settings.context and beaten.any():
            summary.beaten = beaten & ~self.allocation.favoured
        return self.allocation

    def _catch_up(self, memory: Memory) -> None:
        tallies, self._untaught = coarsen(self._untaught, 1), []
        moments: defaultdict[tuple[int, bool], list[Tally]] = defaultdict(list)
        for tally in tallies:
            moments[tally.time, tally.observed].append(tally)
        for (time, observed), group in moments.items():
            settled = observed or self.settings.reward.missing == "ignore"
            record = memory.record_settled if settled else memory.record
            table = np.array(group, dtype=np.float64)
            record(time, table[:, 1].astype(np.intp), table[:, 3:])
