"""Which ids are one person. Each linked id has a row that lists them all, for a single read."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import ClauseElement, Column, TableClause, Text, and_, func, select

from manyarms.store import log
from manyarms.store.bulk import Bulk, deleting, finding, inserting_new, matches
from manyarms.store.database import Session, Snapshot
from manyarms.store.records import LinkRecord
from manyarms.store.tables import decisions, frequencies, links, past_ids, past_totals


def _extending(given: TableClause) -> ClauseElement:
    as_read = and_(matches(links, given, ["user_id"]), links.c.ids == given.c.read_ids)
    return links.update().where(as_read).values(ids=given.c.ids, linked_at=given.c.linked_at)


# Each is a `Conflict` if the person has been changed elsewhere since they were read.
EXTEND = Bulk(links, [*links.c.keys(), Column("read_ids", Text)], _extending, guarded=True)
ADD = inserting_new(links)
DELETE = deleting(links, "user_id", "ids", guarded=True)

_FIND = finding(links)


def find(session: Session, users: Iterable[str]) -> list[LinkRecord]:
    return session.records(LinkRecord, _FIND, zip(users))


def arms_shown(snapshot: Snapshot, run: int) -> Iterable[Sequence[Any]]:
    """The person's `ids`, the user, number and arm of each seen top slot of a sticky run."""
    on_top = matches(decisions, links, ["user_id"]), decisions.c.user_order == 0
    joined = select(links.c.ids, *decisions.c["user_id", "number", "arm"]).where(*on_top)
    return snapshot.execute(joined.where(decisions.c.run == run, log.is_seen(decisions)))


def places_assigned(snapshot: Snapshot, runs: Collection[int], numbers: range) -> Sequence[Any]:
    """For each person who got a sticky arm within these numbers, the run and their `place`."""
    joined = decisions.outerjoin(links, matches(decisions, links, ["user_id"]))
    place = func.coalesce(links.c.place, decisions.c.user_id)
    within = decisions.c.number.between(numbers.start, numbers.stop - 1)
    chosen = select(decisions.c.run, place).select_from(joined).where(decisions.c.run.in_(runs))
    return snapshot.execute(chosen.where(within, decisions.c.user_order == 0)).all()


def with_rows(
    snapshot: Snapshot, ids: Collection[str], digests: Collection[bytes]
) -> Iterator[Any]:
    """Those of the users' ids, and of their digests, under which anything else is stored."""
    by_digest = ((table.c.user_digest, digests) for table in (frequencies, past_totals, past_ids))
    for column, keys in (decisions.c.user_id, ids), *by_digest:
        yield from snapshot.execute(select(column).distinct().where(column.in_(keys))).scalars()


def after(snapshot: Snapshot, user_id: str, limit: int) -> list[LinkRecord]:
    later = select(links).where(links.c.user_id > user_id)
    return snapshot.select(LinkRecord, later.order_by(links.c.user_id).limit(limit))
