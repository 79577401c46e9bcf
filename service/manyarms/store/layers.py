"""The experiments that may have a range in each layer."""

from typing import NamedTuple

from sqlalchemy import ClauseElement, TableClause

from manyarms.store.bulk import Bulk, finding, insert_from
from manyarms.store.database import Session
from manyarms.store.tables import layers


class LayerRecord(NamedTuple):
    key: str
    revision: int = 0
    experiments: str = "[]"


def _revising(given: TableClause) -> ClauseElement:
    insert = insert_from(layers, given)
    return insert.on_conflict_do_update(
        index_elements=["key"],
        set_={name: insert.excluded[name] for name in ("revision", "experiments")},
        where=layers.c.revision == insert.excluded.revision - 1,
    )


REVISE = Bulk(layers, layers.c.keys(), _revising, guarded=True)
"""Saves a record whose revision is one more than the row's, if there is a row."""
_BY_KEY = finding(layers)


def find(session: Session, key: str) -> LayerRecord:
    return LayerRecord(*next(iter(session.look_up(_BY_KEY, [[key]])), [key]))
