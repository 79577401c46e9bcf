"""When each run's verdict and warnings are next to be checked, for the sake of webhooks."""

from typing import NamedTuple

from sqlalchemy import ClauseElement, Column, TableClause, Text, case, select

from manyarms.store.bulk import Bulk, Writes, finding, insert_from
from manyarms.store.database import Session, Snapshot
from manyarms.store.records import ExperimentRecord
from manyarms.store.tables import watches


class Watch(NamedTuple):
    run: int
    experiment_id: int
    due_at: float | None
    changes: int = 0
    warnings: str = "{}"


def _making_due(given: TableClause) -> ClauseElement:
    insert = insert_from(watches, given)
    # One that is due already keeps its place in the queue.
    was, now = watches.c.due_at, insert.excluded.due_at
    return insert.on_conflict_do_update(
        index_elements=["run"],
        set_={"due_at": case((was < now, was), else_=now), "changes": watches.c.changes + 1},
    )


def _saving(given: TableClause) -> ClauseElement:
    due_at = case((watches.c.changes == given.c.changes, given.c.due_at), else_=given.c.now)
    as_read = watches.c.run == given.c.run, watches.c.warnings == given.c.read_warnings
    return watches.update().where(*as_read).values(due_at=due_at, warnings=given.c.warnings)


_MAKE_DUE = Bulk(watches, watches.c.keys(), _making_due)
_AS_READ = Column("read_warnings", Text), Column("now", watches.c.due_at.type)
_SAVE = Bulk(watches, [*watches.c.keys(), *_AS_READ], _saving, guarded=True)
_BY_RUN = finding(watches)


def make_due(writes: Writes, record: ExperimentRecord, now: float) -> None:
    writes.add(_MAKE_DUE, [Watch(record.run, record.id, now)])


def is_as_read(session: Session, read: Watch) -> bool:
    """Whether it still exists, and has the same warnings."""
    rows = session.look_up(_BY_RUN, [[read.run]])
    return any(Watch(*row).warnings == read.warnings for row in rows)


def save(writes: Writes, read: Watch, checked: Watch, now: float) -> None:
    """A `Conflict` unless it `is_as_read`. If the run has changed meanwhile, it stays due."""
    writes.add_rows(_SAVE, [(*checked, read.warnings, now)])


def next_due(snapshot: Snapshot, now: float) -> Watch | None:
    due = select(watches).where(watches.c.due_at <= now).order_by(watches.c.due_at)
    row = snapshot.execute(due.limit(1)).first()
    return Watch(*row) if row else None
