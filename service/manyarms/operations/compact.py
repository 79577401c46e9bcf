"""Folds the journal into the stored sums, a few runs at a time.

Each run's row says how far its sums have come, so a step is safe whoever takes it and whenever it
is cut short. Replicas take turns only to spare each other the work. The runs that are furthest
behind go first, so whoever takes over goes on where the last one stopped.
"""

import time
from collections import deque
from collections.abc import Mapping, Sequence

import orjson
from msgspec.structs import replace

from manyarms.aggregates import rollups
from manyarms.aggregates.reading import Aggregates
from manyarms.aggregates.registry import (
    AllSums,
    aggregates_of,
    expired_periods,
    sums_of,
    without_expired,
)
from manyarms.domain import diagnostics
from manyarms.domain.experiment import read_settings
from manyarms.domain.tallies import Entry
from manyarms.operations.conclude import is_watched
from manyarms.store import experiments, journal, outbox, runs
from manyarms.store.bulk import Writes
from manyarms.store.database import Session
from manyarms.store.records import ExperimentRecord, RunRecord
from manyarms.store.sums import CURRENT, OPENING, Periods
from manyarms.sums import Sums
from manyarms.writer.dispatcher import Dispatcher
from manyarms.writer.reader import Reader

KEPT_SECONDS = 30.0
"""Compacted rows stay this long, for a rebuild under way and for replicas that lag."""
_RUNS_IN_A_STEP = 25
_TALLIES_IN_A_STEP = 5_000


class Compactor:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._start()

    def _start(self) -> None:
        """Starts afresh, as it must when the journal is reloaded and its positions change."""
        dispatcher = self._dispatcher
        self._journal = dispatcher.state.journal
        self._runs: list[tuple[int, int]] = []
        """The runs that this pass has yet to bring up to `_target`, as pairs of the first position
        that is not compacted and the run's id."""
        self._target = 0
        self._own_turn = -1 if dispatcher.database.shared else self._journal.progress.turn
        self._seen_turn = self._journal.progress.turn, time.monotonic()
        self._passes: deque[tuple[float, int]] = deque(
            [(time.monotonic(), self._journal.progress.compacted)]
        )

    async def step(self, *, out_of_turn: bool = False) -> bool:
        """Tells whether the pass has more to do."""
        if self._journal is not self._dispatcher.state.journal:
            self._start()
        known = self._journal.progress
        if known.compacted > self._passes[-1][1]:
            self._passes.append((time.monotonic(), known.compacted))
        trimmed = max(known.trimmed, self._trimmable())
        if not (self._has_turn(known.turn) or out_of_turn):
            return False
        if not self._runs or known.turn != self._own_turn:
            self._target, self._runs = self._journal.position, []
        if (self._target, trimmed) == (known.compacted, known.trimmed):
            return False
        self._runs = self._runs or await self._dispatcher.read(self._furthest_behind, fresh=False)
        writes, done = await self._dispatcher.read(self._compact_some, fresh=False)
        if self._journal is not self._dispatcher.state.journal:
            return True
        left = self._runs[done:]
        compacted = max(known.compacted, left[0][0] - 1 if left else self._target)
        reached = journal.Progress(compacted, trimmed, known.turn + 1)
        journal.save_progress(writes, known, reached)
        if not await self._dispatcher.commit(writes):
            await self._dispatcher.follow()
            return True
        self._own_turn, self._journal.progress = reached.turn, reached
        self._runs = left
        return bool(left)

    async def catch_up(self) -> None:
        """Compacts all that has been acknowledged."""
        await self._dispatcher.follow()
        self._runs = []
        while await self.step(out_of_turn=True):
            pass

    def _has_turn(self, turn: int) -> bool:
        if turn != self._seen_turn[0]:
            self._seen_turn = turn, time.monotonic()
        is_free = time.monotonic() - self._seen_turn[1] > journal.TURN_SECONDS
        return turn == self._own_turn or is_free

    def _trimmable(self) -> int:
        old, passes = time.monotonic() - KEPT_SECONDS, self._passes
        while len(passes) > 1 and passes[1][0] < old:
            passes.popleft()
        return passes[0][1] if passes[0][0] < old else 0

    def _furthest_behind(self, reader: Reader) -> list[tuple[int, int]]:
        """A discarded run is left out, since its row no longer advances."""
        waiting = reader.journal.runs_since(reader.journal.progress.compacted)
        return sorted(
            (first, run.id)
            for run in runs.find(reader.snapshot, waiting).values()
            if run.purge_at is None
            if (first := reader.journal.first_position(run.id, run.compacted)) <= self._target
        )

    def _compact_some(self, reader: Reader) -> tuple[Writes, int]:
        """Also tells how many of the runs the writes deal with."""
        writes, size, done = Writes(), 0, 0
        some = [run_id for _, run_id in self._runs[:_RUNS_IN_A_STEP]]
        found = runs.find(reader.snapshot, some)
        owners = experiments.find(reader.snapshot, {run.experiment_id for run in found.values()})
        records = {record.run: record for record in owners}
        changes: dict[ExperimentRecord, AllSums] = {}
        for run_id in some:
            done += 1
            if run_id in records:
                run = found[run_id]
                if entries := reader.journal.entries(run_id, run.compacted, self._target):
                    changes[records[run_id]] = self._compact(
                        reader, writes, records[run_id], run, entries
                    )
                    size += sum(len(entry.tallies) + len(entry.observed) // 40 for entry in entries)
            if size > _TALLIES_IN_A_STEP:
                break
        add_to_sums(reader.snapshot, writes, changes)
        return writes, done

    def _compact(
        self,
        reader: Reader,
        writes: Writes,
        record: ExperimentRecord,
        run: RunRecord,
        entries: Sequence[Entry],
    ) -> AllSums:
        # Expire by the previous compaction's time, so that a clock spike deletes nothing.
        now = min(reader.now, run.compacted_at)
        aggregates = Aggregates(reader.snapshot, run, entries, now)
        settings = read_settings(record.settings)
        counts = diagnostics.worth_keeping(aggregates.signals, settings, reader.now)
        compacted = replace(
            run,
            compacted=self._target,
            compacted_at=reader.now,
            signals=orjson.dumps(counts).decode(),
            last_reward_at=aggregates.last_reward_at,
            fully_pruned=False,
        )
        runs.save(writes, run, compacted)
        CURRENT.drop(writes, run.id, expired_periods(aggregates.basis, now))
        if run.fully_pruned:
            # Its log is no longer empty, so it needs opening sums of its own again.
            everything = list(map(Periods, aggregates_of(aggregates.basis)))
            opening = CURRENT.read(reader.snapshot, run.id, everything)
            OPENING.add(reader.snapshot, writes, {run.id: opening})
            writes.add(experiments.REQUIRE_REVISION, [record])
        rewarded = any(entry.rewarded_at for entry in entries)
        if is_watched(settings, record.status, rewarded=rewarded):
            writes.add_rows(experiments.MAKE_DUE, [(record.id, reader.now)])
        if reader.has_webhooks:
            outbox.make_due(writes, record, reader.now)
        return without_expired(sums_of(aggregates.batch), aggregates.basis, now)


def add_to_sums(
    session: Session, writes: Writes, changes: Mapping[ExperimentRecord, AllSums]
) -> None:
    """The caller must write the runs' rows too, so that a concurrent change conflicts."""
    blocks = CURRENT.add(
        session, writes, {record.run: change for record, change in changes.items()}
    )
    for record, change in changes.items():
        if arms := rollups.arms_in(change[rollups.TOTALS]):
            save_counters(writes, record, Sums.total(blocks[record.run][rollups.TOTALS]), arms)


def save_counters(
    writes: Writes, record: ExperimentRecord, totals: Sums, arms: Sequence[int]
) -> None:
    """Keeps the copy of the counters that the arms' rows have."""
    by_arm = rollups.by_arm(totals, max(arms) + 1)[:, arms]
    counters = rollups.counters(by_arm, read_settings(record.settings).strategy.prior)
    rows = ((record.id, arm, *values) for arm, values in zip(arms, counters, strict=True))
    writes.add_rows(experiments.SAVE_COUNTERS, rows)
    # Alpha and beta hold the prior, which an edit may be changing.
    writes.add(experiments.REQUIRE_REVISION, [record])
