"""What the writer keeps from one commit to the next, and how that follows the database."""

from collections.abc import Collection

import numpy as np
from msgspec import Struct

from manyarms.domain.ids import DecisionIds, Numbers
from manyarms.domain.people import RecentPeople
from manyarms.domain.tallies import decode_entry
from manyarms.runtime.live import LiveExperiment
from manyarms.store import Database, experiments, keys, scans
from manyarms.store.database import Session
from manyarms.store.records import MICROSECONDS
from manyarms.writer.cache import Cache
from manyarms.writer.journal import Journal, JournalGap

_CLOCK_STEP_SECONDS = 5.0
"""A clock that goes back by more than this was wrong. Time servers make far smaller corrections."""
_NUMBERS_AHEAD_SECONDS = 60
"""A logged number further ahead than this came from a wrong clock, and is not continued from."""


class EventNames(Struct):
    """The events that unfinished experiments read, as of the `fingerprint` of their rows."""

    fingerprint: tuple[object, ...] = ()
    by_settings: dict[str, list[str]] = {}
    all: frozenset[str] = frozenset()


class WriterState:
    def __init__(self, database: Database, seed: int | None, now: float) -> None:
        self.shared = database.shared
        self.seeded = seed is not None
        self.has_webhooks = False
        self.random = np.random.default_rng(seed)
        self.cache = Cache()
        self.event_names = EventNames()
        self.recent_people = RecentPeople()
        self.remote_entries = 0
        """How many other replicas had added when the journal was last read."""
        with database.read() as snapshot:
            self.secret = keys.secret(snapshot, "decision_ids")
            self.journal = Journal(snapshot, shared=self.shared)
            last = scans.highest_number(
                snapshot, int((now + _NUMBERS_AHEAD_SECONDS) * MICROSECONDS)
            )
        self.ids = DecisionIds(self.secret)
        self.numbers = Numbers(last, shared=self.shared)
        self._now = now

    def set_clock(self, now: float) -> None:
        """Whatever was worked out by a clock that has since been put back is dropped."""
        if now < self._now - _CLOCK_STEP_SECONDS:
            self.cache.evict_all()
            self.numbers.rewind()
        self._now = now

    def follow(self, session: Session) -> None:
        """Takes in all that other replicas have committed."""
        try:
            news = self.journal.follow(session)
        except JournalGap:
            self.cache.evict_all()
            self.journal = Journal(session, shared=self.shared)
            news = self.journal.follow(session)
        by_run, self.remote_entries = self.cache.by_run, len(news)
        for run, raw in news:
            if experiment := by_run.get(run):
                experiment.apply_remote_entry(decode_entry(raw), self._now)

    def install(
        self, session: Session, loaded: dict[LiveExperiment, int], journal: Journal
    ) -> None:
        """Caches experiments that were loaded beside the writer, up to a position in `journal`."""
        for experiment, position in loaded.items():
            if experiment.record.id not in self.cache.live and journal is self.journal:
                for entry in journal.entries(experiment.record.run, position):
                    experiment.apply_remote_entry(entry, self._now)
                # It may have been edited while it was being loaded.
                experiment.stale = True
                self.cache.keep(experiment)
        self.refresh(session, loaded)

    def free_memory(self) -> bool:
        self.journal.forget_compacted()
        return self.cache.evict_idle()

    def refresh(self, session: Session, known: Collection[LiveExperiment]) -> None:
        """Brings their settings up to date or, where that takes more, evicts them."""
        found = {row.id: row for row in experiments.find(session, [e.record.id for e in known])}
        for experiment in known:
            if experiment is not self.cache.by_run.get(experiment.record.run):
                continue
            if (record := found.get(experiment.record.id)) is None:
                self.cache.forget(experiment.record.id)
            elif revised := experiment.refreshed(session, record, self._now):
                self.cache.keep(revised)
            else:
                self.cache.evict(experiment)
