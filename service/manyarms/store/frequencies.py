"""The rows through which replicas share a user's frequency caps."""

from collections.abc import Iterable
from itertools import starmap
from typing import NamedTuple

from sqlalchemy import ClauseElement, TableClause, select

from manyarms.store.bulk import Bulk, Writes, deleting, finding, insert_from, primary_key
from manyarms.store.database import Session, Snapshot
from manyarms.store.tables import frequencies

_KEYS = primary_key(frequencies)


class FrequencyRecord(NamedTuple):
    user_digest: bytes
    experiment_id: int
    version: int
    read_version: int
    expires_at: float
    showings: bytes


def _saving(given: TableClause) -> ClauseElement:
    insert = insert_from(frequencies, given)
    values = {each.name: insert.excluded[each.name] for each in frequencies.c}
    as_read = frequencies.c.version == insert.excluded.read_version
    return insert.on_conflict_do_update(
        index_elements=_KEYS,
        set_={name: value for name, value in values.items() if name not in _KEYS},
        where=as_read,
    )


SAVE = Bulk(frequencies, FrequencyRecord._fields, _saving, guarded=True)
"""A `Conflict` if another replica has saved the row since it was read."""
DELETE_USERS = deleting(frequencies, "user_digest")
_DELETE_AS_READ = deleting(frequencies, *_KEYS, "version")
_FIND = finding(frequencies)


def find(session: Session, keys: Iterable[tuple[bytes, int]]) -> list[FrequencyRecord]:
    return list(starmap(FrequencyRecord, session.look_up(_FIND, keys)))


def delete_expired(snapshot: Snapshot, writes: Writes, now: float, limit: int) -> None:
    expired = select(*frequencies.c[(*_KEYS, "version")]).where(frequencies.c.expires_at <= now)
    writes.add_rows(_DELETE_AS_READ, sorted(map(tuple, snapshot.execute(expired.limit(limit)))))
