"""Connects an experiment's learner to its decisions and to the store."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from manyarms.contextual import CellSums, cell_sums
from manyarms.learning import Learner
from manyarms.store import Session, history
from manyarms.store import audiences as store
from manyarms.store.audiences import CellChanges
from manyarms.store.records import MICROSECONDS, DecisionRecord


class Tailor:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._half_life = learner.strategy.half_life
        self._loaded = False
        self._saved_names = 0
        self._noted: defaultdict[tuple[int, bool], list[tuple[int, bytes, Sequence[float]]]]
        self._noted = defaultdict(list)

    def load(self, session: Session, run: int, now: float, unsaved: Sequence[CellChanges]) -> None:
        """Once, before the first draw."""
        if self._loaded:
            return
        self._loaded = True
        fresh = [each for entry in history.unfolded(session, run) for each in entry.cells]
        changes = *store.folded_cells(session, run), *fresh, *unsaved
        rows = store.merged_cells(changes, now, self._half_life)
        self.learn(store.names(session, run), [(now, rows)] if rows else [])

    def learn(self, names: Sequence[Sequence[str | None]], cells: Iterable[CellChanges]) -> None:
        """Takes in what was stored earlier or elsewhere."""
        if not self._loaded:
            return
        self._learner.add_segments(names)
        self._saved_names += len(names)
        for time, rows in cells:
            table = np.array(rows, dtype=np.float64)
            keys = table[:, :2].astype(np.intp)
            merged = CellSums.merged([CellSums(keys[:, 0], keys[:, 1], table[:, 2:])])
            self._learner.record_context(time, merged, now=time)

    def note(
        self, decision: DecisionRecord, sums: Sequence[float], *, by_arm: bool = False
    ) -> None:
        """Notes a change to a decision's plays, total, squares and successes."""
        if decision.note:
            second = decision.number // MICROSECONDS if self._half_life else 0
            self._noted[second, by_arm].append((decision.arm, decision.note, sums))

    def count(self) -> list[CellChanges]:
        """Learns from what was noted, and returns it for the journal."""
        changes: list[CellChanges] = []
        for (time, by_arm), noted in self._noted.items():
            arms, notes, sums = zip(*noted, strict=True)
            rows = cell_sums(arms, notes, sums, by_arm=by_arm)
            if len(rows.cells):
                changes.append((time, np.column_stack(rows).tolist()))
                if self._loaded:
                    self._learner.record_context(time, rows, now=time)
        self._noted.clear()
        return changes

    def save_names(self, session: Session, run: int) -> Sequence[Sequence[str | None]]:
        """Stores the audiences that have turned up, and returns them for the journal."""
        names = self._learner.segments[self._saved_names :]
        store.add_names(session, run, names, self._saved_names)
        self._saved_names += len(names)
        return names
