"""What is kept of users outside any experiment: their events from /track, and their erasures."""

from typing import Any

from sqlalchemy import ClauseElement, TableClause, case, func, select

from manyarms.store.bulk import (
    Bulk,
    Writes,
    deleting,
    finding,
    insert_from,
    inserting_new,
    replacing,
)
from manyarms.store.database import Snapshot
from manyarms.store.tables import erasures, experiments, past_ids, past_totals


def _adding(given: TableClause) -> ClauseElement:
    insert, old = insert_from(past_totals, given), past_totals.c
    new = insert.excluded
    values = {name: old[name] + new[name] for name in ("total", "count")}
    latest = case((new.time > old.time, new.time), else_=old.time)
    return insert.on_conflict_do_update(
        index_elements=["user_digest", "event"], set_={**values, "time": latest}
    )


def _ids_since(given: TableClause) -> ClauseElement:
    # Adding 0 keeps a planner from walking everyone's events by their time.
    is_later = past_ids.c.time + 0 > given.c.time
    return select(past_ids).where(past_ids.c.user_digest == given.c.user_digest, is_later)


def _any_erasure_after(given: TableClause) -> ClauseElement:
    return select(erasures.c.number).where(erasures.c.number > given.c.number).limit(1)


def _by_status(given: TableClause, *columns: Any) -> ClauseElement:
    return select(*columns).where(experiments.c.status.in_(select(given)))


ADD_TOTALS = Bulk(past_totals, past_totals.c.keys(), _adding)
ADD_IDS = inserting_new(past_ids)
"""A `Conflict` if another replica has just taken the same event."""
TOTALS = finding(past_totals, "user_digest")
IDS = finding(past_ids)
IDS_SINCE = Bulk(past_ids, ["user_digest", "time"], _ids_since)
DELETE_USERS = deleting(past_totals, "user_digest"), deleting(past_ids, "user_digest")
SAVE_ERASURES = replacing(erasures)
ERASURES = finding(erasures)
ANY_ERASURE_AFTER = Bulk(erasures, ["number"], _any_erasure_after)
_DELETE_AS_READ = (
    deleting(erasures, "user_digest", "time"),
    deleting(past_totals, "user_digest", "event", "time"),
    deleting(past_ids, "user_digest", "digest", "time"),
)

_SUMS = func.sum(experiments.c.id), func.sum(experiments.c.revision)
SETTINGS = Bulk(experiments, ["status"], lambda given: _by_status(given, experiments.c.settings))
FINGERPRINT = Bulk(experiments, ["status"], lambda given: _by_status(given, *_SUMS))
"""It changes whenever `SETTINGS` may have."""


def delete_older(snapshot: Snapshot, writes: Writes, before: float, limit: int) -> None:
    for bulk in _DELETE_AS_READ:
        writes.add_rows(bulk, snapshot.rows_for(bulk, bulk.source.c.time < before, limit))
