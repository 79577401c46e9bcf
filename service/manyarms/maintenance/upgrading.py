"""Brings a database up to date: its schema, and then the sums of runs that predate them.

No replica serves until every run has a basis, so the log of such a run stands still.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from msgspec import json
from msgspec.structs import replace

from manyarms.aggregates import context, delays, discounts, rollups, volume
from manyarms.aggregates.registry import AllSums, combined, without_expired
from manyarms.domain.arms import Arms
from manyarms.domain.basis import Basis
from manyarms.domain.exclusion import ExclusionCache
from manyarms.domain.experiment import Experiment, Standing, basis_for, read_settings
from manyarms.maintenance.verifying import EXPERIMENTS_IN_A_PASS, check_all, repair
from manyarms.operations.conclude import is_watched
from manyarms.operations.rebuild import Overtaken, Rebuild, difference
from manyarms.progress import Progress, no_progress
from manyarms.store import Database, experiments, runs, scans
from manyarms.store.bulk import Conflict, Writes
from manyarms.store.database import Snapshot
from manyarms.store.migrate import explaining, migrate
from manyarms.store.records import ExperimentRecord
from manyarms.store.sums import CURRENT, OPENING, Periods
from manyarms.sums import ALL_TIME, Sums
from manyarms.writer.revising import revise_row

# Migration 0003 copies these aggregates from the old tables. The others come from the log alone.
_CARRIED = rollups.TOTALS, *rollups.BY_SPAN.values(), context.CONTEXT, delays.DELAYS
_DECISIONS_AT_ONCE = 100_000
"""Ten times a rebuild's step, since nothing waits, and each step has a fixed cost for each run."""
_RUNS_IN_A_COMMIT = 50


def upgrade(database: Database, progress: Progress = no_progress) -> None:
    """It can be cut short at any point, and goes on from there the next time."""
    migrate(database, progress)
    with explaining(database):
        while True:
            with database.read() as snapshot:
                waiting = runs.migrating(snapshot)
                if not (waiting or runs.have_outdated_sums(snapshot)):
                    return
                total = len(waiting) + scans.decision_count(snapshot)
            # Another replica may be doing the same, or have finished and begun to serve.
            with progress("Summing the log", total) as advance, suppress(Conflict, Overtaken):
                for start in range(0, len(waiting), EXPERIMENTS_IN_A_PASS):
                    _open_runs(database, waiting[start : start + EXPERIMENTS_IN_A_PASS], advance)
                if not waiting:
                    _sum_afresh(database, advance)


def _sum_afresh(database: Database, advance: Callable[[int], None]) -> None:
    """For sums whose meaning a migration has changed. What was pruned keeps its old meaning."""
    for finding in check_all(database, advance):
        # These differences are expected, and a repair among the changes would read as damage.
        if finding.faults and not repair(database, finding, logged=False):
            raise Overtaken
    with database.write() as session:
        session.commit(Writes.of(runs.DELETE_MARKS, [runs.OUTDATED_SUMS]))


def _open_runs(
    database: Database, records: Sequence[ExperimentRecord], advance: Callable[[int], None]
) -> None:
    bases = {record.run: basis_for(read_settings(record.settings)) for record in records}
    unclipped = _sum_log(database, bases, advance)
    # Clip large rewards now. The service would do it by a rebuild, and forget the wins so far.
    clipping = {
        run: replace(bases[run], clip=clip)
        for run, sums in unclipped.items()
        if (clip := discounts.default_clips(sums[discounts.SIZES], bases[run])[0])
    }
    logged, bases = unclipped | _sum_log(database, clipping, lambda _: None), bases | clipping
    for start in range(0, len(records), _RUNS_IN_A_COMMIT):
        writes, some = Writes(), records[start : start + _RUNS_IN_A_COMMIT]
        with database.read() as snapshot:
            for record in some:
                run = record.run
                _open_run(snapshot, writes, record, bases[run], unclipped[run], logged[run])
        with database.write() as session:
            session.commit(writes)
        advance(len(some))


def _sum_log(
    database: Database, bases: Mapping[int, Basis], advance: Callable[[int], None]
) -> dict[int, AllSums]:
    if not bases:
        return {}
    rebuild = Rebuild(database, bases, ExclusionCache(), time.time)
    for count in rebuild.scan(at_once=_DECISIONS_AT_ONCE):
        advance(count)
    return {run: rebuild.logged(run) for run in bases}


def _open_run(
    snapshot: Snapshot,
    writes: Writes,
    record: ExperimentRecord,
    basis: Basis,
    unclipped: AllSums,
    logged: AllSums,
) -> None:
    """Saves what the log lacks as opening sums, and makes the stored sums those plus the log."""
    run, now = runs.find(snapshot, [record.run]).get(record.run), time.time()
    if run is None or run.basis is not None:
        return
    stored = CURRENT.read(snapshot, run.id, [*map(Periods, (*_CARRIED, volume.VOLUME))])
    opening = {name: difference(stored[name], unclipped[name]) for name in _CARRIED}
    opening[volume.VOLUME] = _unlogged(stored[volume.VOLUME], logged[volume.VOLUME])
    right = combined([opening, logged])
    changes = right | {name: difference(right[name], stored[name]) for name in stored}
    for table, sums in (OPENING, opening), (CURRENT, changes):
        table.add(snapshot, writes, {run.id: without_expired(sums, basis, now)})
    runs.rewrite(writes, run, basis=basis.to_json())
    if _needs_look(record):
        revise_row(writes, record, due_at=now, standing=_standing(snapshot, record, now))


def _unlogged(used: Sums, logged: Sums) -> Sums:
    """The decisions that caps have counted and the log lacks: pruned, or from before a reset."""
    periods, arms, sums = used.rows()
    in_all, that_day = (
        logged.between(ALL_TIME, ALL_TIME + 1),
        logged.between(periods.max(initial=1)),
    )
    counts = [span.by_index(arms.max(initial=0) + 1)[0, arms] for span in (in_all, that_day)]
    missing = np.maximum(sums[:, 0] - np.where(periods == ALL_TIME, *counts), 0)
    return Sums.of(periods, arms, np.outer(missing, [1, 0, 0, 0]))


def _needs_look(record: ExperimentRecord) -> bool:
    settings = read_settings(record.settings)
    ends = settings.ends_at is not None and record.status != "finished"
    return ends or is_watched(settings, record.status, rewarded=False)


def _standing(snapshot: Snapshot, record: ExperimentRecord, now: float) -> str:
    """So that `race` leaves its beaten arms out from the first request, ahead of any look."""
    standing = json.decode(record.standing, type=Standing)
    if standing.wins and read_settings(record.settings).strategy.needs_verdict:
        schedule = Experiment(record, Arms(experiments.arms_of(snapshot, record.id))).schedule(now)
        beaten = frozenset(loser for winner, loser in standing.wins if schedule.contending[winner])
        standing = replace(standing, beaten=beaten, trailing=beaten)
    return standing.to_json()
