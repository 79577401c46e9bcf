"""Works runs' aggregates out afresh from the log, while traffic goes on.

The log is read a range at a time, each in a snapshot of its own. Whatever happens later to a range
that has been read comes in through the journal, so the result is exact as of the last snapshot.
"""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from manyarms.aggregates import rollups, volume
from manyarms.aggregates.batch import Batch
from manyarms.aggregates.comparisons import COMPARISONS
from manyarms.aggregates.registry import (
    AllSums,
    aggregates_of,
    combined,
    final_periods,
    restarted,
    sums_of,
    without_expired,
)
from manyarms.domain.basis import Basis, read_basis
from manyarms.domain.exclusion import ExclusionCache
from manyarms.domain.experiment import Standing
from manyarms.domain.history import tallies_of
from manyarms.domain.tallies import Entry, decode_entry, split_entries
from manyarms.operations.compact import save_counters
from manyarms.operations.observations import observed_sums
from manyarms.store import Database, experiments, journal, runs, scans
from manyarms.store.bulk import Writes
from manyarms.store.database import Snapshot
from manyarms.store.records import ALL_NUMBERS, MICROSECONDS, ExperimentRecord, RunRecord
from manyarms.store.sums import CURRENT, OPENING, Periods, opening_sums
from manyarms.sums import ALL_TIME, Sums
from manyarms.writer.dispatcher import Dispatcher
from manyarms.writer.reader import Reader
from manyarms.writer.revising import revise_row

# Sums of real numbers depend a little on the order in which they were added.
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 1e-10, 1e-7
_PARTS_BETWEEN_MERGES = 32
_QUICK_SECONDS = 1.0
_SCAN_MARGIN_SECONDS = 3_600
"""A scan starts this long before the first known decision, in case a replica's clock lags."""


class Overtaken(Exception):
    """The journal was trimmed, the run rewritten or the database replaced. Start again."""


class Correction(NamedTuple):
    run: RunRecord
    """As it was when the stored sums were read."""
    position: int
    """Those sums held the journal up to here."""
    basis: Basis
    stored: AllSums
    changes: AllSums
    incarnation: str
    known_rows: frozenset[int]
    """The ids of the journal's rows past that position which had been read."""


class Rebuild:
    def __init__(
        self,
        database: Database,
        bases: Mapping[int, Basis],
        exclusions: ExclusionCache,
        clock: Callable[[], float],
    ) -> None:
        """`bases` has the one to use for each run."""
        self._database, self._bases, self._clock = database, bases, clock
        self._scanned_to = 0
        """In whole seconds."""
        self._rows: dict[int, tuple[int, dict[int, Entry]]] = {}
        """By id, the position and our entries of each journal row that may not be compacted."""
        with database.read() as snapshot:
            self._incarnation = snapshot.incarnation
            self._position = journal.read_progress(snapshot).compacted
            self._parts: dict[int, list[AllSums]] = {run: [] for run in bases}
            self._follow(snapshot, is_news=False)
            self._runs = runs.find(snapshot, bases)
            self._exclusions = {run: exclusions.exclusions_of(snapshot, run) for run in bases}
            observations = scans.observations_in(snapshot, list(bases), ALL_NUMBERS)
        for run, group in groupby(observations, attrgetter("run")):
            self._add(run, [Entry([], observed=observed_sums(row).to_bytes()) for row in group])

    def scan(self, first_number: int = 0, at_once: int = 0) -> Iterator[int]:
        """Yields how many decisions each step has read."""
        numbers = range(first_number, ALL_NUMBERS.stop)
        while numbers:
            with self._database.read() as snapshot:
                self._follow(snapshot)
                stop = scans.first_range(snapshot, numbers, at_once).stop
                self._scanned_to = -(-stop // MICROSECONDS)
                some = range(numbers.start, self._scanned_to * MICROSECONDS)
                found, _ = scans.decisions_in(snapshot, list(self._bases), some)
            found.sort(key=lambda history: history.decision.run)
            for run, group in groupby(found, lambda history: history.decision.run):
                self._add(run, [Entry(tallies_of(group, self._exclusions[run]))])
            numbers = range(some.stop, numbers.stop)
            yield len(found)

    def logged(self, run_id: int) -> AllSums:
        """What the log adds up to, once the scan is over."""
        return combined(self._parts[run_id])

    def correction(self, snapshot: Snapshot, run_id: int) -> Correction:
        """What must be added to the stored sums. Call it once the scan is over."""
        self._follow(snapshot)
        run = _unchanged(snapshot, self._runs.get(run_id))
        basis, now = self._bases[run_id], self._clock()
        uncompacted = [
            entries[run_id]
            for position, entries in self._rows.values()
            if run_id in entries and not journal.UNORDERED < position <= run.compacted
        ]
        everything = list(map(Periods, aggregates_of(basis)))
        stored = CURRENT.read(snapshot, run_id, everything)
        afresh = restarted(read_basis(run.basis), basis)
        opening = opening_sums(snapshot, run, [p for p in everything if p.aggregate not in afresh])
        right = combined([opening, *self._parts[run_id]], [sums_of(Batch(uncompacted, basis, now))])
        changes = {name: difference(right[name], stored[name]) for name in stored}
        position = max(run.compacted, journal.read_progress(snapshot).compacted)
        changes = without_expired(changes, basis, now, *final_periods(basis, run))
        known_rows = frozenset(self._rows)
        return Correction(run, position, basis, stored, changes, self._incarnation, known_rows)

    def _add(self, run: int, entries: list[Entry]) -> None:
        parts, basis, now = self._parts[run], self._bases[run], self._clock()
        parts.append(without_expired(sums_of(Batch(entries, basis, now)), basis, now))
        if len(parts) > _PARTS_BETWEEN_MERGES:
            parts[:] = [combined(parts)]

    def _follow(self, snapshot: Snapshot, *, is_news: bool = True) -> None:
        progress = journal.read_progress(snapshot)
        if progress.trimmed > self._position or snapshot.incarnation != self._incarnation:
            raise Overtaken
        news: dict[int, list[Entry]] = {}
        for position, id_, body in journal.after(snapshot, self._position, unordered_too=True):
            ours = {
                run: decode_entry(raw)
                for run, raw in split_entries(body).items()
                if run in self._bases
            }
            if is_news and id_ not in self._rows:
                for run, entry in ours.items():
                    tallies = entry.tallies + entry.erased
                    past = [tally for tally in tallies if tally.time < self._scanned_to]
                    news.setdefault(run, []).append(replace(entry, tallies=past))
            self._rows[id_], self._position = (position, ours), max(self._position, position)
        for run, entries in news.items():
            self._add(run, entries)
        self._rows = {
            id_: row
            for id_, row in self._rows.items()
            if not journal.UNORDERED < row[0] <= progress.compacted
        }


def difference(right: Sums, stored: Sums) -> Sums:
    """What `stored` lacks of `right`, leaving out differences that are only rounding."""
    gap = right - stored
    # How a large sum is split into parts depends on the batches that it was added in.
    whole = gap.joined()
    sizes = np.zeros(whole.values.shape)
    for side in (right.joined(), stored.joined()):
        _, here, there = np.intersect1d(
            whole.keys, side.keys, assume_unique=True, return_indices=True
        )
        sizes[here] += np.abs(side.values[there])
    real = (np.abs(whole.values) > _ABSOLUTE_ROUNDING + _RELATIVE_ROUNDING * sizes).any(axis=1)
    return gap.where(np.isin(gap.row_keys, whole.keys[real]))


def writes_for(
    snapshot: Snapshot, correction: Correction, now: float
) -> tuple[Writes, ExperimentRecord]:
    """They apply the correction and its basis, and have every replica reload the experiment."""
    if snapshot.incarnation != correction.incarnation:
        raise Overtaken
    run, basis, changes = _unchanged(snapshot, correction.run), correction.basis, correction.changes
    if basis != read_basis(run.basis):
        # What has been compacted or erased since went in under the old basis.
        if journal.read_progress(snapshot).trimmed > correction.position:
            raise Overtaken
        entries = []
        for position, id_, body in journal.after(snapshot, correction.position, unordered_too=True):
            if (raw := split_entries(body).get(run.id)) is not None:
                entry = decode_entry(raw)
                if journal.UNORDERED < position <= run.compacted:
                    entries.append(entry)
                if entry.erased and id_ not in correction.known_rows:
                    entries.append(Entry(entry.erased))
        new, old = (
            without_expired(sums_of(Batch(entries, applied, now)), applied, now)
            for applied in (basis, read_basis(run.basis))
        )
        changes = combined([changes, new], [old])
    writes, [record] = Writes(), experiments.find(snapshot, [run.experiment_id])
    CURRENT.add(snapshot, writes, {run.id: changes})
    afresh = restarted(read_basis(run.basis), basis)
    OPENING.drop(writes, run.id, map(Periods, afresh))
    if run.fully_pruned:
        # Its sums count as opening sums, which a correction must leave as they are.
        undone = {name: -change for name, change in changes.items() if name not in afresh}
        OPENING.add(snapshot, writes, {run.id: undone})
    totals = CURRENT.read(snapshot, run.id, [Periods(rollups.TOTALS)])[rollups.TOTALS]
    arms = range(len(experiments.counters_of(snapshot, record.id)))
    save_counters(writes, record, totals + changes[rollups.TOTALS], arms)
    runs.rewrite(writes, run, basis=basis.to_json(), compacted_at=max(run.compacted_at, now))
    standing = record.standing
    if _undermines_wins(correction):
        standing = msgspec.json.decode(standing, type=Standing).without_wins().to_json()
    return writes, revise_row(
        writes, record, rebuilds=record.rebuilds + 1, standing=standing, due_at=now
    )


def _undermines_wins(correction: Correction) -> bool:
    """Whether the verdict's evidence changes. A new metric or half-life does not change it."""
    evidence = attrgetter("wait_seconds", "clip", "exclusions")
    is_same = evidence(correction.basis) == evidence(read_basis(correction.run.basis))
    # An upgrade adds the pace to the recent periods, and no win rests on that.
    return bool(correction.changes[COMPARISONS].between(ALL_TIME, ALL_TIME + 1)) or not is_same


def _unchanged(snapshot: Snapshot, before: RunRecord | None) -> RunRecord:
    run = before and runs.find(snapshot, [before.id]).get(before.id)
    if not (before and run) or run.version != before.version or run.purge_at is not None:
        raise Overtaken
    return run


class Rebuilder:
    """Rebuilds a run in the background when its basis has to change."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._running: dict[int, tuple[asyncio.Task[None], float]] = {}

    async def rebuild(self, run: int, basis: Basis, *, patiently: bool) -> bool:
        """Starts it, and waits if it is quick. False if it is still going on.

        One that fails just ends: the next look finds the basis still wrong, and starts another.
        """
        if run not in self._running:
            task = asyncio.create_task(self._rebuild(run, basis))
            task.add_done_callback(lambda _: self._running.pop(run))
            self._running[run] = task, time.monotonic() + _QUICK_SECONDS
        task, deadline = self._running[run]
        await asyncio.wait(
            [task], timeout=None if patiently else max(deadline - time.monotonic(), 0)
        )
        if task.done():
            task.result()
        return task.done()

    def cancel(self) -> list[asyncio.Task[None]]:
        return [task for task, _ in self._running.values() if task.cancel()]

    async def _rebuild(self, run: int, basis: Basis) -> None:
        dispatcher = self._dispatcher

        def begin(reader: Reader) -> tuple[Rebuild, Iterator[int]]:
            rebuild = Rebuild(
                dispatcher.database, {run: basis}, reader.exclusions, dispatcher.clock
            )
            busy = volume.busy_numbers(reader.aggregates(run).one(volume.BY_QUARTER))
            first = min([int(reader.now) * MICROSECONDS, *(span.start for span in busy[:1])])
            return rebuild, rebuild.scan(max(first - _SCAN_MARGIN_SECONDS * MICROSECONDS, 0))

        with suppress(Overtaken):
            rebuild, steps = await dispatcher.read(begin)
            async for _ in dispatcher.in_background(steps, share=0.5):
                pass
            correction = await dispatcher.read(
                lambda reader: rebuild.correction(reader.snapshot, run)
            )
            alone = False
            while not await self._apply(correction, alone=alone):
                alone = True

    async def _apply(self, correction: Correction, *, alone: bool) -> bool:
        """False on a conflict. `alone` pauses compaction, or a slow one would always conflict."""
        dispatcher = self._dispatcher
        if alone:
            await dispatcher.commit(journal.pause_compaction())
        preparing = asyncio.ensure_future(
            dispatcher.read(lambda r: writes_for(r.snapshot, correction, r.now), fresh=False)
        )
        try:
            while (await asyncio.wait([preparing], timeout=journal.TURN_SECONDS / 3))[1]:
                await dispatcher.commit(journal.pause_compaction())
        finally:
            preparing.cancel()
        writes, record = preparing.result()
        return await dispatcher.commit(writes, [record.id])
