"""Removes the rows of discarded runs, a few at a time."""

from sqlalchemy import Table, select, true, tuple_

from manyarms.store.database import Session
from manyarms.store.tables import metadata, runs

_STEP = 500
_TABLES_OF_A_RUN = [
    table for table in metadata.sorted_tables if "run" in table.c and table.c.run.primary_key
]


def sweep(session: Session) -> bool:
    """Takes one step, and tells whether there was anything to do."""
    discarded = select(runs.c.id).where(runs.c.discarded == true()).limit(1)
    run = session.execute(discarded.with_for_update(skip_locked=True)).scalar()
    if run is None:
        return False
    if not any(_delete_some(session, table, run) for table in _TABLES_OF_A_RUN):
        session.execute(runs.delete().where(runs.c.id == run))
    return True


def _delete_some(session: Session, table: Table, run: int) -> bool:
    some = select(*table.primary_key).where(table.c.run == run).limit(_STEP)
    statement = table.delete().where(tuple_(*table.primary_key).in_(some))
    return session.execute(statement).rowcount > 0
