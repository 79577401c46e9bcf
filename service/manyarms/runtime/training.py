"""Feeds an experiment's learner: from the stored sums when it is loaded, and then from tallies."""

from collections.abc import Sequence

import numpy as np

from manyarms.aggregates import context, delays, discounts, rollups
from manyarms.aggregates.batch import Batch
from manyarms.aggregates.rollups import BY_SPAN, TOTALS, Kind
from manyarms.domain.arms import Arms
from manyarms.domain.basis import Basis
from manyarms.domain.tallies import Entry, Tally
from manyarms.durations import DAY, HOUR, MINUTE
from manyarms.models.contextual.segments import Segment, cell_limit
from manyarms.models.learning.learner import Learner
from manyarms.models.strategies.decayed_counts import DAYS_BY_HOUR
from manyarms.schemas.settings import ExperimentSettings
from manyarms.store import experiments as store
from manyarms.store.bulk import Writes
from manyarms.store.database import Session
from manyarms.store.sums import Periods
from manyarms.sums import Sums

_CANCELLING_TOTAL = 1e5
"""A learner adds in floats of 16 digits. Taking back a square of 1e10 leaves only six of them."""
_MOST_HELD_BACK = 500
"""A judgement: enough tallies to share the fixed cost of a `Batch`."""


class Trainer:
    def __init__(
        self, settings: ExperimentSettings, arms: Arms, basis: Basis, max_lag: float
    ) -> None:
        self.learner = Learner(
            settings.strategy,
            arm_count=len(arms),
            attributes=settings.context,
            features=settings.features,
            binary=basis.binary,
            window_seconds=settings.reward.window_seconds,
            ends_at=settings.end if settings.ends_at else None,
            max_lag=max_lag,
        )
        self.is_imprecise = False
        """Whether a huge reward was taken back, so that the learner must be loaded afresh."""
        self.gains = self.repeats = 0
        """The plays that have earned something, and those of them whose user had earned before."""
        self.stored_segments = 0
        """How many of the learner's segments the database is known to have."""
        self.unnumbered: list[Segment] = []
        """Those that a failed commit had named, as far as the database still lacks them."""
        self._has_context = bool(settings.context)
        self._basis = basis
        self._robust = settings.strategy.robust_rewards
        self._held_back: list[Tally] = []
        """Tallies that bear on context or delays, which cost less to work through in bulk."""
        self.set_arms(arms)

    def set_arms(self, arms: Arms) -> None:
        self.learner.grow(len(arms), ~arms.are_listed)
        self.learner.describe_arms(arms.features())

    def read_segments(self, session: Session, run: int) -> None:
        if self._has_context:
            self.learner.add_segments(store.segments_of(session, run, self.stored_segments))
            self.stored_segments = len(self.learner.segments)
        if self.unnumbered:
            stored = set(self.learner.segments)
            room = max(cell_limit(self.learner.arm_count) - len(stored), 0)
            self.unnumbered = [name for name in self.unnumbered if name not in stored][:room]

    def take_back_segments(self) -> None:
        self.unnumbered = self.learner.take_back_segments(self.stored_segments)

    def save_segments(self, writes: Writes, run: int) -> int:
        """Writes those that draws have added, and returns how many there are in all."""
        segments, stored = self.learner.segments, self.stored_segments
        if len(segments) > stored:
            store.add_segments(writes, run, segments[stored:], stored)
        return len(segments)

    def wanted(self, now: float) -> list[Periods | str]:
        """The sums that `load` needs."""
        whole = TOTALS, context.CONTEXT, context.FEATURES, delays.DELAYS, discounts.DISCOUNTS
        return [*whole, *self._recent(now).values()]

    def _recent(self, now: float) -> dict[int, Periods]:
        horizon = self.learner.horizon(now)
        days_from = (now - horizon) // DAY * DAY
        hours_from = max(days_from, (now - DAYS_BY_HOUR * DAY) // DAY * DAY)
        minutes_from = max(hours_from, (now - HOUR) // HOUR * HOUR)
        recent = {
            DAY: Periods(BY_SPAN[DAY], days_from, hours_from),
            HOUR: Periods(BY_SPAN[HOUR], hours_from, minutes_from),
            MINUTE: Periods(BY_SPAN[MINUTE], minutes_from),
        }
        return recent if horizon else {}

    def load(self, found: dict[str, Sums], now: float) -> None:
        """Gives the learner recent plays by minute, hour and day, and all older ones in one sum."""
        learner, horizon = self.learner, self.learner.horizon(now)
        self.gains = round(rollups.rows_of(found[TOTALS], Kind.PLAYED)[2][:, 3].sum())
        self.repeats = round(
            discounts.by_arm(found[discounts.DISCOUNTS], learner.arm_count).repeats.sum()
        )
        played = Kind.ROBUST if self._robust else Kind.PLAYED
        earlier = np.zeros((learner.arm_count, 4))
        for kind in (played, Kind.OBSERVED):
            np.add.at(earlier, *rollups.rows_of(found[TOTALS], kind)[1:])
        for span, periods in self._recent(now).items():
            for kind in (played, Kind.OBSERVED):
                starts, arms, sums = rollups.rows_of(found[periods.aggregate], kind)
                # Unless it is settled, a day's sum would count as plays made at noon.
                settled = span == DAY or kind == Kind.OBSERVED or not self._basis.missing_is_zero
                learner.record(starts + span // 2, arms, sums, now=now, settled=settled)
                np.subtract.at(earlier, arms, sums)
        (arms,) = earlier[:, 0].nonzero()
        learner.record([now - horizon] * len(arms), arms, earlier[arms], now=now, settled=True)
        self._record_rest(
            found[context.CONTEXT], found[context.FEATURES], found[delays.DELAYS], now
        )

    def record(self, tallies: Sequence[Tally], now: float) -> None:
        basis, times, arms, sums = self._basis, [], [], []
        for tally in tallies:
            if tally.is_play(basis):
                times.append(tally.time)
                arms.append(tally.arm)
                sums.append(tally.robust_sums(basis) if self._robust else tally.sums())
                if tally.features or tally.rewards:
                    self._held_back.append(tally)
                    self.is_imprecise |= tally.count < 0 and abs(sums[-1][1]) > _CANCELLING_TOTAL
                    if tally.rewards and tally.rewards.total > 0:
                        self.gains += tally.count
                        self.repeats += tally.count * tally.rewards.is_repeat
        self.learner.record(times, arms, sums, now=now, settled=not basis.missing_is_zero)
        if len(self._held_back) > _MOST_HELD_BACK:
            self.flush(now)

    def observe(self, observed: bytes, now: float) -> None:
        self.learner.record(*Sums.from_bytes(observed).rows(), now=now, settled=True)
        self.learner.expire()

    def flush(self, now: float) -> None:
        if self._held_back:
            batch, self._held_back = Batch([Entry(self._held_back)], self._basis, now), []
            cells, features = context.sum_cells(batch), context.sum_features(batch)
            self._record_rest(cells, features, delays.count_delays(batch), now)

    def _record_rest(self, cells: Sums, features: Sums, histograms: Sums, now: float) -> None:
        for period, rows in context.by_period(cells) if cells else ():
            self.learner.record_context(period, rows, now=now)
        if features:
            self.learner.record_features(features, now=now)
        if histograms:
            self.learner.record_delays(delays.histograms(histograms)[0])
