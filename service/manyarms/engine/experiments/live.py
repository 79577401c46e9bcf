"""An experiment with all that it takes to serve it. Only the writer's thread may use that part."""

import time
from copy import copy
from operator import attrgetter
from typing import Self

import numpy as np

from manyarms.engine.aggregates import volume
from manyarms.engine.aggregates.reading import Aggregates
from manyarms.engine.aggregates.tallies import Entry, Tally
from manyarms.engine.experiments.arm import Arm
from manyarms.engine.experiments.caps import CapUsage
from manyarms.engine.experiments.experiment import Experiment, read_settings
from manyarms.engine.experiments.training import Trainer
from manyarms.engine.rewards.waiting import WaitingDecisions
from manyarms.learning import Allocation
from manyarms.store import experiments as store
from manyarms.store import runs
from manyarms.store.bulk import Writes
from manyarms.store.database import Session
from manyarms.store.records import ExperimentRecord
from manyarms.store.sums import Periods
from manyarms.strategies.arrays import Flags

# When any of these changes, what is in memory cannot be carried on.
_lineage = attrgetter("run", "rebuilds")
_built_from = attrgetter("strategy", "ends_at", "time_zone")
# While nobody uses it here, they pile up. Past this, loading it afresh holds the writer up less.
_MOST_UNHEARD = 200


class LiveExperiment(Experiment):
    def __init__(
        self, session: Session, record: ExperimentRecord, now: float, max_lag: float
    ) -> None:
        """Reads it as last compacted. It has yet to `hear` the entries after `compacted`."""
        run = runs.find(session, [record.run])[record.run]
        super().__init__(
            record, store.arms_of(session, record.id), store.exclusions_of(session, run.id)
        )
        aggregates, schedule = Aggregates(session, run, (), now), self.schedule(now)
        self.compacted = run.compacted
        self.used_at = time.monotonic()
        self.stale = False
        """Whether it is known to have been edited since."""
        self._unheard: list[Entry] = []
        self._trainer = Trainer(self.settings, len(self.arms), aggregates.basis, max_lag)
        self.learner = self._trainer.learner
        self._stored_segments = 0
        self._read_segments(session)
        self._trainer.load(aggregates, now)
        today = Periods(volume.VOLUME, schedule.today.start, schedule.today.stop)
        self._caps = CapUsage(
            aggregates.read(volume.IN_ALL, today)[volume.VOLUME], len(self.arms), schedule
        )
        self.waiting = WaitingDecisions()
        self._broken = False
        self._find_caps()

    @property
    def favourite(self) -> int | None:
        allocation = self.learner.allocation
        return allocation.favourite if allocation else None

    @property
    def gains(self) -> tuple[int, int]:
        """The plays that have earned something, and those of them whose user had before."""
        return self._trainer.gains, self._trainer.repeats

    def must_reload(self, now: float) -> bool:
        new_day = self._has_daily_caps and int(now) not in self._caps.today
        return new_day or self._broken or self._trainer.is_imprecise

    def refreshed(self, session: Session, record: ExperimentRecord, now: float) -> Self | None:
        """As the database has it now. None if that takes loading it afresh."""
        settings = read_settings(record.settings)
        if _lineage(record) != _lineage(self.record) or self._broken:
            return None
        if _built_from(settings) != _built_from(self.settings):
            return None
        revised = self
        if record.revision != self.record.revision:
            revised, arms = copy(self), store.arms_of(session, record.id, self.record.revision)
            revised._revise(record, arms, store.exclusions_of(session, record.run))
            revised.learner.grow(len(revised.arms))
            revised._caps.grow(len(revised.arms))
            revised._find_caps()
            revised.read_caps(session)
        revised._read_segments(session)
        unheard, revised._unheard, revised.stale = self._unheard, [], False
        for entry in unheard:
            revised.hear(entry, now)
        return revised

    def hear(self, entry: Entry, now: float) -> None:
        """Learns from what was committed elsewhere, or before it was loaded."""
        if entry.revision > self.record.revision or entry.segment_count > self._stored_segments:
            self.stale = True
            self._unheard.append(entry)
            if len(self._unheard) > _MOST_UNHEARD:
                self._unheard, self._broken = [], True
        else:
            self.learn(entry.tallies, now)
            self._count(entry, now)

    def learn(self, tallies: list[Tally], now: float) -> None:
        self._trainer.record(tallies, now)
        self.waiting.note(tallies)

    def allocation(self, now: float, crowd: int = 0) -> Allocation:
        if allocation := self.learner.current(now, crowd):
            return allocation
        self._trainer.flush(now)
        schedule = self.schedule(now)
        beaten = trailing = None
        if self.settings.strategy.needs_verdict:
            beaten, trailing = map(self._flags, (self.standing.beaten, self.standing.trailing))
        return self.learner.allocate(
            now,
            open=schedule.live & ~self._flags(self._used_up),
            contending=schedule.contending,
            weights=schedule.weights,
            values=schedule.values,
            beaten=beaten,
            trailing=trailing,
            until=schedule.expires,
        )

    def is_open(self, arm: Arm, now: float) -> bool:
        return arm.is_live(now) and arm.position not in self._used_up

    def take_from_caps(self, arm: Arm) -> bool:
        """For one decision. False if that uses the arm up."""
        self._caps.uncommitted[arm] += 1
        self._check_caps(arm)
        return arm.position not in self._used_up

    def read_caps(self, session: Session) -> None:
        if self._capped:
            self._caps.read(session, self._capped)
            self._find_caps()

    def prepare_commit(self, writes: Writes, entry: Entry) -> None:
        if self._caps.uncommitted:
            self._caps.take(writes)
        if (count := len(self.learner.segments)) > self._stored_segments:
            new = self.learner.segments[self._stored_segments :]
            store.add_segments(writes, self.record.run, new, self._stored_segments)
        entry.segment_count = count

    def confirm_commit(self, entry: Entry, now: float) -> None:
        self._stored_segments = max(self._stored_segments, entry.segment_count)
        if self._caps.uncommitted:
            self._caps.confirm()
        self._count(entry, now)

    def roll_back(self) -> None:
        # The context model cannot take back a segment that it has named.
        self._broken |= len(self.learner.segments) > self._stored_segments
        self.waiting.forget()
        if self._caps.uncommitted:
            self._caps.uncommitted.clear()
            self._find_caps()

    def _count(self, entry: Entry, now: float) -> None:
        self._caps.count(entry.tallies)
        for tally in entry.tallies if self._capped else ():
            if (arm := self.arms[tally.arm]).capped:
                self._check_caps(arm)
        if entry.observed:
            self._trainer.observe(entry.observed, now)

    def _read_segments(self, session: Session) -> None:
        if self.settings.context:
            self.learner.add_segments(
                store.segments_of(session, self.record.run, self._stored_segments)
            )
            self._stored_segments = len(self.learner.segments)

    def _find_caps(self) -> None:
        self._capped = [arm for arm in self.listed if arm.capped]
        self._has_daily_caps = any(a.terms.max_decisions_per_day is not None for a in self._capped)
        self._used_up = {arm.position for arm in self._capped if self._caps.is_used_up(arm)}
        self.learner.expire()

    def _check_caps(self, arm: Arm) -> None:
        if self._caps.is_used_up(arm) != (arm.position in self._used_up):
            self._used_up ^= {arm.position}
            self.learner.expire()

    def _flags(self, positions: set[int] | frozenset[int]) -> Flags:
        flags = np.zeros(len(self.arms), np.bool_)
        if positions:
            flags[list(positions)] = True
        return flags
