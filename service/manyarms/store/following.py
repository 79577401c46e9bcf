"""How a replica locks its experiments and learns what the others did, in one round trip."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ClauseElement, TableClause, func, select
from sqlalchemy.dialects.postgresql import aggregate_order_by

from manyarms.store.bulk import bulk
from manyarms.store.database import Session
from manyarms.store.experiments import in_order_of_ids
from manyarms.store.history import Entry, decode
from manyarms.store.records import ExperimentRecord
from manyarms.store.tables import experiments, journal


class Place(NamedTuple):
    """How far a replica has followed an experiment. No run is numbered 0."""

    id: int
    run: int = 0
    version: int = 0


def _with_entries(given: TableClause) -> ClauseElement:
    entries = select(func.array_agg(aggregate_order_by(journal.c.entry, journal.c.version))).where(
        journal.c.run == given.c.run, journal.c.version > given.c.version
    )
    return select(experiments, entries.scalar_subquery()).where(experiments.c.id == given.c.id)


_LOCK = bulk(experiments, Place._fields, in_order_of_ids, locking=True)
_WITH_ENTRIES = bulk(experiments, Place._fields, _with_entries)


def lock(session: Session, places: Sequence[Place]) -> list[tuple[ExperimentRecord, list[Entry]]]:
    """Each experiment's row, and the journal's entries since its place. For a shared database."""
    # Two statements, because one that waits for a lock reads other tables as they were before.
    session.write(_LOCK, places)
    return [
        (ExperimentRecord(*fields), list(map(decode, entries or ())))
        for *fields, entries in session.look_up(_WITH_ENTRIES, map(tuple, places))
    ]
