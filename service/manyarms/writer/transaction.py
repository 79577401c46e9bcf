"""One commit of the writer.

It takes no lock. It reads, works out what to write, and sends that in one go, along with what it
relied on. If another replica has changed any of that, the commit fails whole and is tried again.
"""

import time
from collections.abc import Callable, Iterable
from functools import cached_property

from manyarms.domain.diagnostics import LATE
from manyarms.domain.experiment import Experiment, Reference
from manyarms.domain.people import People
from manyarms.domain.tallies import Entry, Tally, negated
from manyarms.runtime.limits.frequencies import Frequencies
from manyarms.runtime.live import LiveExperiment
from manyarms.store import experiments
from manyarms.store.bulk import Writes
from manyarms.store.database import WritingSession
from manyarms.store.records import DecisionRecord, OutcomeRecord
from manyarms.writer.retries import NotLoaded, Retry
from manyarms.writer.state import WriterState

_WORK_SECONDS = 0.02
"""A commit's budget for costly work, and so about the most that it holds up other requests."""

Granted = dict[str, tuple[Experiment, DecisionRecord | OutcomeRecord]]
"""By decision id, the rows that must go again if their choice ends up answered as degraded."""


class Transaction:
    def __init__(self, session: WritingSession, state: WriterState, now: float) -> None:
        self.session = session
        self._state = state
        self.now = now
        self.ids, self.secret, self.event_names = state.ids, state.secret, state.event_names
        self.random, self.remote_entries = state.random, state.remote_entries
        self.has_webhooks = state.has_webhooks
        self.exclusions = state.cache.exclusions
        self.shared = state.shared
        """Whether other replicas may write to the database too."""
        self.writes = Writes()
        self.granted: Granted = {}
        self.has_retries = False
        self._open: dict[Reference, LiveExperiment] = {}
        self._entries: dict[int, Entry] = {}
        self._edited: set[int] = set()
        self._frequencies: Frequencies | None = None
        self._followed = False
        self._started = time.monotonic()
        self._deadline: float | None = None

    @cached_property
    def people(self) -> People:
        return People(self.session, self._state.recent_people)

    @property
    def frequencies(self) -> Frequencies:
        if self._frequencies is None:
            self._frequencies = Frequencies(self.session, self.people, self._state.secret, self.now)
        return self._frequencies

    def experiment(self, reference: Reference) -> LiveExperiment:
        return self._open.get(reference) or self._take(reference)

    def retry(self, outcome: Retry | None = None) -> Retry:
        self.has_retries = True
        return outcome or Retry()

    def new_number(self) -> int:
        """For a decision."""
        return self._state.numbers.take(self.now)

    def journal_entries(self, run: int, after: int) -> list[Entry]:
        return self._state.journal.entries(run, after)

    def over_time_budget(self) -> bool:
        """Ask before costly work. The budget starts at the first call, so some is always done."""
        if self._deadline is None:
            self._deadline = time.monotonic() + _WORK_SECONDS
        return time.monotonic() > self._deadline

    def follow(self) -> None:
        """Once for each commit, takes in what other replicas have done."""
        if not self._followed:
            self._followed = True
            self._state.follow(self.session)

    def entry(self, experiment: Experiment) -> Entry:
        """The experiment's part of this commit's row in the journal."""
        run = experiment.record.run
        if (entry := self._entries.get(run)) is None:
            entry = self._entries[run] = Entry([], experiment.record.revision)
        return entry

    def record(self, experiment: Experiment, tallies: list[Tally]) -> None:
        """The strategy learns of them at once, so that the next draw of this commit does too."""
        self.entry(experiment).tallies.extend(tallies)
        if live := self._state.cache.by_run.get(experiment.record.run):
            live.learn(tallies, self.now)

    def add_diagnostic(self, experiment: Experiment, name: str, count: int = 1) -> None:
        # /track goes on sending a finished experiment its users' orders, however long after.
        if name == LATE and experiment.record.status == "finished":
            return
        signals = self.entry(experiment).signals
        signals[name] = signals.get(name, 0) + count

    def mark_edited(self, experiment: Experiment) -> None:
        """The edit's write checks the revision itself. The cache is refreshed after the commit."""
        self._edited.add(experiment.record.id)

    def commit(self, before_sync: Callable[[], None]) -> None:
        state, writes, opened = self._state, self.writes, self.opened()
        for experiment in opened:
            if entry := self._entries.get(experiment.record.run):
                experiment.prepare_commit(writes, entry)
        if self._frequencies:
            self._frequencies.save(writes)
        if state.shared:
            unedited = (live.record for live in opened if live.record.id not in self._edited)
            writes.add(experiments.REQUIRE_REVISION, unedited)
        row = state.journal.append(writes, self._entries) if self._entries else None
        if writes:
            self.session.commit(writes, before_sync)
        if row:
            state.journal.confirm(row)
        entries, self._entries = self._entries, {}
        for run, entry in entries.items():
            if live := state.cache.by_run.get(run):
                live.confirm_commit(entry, self.now)
        if self._edited:
            edited = [live for live in opened if live.record.id in self._edited]
            for experiment in edited:
                experiment.stale = True
            # A new cap must count what other replicas have served up to now.
            state.follow(self.session)
            state.refresh(self.session, edited)

    def roll_back(self) -> None:
        """Takes out of memory what was not committed."""
        cache = self._state.cache
        for run, entry in self._entries.items():
            if live := cache.by_run.get(run):
                live.learn(negated(entry.tallies), self.now)
        for experiment in self.opened():
            experiment.roll_back()

    def opened(self) -> Iterable[LiveExperiment]:
        return set(self._open.values())

    def _take(self, reference: Reference) -> LiveExperiment:
        cache = self._state.cache
        experiment = cache.live.get(reference)
        if experiment and experiment.record.id not in self._open:
            if experiment.stale:
                self._state.refresh(self.session, [experiment])
                experiment = cache.live.get(reference)
            if experiment and experiment.must_reload(self.now):
                cache.evict(experiment)
                experiment = None
        if experiment is None:
            raise self.retry(NotLoaded(reference))
        experiment.used_at = self._started
        self._open[experiment.record.key] = self._open[experiment.record.id] = experiment
        return experiment
