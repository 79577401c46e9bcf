"""Runs, and the rows that are left to remove when one has been discarded."""

from collections.abc import Iterable

from msgspec.structs import astuple, replace
from sqlalchemy import BigInteger, ClauseElement, Column, TableClause, func, select

from manyarms.store import tables
from manyarms.store.bulk import Bulk, Writes, deleting, finding, inserting_new
from manyarms.store.database import Session, Snapshot
from manyarms.store.records import MICROSECONDS, ExperimentRecord, RunRecord
from manyarms.store.tables import experiments, progress, runs

_AS_READ = Column("read_version", BigInteger), Column("read_compacted", BigInteger)
_OF_A_RUN = [
    *(tables.exclusions, tables.segments, tables.events, tables.observations),
    *(tables.watches, tables.sums, tables.opening_sums),
]
_OF_AN_EXPERIMENT = tables.arms, tables.edits, tables.caps
_DELETE_FROM = {table: deleting(table) for table in (*_OF_A_RUN, *_OF_AN_EXPERIMENT)}


def _saving(given: TableClause) -> ClauseElement:
    as_read = runs.c.version == given.c.read_version, runs.c.compacted == given.c.read_compacted
    values = {name: given.c[name] for name in RunRecord.__struct_fields__[1:]}
    return runs.update().where(runs.c.id == given.c.id, *as_read).values(values)


def _purging_at(given: TableClause) -> ClauseElement:
    changed = {"purge_at": given.c.purge_at, "version": runs.c.version + 1}
    return runs.update().where(runs.c.id == given.c.id).values(changed)


ADD = inserting_new(runs)
PURGE_AT = Bulk(runs, ["id", "purge_at"], _purging_at, guarded=True)
"""Its rows are out of reach at once, and from that time on are removed in small steps."""
_SAVE = Bulk(runs, [*runs.c.keys(), *_AS_READ], _saving, guarded=True)
_DELETE = deleting(runs)
_BY_ID = finding(runs)
_OWNERS = select(experiments).join_from(
    runs, experiments, (experiments.c.id == runs.c.experiment_id) & (experiments.c.run == runs.c.id)
)
OUTDATED_SUMS = "outdated_sums"
DELETE_MARKS = deleting(progress)


def find(session: Session, ids: Iterable[int]) -> dict[int, RunRecord]:
    return {row[0]: RunRecord(*row) for row in session.look_up(_BY_ID, zip(ids))}


def save(writes: Writes, read: RunRecord, changed: RunRecord) -> None:
    """A `Conflict` unless the run and its sums are still as they were read."""
    writes.add_rows(_SAVE, [(*astuple(changed), read.version, read.compacted)])


def rewrite(writes: Writes, read: RunRecord, **changes: object) -> None:
    """Like `save`, for a change that a rebuild under way cannot follow."""
    save(writes, read, replace(read, version=read.version + 1, **changes))


def migrating(snapshot: Snapshot) -> list[ExperimentRecord]:
    """The experiments whose run still waits for its opening sums."""
    return snapshot.select(ExperimentRecord, _OWNERS.where(runs.c.basis.is_(None)))


def next_to_prune(snapshot: Snapshot, after: int) -> list[ExperimentRecord]:
    """The experiment, if any, of the first run after that one that has a log or hourly sums."""
    has_either = ~runs.c.fully_pruned | (runs.c.daily_to * MICROSECONDS < runs.c.pruned_to)
    later = _OWNERS.where(runs.c.id > after, has_either).order_by(runs.c.id)
    return snapshot.select(ExperimentRecord, later.limit(1))


def have_outdated_sums(snapshot: Snapshot) -> bool:
    return bool(snapshot.execute(select(progress).where(progress.c.name == OUTDATED_SUMS)).all())


def to_purge(snapshot: Snapshot, now: float, limit: int) -> list[RunRecord]:
    """Discarded runs whose time has come, those that are most nearly purged first."""
    statement = select(runs).where(runs.c.purge_at <= now).order_by(runs.c.purged_to.desc())
    return snapshot.select(RunRecord, statement.limit(limit))


def delete_some(snapshot: Snapshot, writes: Writes, run: RunRecord, limit: int) -> int:
    """Deletes some of what the run owns besides its decisions or, if nothing is left, the run."""
    owned = [(table, table.c.run == run.id) for table in _OF_A_RUN]
    owner = select(func.count()).where(experiments.c.id == run.experiment_id)
    if not snapshot.execute(owner).scalar_one():
        owned += [
            (table, table.c.experiment_id == run.experiment_id) for table in _OF_AN_EXPERIMENT
        ]
    count = 0
    for table, its_rows in owned:
        rows = snapshot.rows_for(_DELETE_FROM[table], its_rows, limit - count)
        writes.add_rows(_DELETE_FROM[table], rows)
        count += len(rows)
        if count == limit:
            return count
    writes.add_rows(_DELETE, [[run.id]])
    return count
