"""The rows through which replicas share caps, bookings and users' frequency caps."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from manyarms.store.bulk import Bulk, Writes, deleting, finding, matches, primary_key, replacing
from manyarms.store.database import Session, Snapshot
from manyarms.store.records import FrequencyRecord
from manyarms.store.tables import caps, frequencies

ALL_DAYS = 0
SEEN = -1
"""In place of a day, for the plays of a booking."""

_KEYS = primary_key(caps)


def _taking(given: sa.TableClause) -> sa.ClauseElement:
    """Adds `taken` to the stored count, unless that would pass `most`.

    `used` is the replica's own count, `taken` included, and is never too high. The higher of the
    two is kept, which takes in the decisions that were made before there was a cap.
    """

    def of_this_row(name: str) -> Any:
        return sa.literal_column(f"(SELECT given.{name} FROM given WHERE {same_row})")

    same_row = " AND ".join(f"given.{key} = excluded.{key}" for key in _KEYS)
    rows = sa.select(*given.c[(*_KEYS, "used")]).where(sa.true())
    statement = insert(caps).from_select([*_KEYS, "used"], rows)
    added, known = caps.c.used + of_this_row("taken"), statement.excluded.used
    return statement.on_conflict_do_update(
        index_elements=_KEYS,
        set_={"used": sa.case((added > known, added), else_=known)},
        where=added <= of_this_row("most"),
    )


def _giving_back(given: sa.TableClause) -> sa.ClauseElement:
    """Lowers a count by one for each given row that names it."""
    count = sa.select(sa.func.count()).select_from(given).where(matches(caps, given, _KEYS))
    its_row = sa.tuple_(*caps.primary_key).in_(sa.select(given).correlate(None))
    return caps.update().where(its_row).values(used=caps.c.used - count.scalar_subquery())


_AMOUNTS = sa.Column("taken", sa.BigInteger), sa.Column("most", sa.BigInteger)
TAKE = Bulk(caps, [*_KEYS, "used", *_AMOUNTS], _taking, guarded=True)
GIVE_BACK = Bulk(caps, _KEYS, _giving_back)
_FIND = finding(caps)


def used(session: Session, keys: list[tuple[int, int, int]]) -> dict[tuple[int, int], int]:
    """By arm and day."""
    return {(arm, day): count for _, arm, day, count in session.look_up(_FIND, keys)}


_FREQUENCY_KEYS = primary_key(frequencies)


SAVE_FREQUENCIES = replacing(frequencies, lambda new: frequencies.c.version == new.read_version)
"""A `Conflict` if another replica has saved the row since it was read."""
DELETE_USERS = deleting(frequencies, "user_digest")
_DELETE_AS_READ = deleting(frequencies, *_FREQUENCY_KEYS, "version")
_FREQUENCIES = finding(frequencies)


def frequencies_of(session: Session, keys: Iterable[tuple[bytes, int]]) -> list[FrequencyRecord]:
    return session.records(FrequencyRecord, _FREQUENCIES, keys)


def delete_expired(snapshot: Snapshot, writes: Writes, now: float, limit: int) -> None:
    expired = snapshot.rows_for(_DELETE_AS_READ, frequencies.c.expires_at <= now, limit)
    writes.add_rows(_DELETE_AS_READ, expired)
