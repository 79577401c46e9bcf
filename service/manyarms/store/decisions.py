"""The log: decisions, the events that rewarded them, and observations."""

from collections.abc import Iterable
from itertools import starmap

from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    FromClause,
    TableClause,
    and_,
    case,
    literal,
    select,
    tuple_,
)

from manyarms.store.bulk import bulk, finding, inserting, inserting_new, matches, updating
from manyarms.store.database import Session
from manyarms.store.records import DecisionRecord, EventRecord
from manyarms.store.tables import decisions, events, observations

STACK_STRETCH = 1_000
_WAITING_AT_ONCE = 32

ADD_DECISIONS = inserting(decisions, without=["reward", "total"])
SAVE_OUTCOMES = updating(decisions, "seen", "previous", "reward", "total")
ADD_EVENTS = inserting_new(events)
ADD_OBSERVATIONS = inserting(observations)
DELETE_EVENTS = bulk(
    events,
    ["run", "number"],
    lambda given: events.delete().where(tuple_(events.c.run, events.c.number).in_(select(given))),
)


def _is_users(log: FromClause, given: TableClause) -> ColumnElement[bool]:
    """A plain `run = given.run` would tempt a planner to scan the run by its primary key."""
    return and_(log.c.user_id == given.c.user_id, log.c.run.between(given.c.run, given.c.run))


def _of_users(given: TableClause) -> ClauseElement:
    return select(decisions).where(_is_users(decisions, given))


def _newest_of_users(given: TableClause) -> ClauseElement:
    own = decisions.alias("own")
    newest = (
        select(own.c.number)
        .where(_is_users(own, given), own.c.seen, own.c.slot == 0)
        .order_by(own.c.run.desc(), own.c.number.desc())
        .limit(1)
        .scalar_subquery()
    )
    return select(decisions).where(decisions.c.run == given.c.run, decisions.c.number == newest)


def _stack(given: TableClause) -> ClauseElement:
    """The decisions on a stretch of the stack that wait for a reward, and the stretch's last."""

    def waits(rows: FromClause) -> ColumnElement[int]:
        return case((rows.c.total.is_(None), 1), else_=0)

    top = select(decisions, literal(1).label("depth"), waits(decisions).label("found"))
    stack = top.where(matches(decisions, given)).cte("stack", recursive=True, nesting=True)
    below = select(decisions, stack.c.depth + 1, stack.c.found + waits(decisions)).where(
        decisions.c.run == stack.c.run,
        decisions.c.number == stack.c.previous,
        stack.c.depth < STACK_STRETCH,
        stack.c.found < _WAITING_AT_ONCE,
    )
    walk = select(stack.union_all(below)).subquery()
    return (
        select(*(walk.c[each.name] for each in decisions.c))
        .where(walk.c.total.is_(None) | (walk.c.depth == STACK_STRETCH))
        .order_by(walk.c.depth)
    )


_BY_NUMBER = finding(decisions)
_OF_USERS = bulk(decisions, ["run", "user_id"], _of_users)
_NEWEST_OF_USERS = bulk(decisions, ["run", "user_id"], _newest_of_users)
_STACK = bulk(decisions, ["run", "number"], _stack)
_EVENTS = finding(events)


def by_number(session: Session, keys: Iterable[tuple[int, int]]) -> list[DecisionRecord]:
    return list(starmap(DecisionRecord, session.look_up(_BY_NUMBER, keys)))


def of_users(session: Session, users: Iterable[tuple[int, str]]) -> list[DecisionRecord]:
    """Oldest first."""
    return list(starmap(DecisionRecord, sorted(map(tuple, session.look_up(_OF_USERS, users)))))


def newest_of_users(session: Session, users: Iterable[tuple[int, str]]) -> list[DecisionRecord]:
    """Each user's newest decision that was seen; of a ranking, the top slot."""
    return list(starmap(DecisionRecord, session.look_up(_NEWEST_OF_USERS, users)))


def stack_from(session: Session, run: int, number: int) -> list[DecisionRecord]:
    """From this decision down its arm's stack: the next few that wait for a reward.

    If the search had to stop short of them, the last one is where it stopped.
    """
    return list(starmap(DecisionRecord, session.look_up(_STACK, [(run, number)])))


def events_by_digest(session: Session, digests: Iterable[bytes]) -> list[EventRecord]:
    return list(starmap(EventRecord, session.look_up(_EVENTS, zip(digests))))
