"""The webhooks that their receiver has yet to accept, and the watches that lead to new ones."""

from sqlalchemy import ClauseElement, Column, TableClause, Text, case, func, select

from manyarms.store.bulk import Bulk, Writes, deleting, finding, insert_from, inserting, updating
from manyarms.store.database import Session, Snapshot
from manyarms.store.records import ExperimentRecord, Message, Watch
from manyarms.store.tables import outbox, watches

ADD = inserting(outbox)
CLAIM = updating(
    outbox, "attempts", "due_at", only_if=lambda new: outbox.c.attempts == new.attempts - 1
)
"""Takes the next attempt. Of two replicas that try at once, one conflicts."""
POSTPONE = updating(outbox, "due_at", "failure")
REMOVE = deleting(outbox, guarded=True)


def next_due(snapshot: Snapshot, now: float, latest: float) -> Message | None:
    """One that is due after `latest` was put off by a clock that was ahead, so it is due too."""
    # With both in one condition, the database would read every message between the two.
    for is_due in (outbox.c.due_at <= now, outbox.c.due_at > latest):
        first = select(outbox).where(is_due).order_by(outbox.c.due_at, outbox.c.id).limit(1)
        if row := snapshot.execute(first).first():
            return Message(*row)
    return None


def with_failure(snapshot: Snapshot, failure: str) -> list[Message]:
    return snapshot.select(Message, select(outbox).where(outbox.c.failure == failure))


def oldest(snapshot: Snapshot, limit: int) -> list[Message]:
    return snapshot.select(Message, select(outbox).order_by(outbox.c.id).limit(limit))


def count(snapshot: Snapshot) -> int:
    return int(snapshot.execute(select(func.count()).select_from(outbox)).scalar_one())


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
    found = session.records(Watch, _BY_RUN, [[read.run]])
    return any(watch.warnings == read.warnings for watch in found)


def save_watch(writes: Writes, read: Watch, checked: Watch, now: float) -> None:
    """A `Conflict` unless it `is_as_read`. If the run has changed meanwhile, it stays due."""
    writes.add_rows(_SAVE, [(*checked, read.warnings, now)])


def next_watch(snapshot: Snapshot, now: float) -> Watch | None:
    due = select(watches).where(watches.c.due_at <= now).order_by(watches.c.due_at)
    return next(iter(snapshot.select(Watch, due.limit(1))), None)
