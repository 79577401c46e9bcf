"""Rebuilds every aggregate from the log, and compares it with what is stored."""

import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple

from manyarms.aggregates import rollups
from manyarms.aggregates.registry import aggregates_of, without_expired
from manyarms.domain.basis import read_basis
from manyarms.domain.exclusion import ExclusionCache
from manyarms.domain.experiment import read_settings
from manyarms.durations import DAY
from manyarms.operations.rebuild import Correction, Overtaken, Rebuild, writes_for
from manyarms.schemas.fields import moment
from manyarms.store import Database, experiments, journal, runs
from manyarms.store.bulk import Conflict, Writes
from manyarms.store.database import Snapshot
from manyarms.store.records import ExperimentRecord
from manyarms.writer.revising import log_edit

EXPERIMENTS_IN_A_PASS = 2_000
"""So many share one reading of the log. It bounds the sums that are held in memory."""
_COUNTERS = "n", "total", "q", "alpha", "beta"


class Checked(NamedTuple):
    key: str
    faults: list[str]
    """A line for each. Empty if all is well."""
    correction: Correction


def check_all(
    database: Database, advance: Callable[[int], None], clock: Callable[[], float] = time.time
) -> Iterator[Checked]:
    """Traffic can go on. `advance` counts decisions."""
    last = 0
    while True:
        with database.read() as snapshot:
            records = experiments.in_order_of_ids(snapshot, last, EXPERIMENTS_IN_A_PASS)
        if not (ids := [record.id for record in records]):
            return
        last = ids[-1]
        while ids:
            ids = yield from _check(database, ids, advance, clock)


def repair(database: Database, finding: Checked, *, logged: bool = True) -> bool:
    """False if the experiment has been reset, deleted or rewritten since it was checked."""
    with database.write() as session, ThreadPoolExecutor(1) as pool:
        while True:
            # Compaction of a busy run would make a large correction conflict every time.
            session.commit(journal.pause_compaction())
            preparing = pool.submit(_repairing, database, finding, session.incarnation, logged)
            while wait([preparing], journal.TURN_SECONDS / 3).not_done:
                session.commit(journal.pause_compaction())
            if (writes := preparing.result()) is None:
                return False
            with suppress(Conflict):
                session.commit(writes)
                return True


def _repairing(
    database: Database, finding: Checked, incarnation: str, logged: bool
) -> Writes | None:
    try:
        with database.read(incarnation) as snapshot:
            writes, record = writes_for(snapshot, finding.correction, time.time())
    except Overtaken:
        return None
    if logged:
        log_edit(writes, record, time.time(), "verify", "repair", {"faults": len(finding.faults)})
    return writes


def _check(
    database: Database,
    ids: Sequence[int],
    advance: Callable[[int], None],
    clock: Callable[[], float],
) -> Generator[Checked, None, list[int]]:
    """Returns the ids that were overtaken, and need another pass."""
    with database.read() as snapshot:
        records = experiments.find(snapshot, ids)
        found = runs.find(snapshot, (record.run for record in records))
    bases = {run.id: read_basis(run.basis) for run in found.values()}
    rebuild, again = Rebuild(database, bases, ExclusionCache(), clock), []
    try:
        for count in rebuild.scan():
            advance(count)
    except Overtaken:
        return [record.id for record in records]
    for record in records:
        try:
            with database.read() as snapshot:
                correction = rebuild.correction(snapshot, record.run)
                if correction.basis != read_basis(correction.run.basis):
                    raise Overtaken
                # The service's clock may be ahead of this one, and have let more expire.
                run, basis = correction.run, correction.basis
                kept = without_expired(correction.changes, basis, run.compacted_at)
                correction = correction._replace(changes=kept)
                faults = [
                    *_wrong_counters(snapshot, record.id, correction),
                    *_wrong_sums(record, correction),
                ]
        except Overtaken:
            again.append(record.id)
        else:
            yield Checked(record.key, faults, correction)
    return again


def _wrong_counters(
    snapshot: Snapshot, experiment_id: int, correction: Correction
) -> Iterator[str]:
    """The arms' rows hold a copy of their totals, which must agree with the rebuilt ones."""
    [record] = experiments.find(snapshot, [experiment_id])
    rows = experiments.counters_of(snapshot, experiment_id)
    totals = rollups.by_arm(
        correction.stored[rollups.TOTALS] + correction.changes[rollups.TOTALS], len(rows)
    )
    right = rollups.counters(totals, read_settings(record.settings).strategy.prior)
    for (arm, *stored), values in zip(rows, right, strict=True):
        wrong = [
            f"{name} is {found} and should be {value}"
            for name, found, value in zip(_COUNTERS, stored, values, strict=True)
            if not math.isclose(found, value, rel_tol=1e-10, abs_tol=1e-7)
        ]
        if wrong:
            yield f"{record.key}/{arm}: {', '.join(wrong)}"


def _wrong_sums(record: ExperimentRecord, correction: Correction) -> Iterator[str]:
    for name, change in correction.changes.items():
        if change:
            periods = change.rows()[0]
            # No play is older than its experiment. Lower periods stand for something else.
            dated = periods[periods > record.created_at - DAY].tolist()
            when = (
                f", from {moment(dated[0]).date()} to {moment(dated[-1]).date()}" if dated else ""
            )
            title = aggregates_of(correction.basis)[name].title
            yield f"{record.key}: {title}: {len(periods):,} wrong{when}"
