"""Removes the rows of discarded runs, a few at a time."""

from sqlalchemy import Table, select, true, tuple_

from manyarms.store.database import Session
from manyarms.store.stretches import END, first_stretch, within
from manyarms.store.tables import decisions, events, metadata, runs

STEP = 500
_LESSER_TABLES = [
    table
    for table in metadata.sorted_tables
    # The events of observations belong to no stretch of decisions.
    if table is events or ("run" in table.primary_key.columns and table is not decisions)
]


def sweep(session: Session) -> bool:
    """Takes one step, and tells whether there was anything to do."""
    discarded = select(runs.c.id, runs.c.swept_to).where(runs.c.discarded == true()).limit(1)
    found = session.execute(discarded.with_for_update(skip_locked=True)).first()
    if found is None:
        return False
    run, its_row = found.id, runs.c.id == found.id
    # Starting from the top each time would have PostgreSQL wade through all that it has deleted.
    if stretch := first_stretch(session, run, range(found.swept_to, END), STEP):
        for log in (events, decisions):
            session.execute(log.delete().where(within(log, run, stretch)))
        session.execute(runs.update().where(its_row).values(swept_to=stretch.stop))
    elif not any(_delete_some(session, table, run) for table in _LESSER_TABLES):
        session.execute(runs.delete().where(its_row))
    return True


def _delete_some(session: Session, table: Table, run: int) -> bool:
    some = select(*table.primary_key).where(table.c.run == run).limit(STEP)
    statement = table.delete().where(tuple_(*table.primary_key).in_(some))
    return session.execute(statement).rowcount > 0
