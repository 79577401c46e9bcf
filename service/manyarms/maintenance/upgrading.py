"""Brings a database up to date: its schema, and then the sums of runs that predate them."""

import time
from contextlib import suppress

from manyarms.engine.aggregates import context, rollups
from manyarms.engine.aggregates.rebuild import Overtaken, Rebuild, difference, writes_for
from manyarms.engine.experiments.experiment import basis_for, read_settings
from manyarms.maintenance.verifying import EXPERIMENTS_IN_A_PASS
from manyarms.progress import Progress, no_progress
from manyarms.store import Database, experiments, runs, scans
from manyarms.store.bulk import Conflict
from manyarms.store.migrate import migrate
from manyarms.store.sums import OPENING, Periods

# Migration 0003 stores these whole as opening sums, so the log's part must come out of them.
_STORED_WHOLE = rollups.TOTALS, *rollups.BY_SPAN.values(), context.CONTEXT


def upgrade(database: Database, progress: Progress = no_progress) -> None:
    """It can be cut short at any point, and goes on from there the next time."""
    migrate(database, progress)
    while True:
        with database.read() as snapshot:
            if not (ids := runs.migrating(snapshot)[:EXPERIMENTS_IN_A_PASS]):
                return
            records, count = experiments.find(snapshot, ids), scans.decision_count(snapshot)
        bases = {each.run: basis_for(read_settings(each.settings)) for each in records}
        # Another replica may be doing the same.
        with suppress(Overtaken), progress("Summing the log", count) as advance:
            rebuild = Rebuild(database, bases, time.time)
            for read in rebuild.scan():
                advance(read)
            for run in bases:
                with suppress(Overtaken, Conflict):
                    _open_run(database, rebuild, run)


def _open_run(database: Database, rebuild: Rebuild, run: int) -> None:
    with database.read() as snapshot:
        correction = rebuild.correction(snapshot, run)
        if correction.run.basis is not None:
            return
        whole, logged = (
            OPENING.read(snapshot, run, list(map(Periods, _STORED_WHOLE))),
            rebuild.from_log(run),
        )
        shifts = {
            name: difference(whole[name], logged[name]) - whole[name] for name in _STORED_WHOLE
        }
        changes = correction.changes | {
            name: difference(whole[name], logged[name]) + logged[name] for name in shifts
        }
        writes, _ = writes_for(snapshot, correction._replace(changes=changes), time.time())
        OPENING.add(snapshot, writes, {run: shifts})
    with database.write() as session:
        session.commit(writes)
