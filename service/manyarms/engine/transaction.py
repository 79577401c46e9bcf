"""One transaction of the writer: it locks experiments and brings them up to date."""

from collections.abc import Collection, Sequence
from operator import attrgetter

from manyarms.engine import saving
from manyarms.engine.experiment import Experiment
from manyarms.engine.judging import finish_at_end
from manyarms.engine.workspace import Reference, Workspace
from manyarms.errors import UnknownExperiment
from manyarms.store import Session, following, history
from manyarms.store import experiments as store
from manyarms.store.records import ArmRecord, ExperimentRecord

# After a reset or a repair, the journal does not lead from what was known to what is.
_lineage = attrgetter("run", "repairs")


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
        saving.save(self.session, changed, self.now, shared=self._workspace.shared)

    def distrust(self) -> None:
        """After a failure, memory may be ahead of the database, so the next use reloads."""
        for experiment in self._experiments():
            experiment.trusted = False

    def _experiments(self) -> list[Experiment]:
        return [each for name, each in self._held.items() if each and isinstance(name, int)]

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
