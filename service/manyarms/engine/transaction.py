"""One transaction of the writer: it locks experiments, brings them up to date, and saves them."""

from collections.abc import Collection, Sequence
from itertools import chain
from operator import attrgetter

import numpy as np

from manyarms.engine.changes import Changes
from manyarms.engine.experiment import Experiment
from manyarms.engine.ids import DecisionIds
from manyarms.engine.judging import finish_at_end, finish_on_verdict
from manyarms.errors import UnknownExperiment
from manyarms.store import Session, following, history
from manyarms.store import experiments as store
from manyarms.store.records import ArmRecord, ExperimentRecord

Reference = str | int
"""An experiment's key or id."""

_counters_of = attrgetter("position", *store.ARM_COUNTERS)
# After a reset or a repair, the journal does not lead from what was known to what is.
_lineage = attrgetter("run", "repairs")


class Workspace:
    """What the writer keeps from one transaction to the next."""

    def __init__(self, *, shared: bool, secret: bytes, seed: int | None) -> None:
        self.shared = shared
        self.ids = DecisionIds(secret)
        self.random = np.random.default_rng(seed)
        # With a seed, no allocation may depend on how quickly the calls come.
        self.max_lag = 1.0 if seed is None else 0.0
        self.experiments: dict[Reference, Experiment] = {}
        """Each is loaded when it is first used, and is listed under its key and its id."""

    def keep(self, experiment: Experiment) -> None:
        record = experiment.record
        self.experiments[record.key] = self.experiments[record.id] = experiment

    def place(self, experiment_id: int) -> following.Place:
        if known := self.experiments.get(experiment_id):
            return following.Place(experiment_id, known.record.run, known.record.version)
        return following.Place(experiment_id)

    def forget(self, experiment_id: int) -> None:
        gone = self.experiments.pop(experiment_id, None)
        if gone and self.experiments.get(gone.record.key) is gone:
            del self.experiments[gone.record.key]


class Transaction:
    def __init__(self, session: Session, workspace: Workspace, now: float) -> None:
        self.session = session
        self.now = now
        self.ids = workspace.ids
        self.random = workspace.random
        self._workspace = workspace
        self._held: dict[Reference, Experiment | None] = {}

    def open(self, references: Collection[Reference]) -> None:
        """Locks experiments. Name all of them in one call, which takes the locks in order."""
        known = self._workspace.experiments
        wanted = [each for each in references if each not in self._held]
        cached = {known[each].record.id for each in wanted if each in known}
        ids = cached | {each for each in wanted if isinstance(each, int)}
        new_keys = [each for each in wanted if isinstance(each, str) and each not in known]
        self._hold(ids.union(store.ids_of(self.session, new_keys)))
        # A cached key may have been deleted and made again by another replica.
        moved = [k for k in wanted if isinstance(k, str) and k not in self._held]
        self._hold(store.ids_of(self.session, set(moved).difference(new_keys)))
        for each in wanted:
            self._held.setdefault(each, None)

    def find(self, reference: Reference) -> Experiment | None:
        if reference not in self._held:
            self.open([reference])
        return self._held[reference]

    def experiment(self, key: str) -> Experiment:
        experiment = self._held.get(key) or self.find(key)
        if experiment is None:
            raise UnknownExperiment(
                f"There is no experiment {key!r}. Create it with POST /experiments."
            )
        return experiment

    def replace(self, record: ExperimentRecord, arms: Sequence[ArmRecord]) -> Experiment:
        """Makes these records the experiment, in place of whatever was known of it."""
        experiment = Experiment(record, arms, self._workspace.max_lag)
        self._workspace.keep(experiment)
        self._held[record.key] = self._held[record.id] = experiment
        return experiment

    def forget(self, key: str) -> None:
        """The next use of this key asks the database."""
        if experiment := self._held.pop(key, None):
            del self._held[experiment.record.id]
            self._workspace.forget(experiment.record.id)

    def save(self) -> None:
        changed = [each for each in self._experiments() if each.changes]
        entries = [self._conclude(experiment) for experiment in changed]
        edited = [each for each in changed if each.changes.edits]
        rewarded = [each for each in changed if each.changes.feedback and not each.changes.edits]
        played = [each for each in changed if not (each.changes.feedback or each.changes.edits)]
        write = self.session.write
        write(store.SAVE_EXPERIMENTS, (each.record for each in edited))
        write(store.SAVE_FEEDBACK, (each.record for each in rewarded))
        write(store.SAVE_PROGRESS, (each.record for each in played))
        write(store.ADD_EDITS, (edit for each in edited for edit in each.changes.edits))
        write(store.SAVE_ARMS, (arm for each in edited for arm in each.changes.edited_arms))
        counted = (each.changes.counted_arms - each.changes.edited_arms for each in changed)
        write(store.SAVE_COUNTERS, chain.from_iterable(counted))
        history.append(self.session, entries)
        for experiment in changed:
            if not experiment.record.unfolded:
                history.fold(self.session, experiment.record.run, experiment.record.version)
            experiment.changes = Changes()

    def distrust(self) -> None:
        """After a failure, memory may be ahead of the database, so the next use reloads."""
        for experiment in self._experiments():
            experiment.trusted = False

    def _experiments(self) -> list[Experiment]:
        return [each for name, each in self._held.items() if each and isinstance(name, int)]

    def _conclude(self, experiment: Experiment) -> history.JournalRecord:
        record, changes = experiment.record, experiment.changes
        experiment.count()
        names = experiment.learner.tailor.save_names(self.session, record.run)
        if changes.feedback or changes.edits:
            experiment.referee.judge(experiment.schedule(self.now))
            finish_on_verdict(experiment, self.session, self.now)
            record.feedback = experiment.feedback.dumps()
            record.contest = experiment.referee.contest.to_bytes()
        prior = experiment.settings.strategy.prior
        for arm in changes.counted_arms:
            arm.derive_counters(prior)
        # Only other replicas read the counters from the journal.
        counters = list(map(_counters_of, changes.counted_arms)) if self._workspace.shared else []
        record.version += 1
        entry = history.Entry(changes.tallies, changes.cells, names, counters)
        record.unfolded += entry.size
        if changes.blurred:
            experiment.relearn()
        if changes.blurred or record.unfolded >= history.FOLD_AT_SIZE:
            # Zero tells `save` to fold.
            record.unfolded = 0
        return history.encode(record.run, record.version, entry)

    def _hold(self, ids: Collection[int]) -> None:
        workspace = self._workspace
        unsure = []
        for id_ in ids:
            known = workspace.experiments.get(id_)
            if known and known.trusted and not workspace.shared:
                self._take(known)
            elif id_ not in self._held:
                unsure.append(id_)
        for record, entries in self._lock(unsure):
            self._take(self._up_to_date(record, entries))
        for id_ in unsure:
            if id_ not in self._held:
                workspace.forget(id_)

    def _lock(self, ids: Sequence[int]) -> list[tuple[ExperimentRecord, list[history.Entry]]]:
        if not self._workspace.shared:
            return [(record, []) for record in store.lock(self.session, ids)]
        return following.lock(self.session, list(map(self._workspace.place, ids)))

    def _take(self, experiment: Experiment) -> None:
        self._held[experiment.record.key] = self._held[experiment.record.id] = experiment
        finish_at_end(experiment, self.session, self.now)

    def _up_to_date(self, record: ExperimentRecord, entries: Sequence[history.Entry]) -> Experiment:
        known = self._workspace.experiments.get(record.id)
        if known and known.trusted and _lineage(known.record) == _lineage(record):
            behind = record.version - known.record.version
            if behind == 0:
                return known
            if 0 < behind <= history.JOURNAL_LENGTH:
                arms: list[ArmRecord] = []
                if record.revision != known.record.revision:
                    arms = store.arms_since(self.session, record.id, known.record.revision)
                known.trusted = False
                known.catch_up(record, arms, entries)
                known.trusted = True
                return known
        return self.replace(record, store.arms_since(self.session, record.id, -1))
