"""Appending to the log, and looking single decisions up in it."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import (
    BigInteger,
    Boolean,
    ClauseElement,
    Column,
    ColumnElement,
    FromClause,
    Integer,
    Select,
    TableClause,
    and_,
    exists,
    func,
    or_,
    select,
    tuple_,
)

from manyarms.store.bulk import (
    Bulk,
    Rows,
    Writes,
    deleting,
    finding,
    inserting,
    inserting_new,
    matches,
)
from manyarms.store.database import Session
from manyarms.store.records import (
    DecisionRecord,
    EventRecord,
    History,
    OutcomeRecord,
    RecentHistory,
)
from manyarms.store.tables import (
    decisions,
    events,
    experiments,
    links,
    observations,
    outcomes,
    runs,
)

_Kind = TypeVar("_Kind", bound=RecentHistory)

KEY = "number", "run"
_WIDTH = len(decisions.c)


class UserSearch(NamedTuple):
    """For a user's newest decision that has been seen."""

    user_id: str
    run: int
    number: int
    """The highest decision number that is wanted."""
    last_resort: int
    """If the user has no such decision, their first one up to this number will do."""
    arm: int | None = None
    """With an arm, any slot will do; without, only the top one."""
    earned: bool = False
    """Whether it must have earned something, in any slot."""
    metric: int = 0
    """The metric that `earned` is about."""


def _outcomes_of(log: FromClause, *conditions: Any) -> ColumnElement[bool]:
    later = outcomes.alias("later")
    return exists().where(matches(later, log, KEY), *(condition(later) for condition in conditions))


def is_seen(log: FromClause) -> ColumnElement[bool]:
    return or_(log.c.seen, _outcomes_of(log))


def _gains_of(user: FromClause) -> ColumnElement[int]:
    """How many of the user's decisions have earned a reward."""
    gains = outcomes.alias()
    latest = (
        select(gains.c.earlier_gains + 1)
        .where(matches(gains, user, ["user_id", "run"]), gains.c.metric == 0)
        .order_by(gains.c.earlier_gains.desc())
        .limit(1)
        .correlate(user)
    )
    return func.coalesce(latest.scalar_subquery(), 0)


def _histories(given: TableClause, chosen: Any, *more: Any) -> Select[Any]:
    joined = given.join(decisions, chosen).outerjoin(outcomes, matches(outcomes, decisions, KEY))
    place = select(links.c.place).where(matches(links, decisions, ["user_id"])).scalar_subquery()
    return select(decisions, outcomes, _gains_of(decisions), place, *more).select_from(joined)


def _of_users(given: TableClause) -> ClauseElement:
    sightings = outcomes.alias("sightings")
    latest = (
        select(sightings.c.ordinal)
        .where(matches(sightings, decisions, KEY), sightings.c.amount.is_(None))
        .order_by(sightings.c.ordinal.desc())
        .limit(1)
        .correlate(decisions)
    )
    is_recent = outcomes.c.ordinal >= func.coalesce(latest.scalar_subquery(), 0)
    theirs = given.join(decisions, matches(decisions, given, ["user_id", "run"]))
    joined = theirs.outerjoin(outcomes, and_(matches(outcomes, decisions, KEY), is_recent))
    return select(decisions, outcomes).select_from(joined)


def _searching(given: TableClause) -> ClauseElement:
    own, last = decisions.alias("own"), outcomes.alias("last")
    total = select(last.c.total).where(matches(last, own, KEY), last.c.metric == given.c.metric)
    total = total.order_by(last.c.ordinal.desc())
    in_place = or_(
        own.c.arm == given.c.arm, and_(given.c.arm.is_(None), or_(own.c.slot == 0, given.c.earned))
    )

    def first(order: Any, highest: Any) -> Any:
        return (
            select(own.c.number)
            .where(matches(own, given, ["user_id", "run"]), own.c.user_order <= highest)
            # Adding 0 keeps a planner from walking the whole log by its primary key.
            .where(own.c.number + 0 <= highest, in_place, is_seen(own))
            .where(or_(~given.c.earned, total.limit(1).correlate(own, given).scalar_subquery() > 0))
            .order_by(order)
            .limit(1)
            .correlate(given)
            .scalar_subquery()
        )

    newest = first(own.c.user_order.desc(), given.c.number)
    found = func.coalesce(newest, first(own.c.user_order, given.c.last_resort))
    chosen = and_(decisions.c.run == given.c.run, decisions.c.number == found)
    return _histories(given, chosen, given.c.search)


def _experiments_of_users(given: TableClause) -> ClauseElement:
    theirs = select(*decisions.c["user_id", "run"]).distinct()
    found = theirs.join_from(given, decisions, matches(decisions, given, ["user_id"])).subquery()
    is_current = and_(experiments.c.id == runs.c.experiment_id, experiments.c.run == runs.c.id)
    joined = found.join(runs, runs.c.id == found.c.run).join(experiments, is_current)
    columns = experiments.c["key", "settings", "status", "run"]
    return select(found.c.user_id, *columns).select_from(joined)


def _newest_first(given: TableClause, *columns: Any) -> Select[Any]:
    def value(name: str) -> Any:
        return select(given.c[name]).correlate(None).scalar_subquery()

    in_range = decisions.c.number >= value("number"), decisions.c.number < value("stop")
    newest = select(*columns).where(*in_range).order_by(decisions.c.number.desc())
    return newest.limit(SEARCHED_AT_ONCE)


def _waiting(given: TableClause) -> ClauseElement:
    some = _newest_first(given, *decisions.c["number", "run", "arm", "seen"]).subquery("some")
    its_own = tuple_(some.c.run, some.c.arm).in_(select(given.c.run, given.c.arm).correlate(None))
    is_rewarded = _outcomes_of(
        some, lambda later: later.c.total.is_not(None) & (later.c.metric == 0)
    )
    found = select(some.c.number).where(its_own, is_seen(some), ~is_rewarded)
    return found.limit(select(given.c.wanted).correlate(None).scalar_subquery())


def _lowest_searched(given: TableClause) -> ClauseElement:
    some = _newest_first(given, decisions.c.number).subquery("some")
    return select(func.count(), func.min(some.c.number))


def _deleting_anonymous(given: TableClause) -> ClauseElement:
    is_given = tuple_(*decisions.c[KEY]).in_(select(given))
    return decisions.delete().where(is_given, decisions.c.user_id.is_(None))


def _without_ordinal(given: TableClause) -> ClauseElement:
    taken = exists().where(matches(outcomes, given, [*KEY, "ordinal"]))
    return select(given.c.number).where(~taken)


SEARCHED_AT_ONCE = 2_000
"""How many decisions one search by arm reads, so that it cannot hold up the writer for long."""

ADD_OUTCOMES = inserting(outcomes)
ADD_EVENTS = inserting(events)
ADD_OBSERVATIONS = inserting(observations)
REQUIRE_NO_OUTCOME = Bulk(outcomes, [*KEY, "ordinal"], _without_ordinal, guarded=True)
DELETE_OUTCOMES = deleting(outcomes, *KEY)
DELETE_EVENTS = deleting(events, "run", "number")

# Declared before the inserts, so that a commit runs it before them.
_DELETE_ANONYMOUS = Bulk(decisions, KEY, _deleting_anonymous, guarded=True)
# Most decisions leave the last columns empty, and each column costs time in each row.
_ADD_PLAIN = inserting(decisions, DecisionRecord.__struct_fields__[:9])
_ADD_ANY = inserting(decisions)
_ADD_STICKY = inserting_new(decisions)
_BY_NUMBER = Bulk(decisions, KEY, lambda given: _histories(given, matches(decisions, given, KEY)))
_OF_USERS = Bulk(decisions, ["user_id", "run"], _of_users)
_ALL_OF_USERS = Bulk(
    decisions,
    ["user_id", "run"],
    lambda given: _histories(given, matches(decisions, given, ["user_id", "run"])),
)
_SEARCH = Bulk(
    decisions,
    [
        "user_id",
        "run",
        "number",
        Column("last_resort", BigInteger),
        "arm",
        Column("earned", Boolean),
        outcomes.c.metric,
        Column("search", Integer),
    ],
    _searching,
)
_EXPERIMENTS_OF_USERS = Bulk(decisions, ["user_id"], _experiments_of_users)
_RANGE = "number", Column("stop", BigInteger)
_WAITING = Bulk(decisions, [*_RANGE, "run", "arm", Column("wanted", Integer)], _waiting)
_LOWEST_SEARCHED = Bulk(decisions, _RANGE, _lowest_searched)
_EVENTS = finding(events)


def add_decisions(writes: Writes, records: Sequence[DecisionRecord], *, plain: bool) -> None:
    """`plain` ones have no features, context or eligibility. For sticky ones, see `add_sticky`."""
    writes.add(_ADD_PLAIN if plain else _ADD_ANY, records)


def add_sticky(writes: Writes, records: Iterable[DecisionRecord]) -> None:
    """A `Conflict` if a user has just been given that slot elsewhere."""
    writes.add(_ADD_STICKY, sorted(records, key=attrgetter("user_id", "run", "slot")))


def set_users(writes: Writes, records: Sequence[DecisionRecord]) -> None:
    """A `Conflict` if one has just been given a user, or its user that slot, elsewhere.

    The row is replaced, since an update that met a taken slot would put the user id in
    PostgreSQL's own log.
    """
    writes.add(_DELETE_ANONYMOUS, records)
    add_sticky(writes, records)


def by_number(session: Session, keys: Iterable[tuple[int, int]]) -> list[History]:
    """Each key is a number and a run."""
    return list(_grouped(History, session.look_up(_BY_NUMBER, keys)).values())


def of_users(session: Session, users: Iterable[tuple[str, int]]) -> list[RecentHistory]:
    """By slot. Older outcomes are left out, so that a regular costs no more than a newcomer."""
    found = _grouped(RecentHistory, session.look_up(_OF_USERS, users)).values()
    return sorted(found, key=attrgetter("decision.slot"))


def all_of_users(session: Session, users: Iterable[tuple[str, int]]) -> list[History]:
    return list(_grouped(History, session.look_up(_ALL_OF_USERS, users)).values())


def search(session: Session, searches: Sequence[UserSearch]) -> dict[UserSearch, History]:
    rows = session.look_up(_SEARCH, ((*one, index) for index, one in enumerate(searches)))
    found = _grouped(History, rows)
    return {searches[row[-1]]: found[row[0], row[1]] for row in rows}


def experiments_of_users(session: Session, users: Iterable[str]) -> Rows:
    """A user with the key, settings, status and run of each experiment of theirs."""
    return session.look_up(_EXPERIMENTS_OF_USERS, zip(users))


def waiting(
    session: Session, run: int, arm: int, numbers: range, wanted: int
) -> tuple[list[int], range]:
    """The newest of an arm's decisions that are seen and have no reward, and what is unsearched."""
    bounds = numbers.start, numbers.stop
    found = [number for (number,) in session.look_up(_WAITING, [(*bounds, run, arm, wanted)])]
    if len(found) == wanted:
        return found, range(numbers.start, min(found))
    [(count, lowest)] = session.look_up(_LOWEST_SEARCHED, [bounds])
    # Several runs may have a decision with the lowest number.
    stop = lowest + (lowest not in found and lowest + 1 < numbers.stop) if count else 0
    return found, range(numbers.start, stop if count == SEARCHED_AT_ONCE else 0)


def events_by_digest(session: Session, digests: Iterable[bytes]) -> list[EventRecord]:
    return session.records(EventRecord, _EVENTS, zip(digests))


def _grouped(kind: type[_Kind], rows: Rows) -> dict[tuple[int, int], _Kind]:
    """Each row has a decision, one outcome or nulls, and for a `History` its gains and place."""
    found: dict[tuple[int, int], _Kind] = {}
    later: dict[tuple[int, int, int], Sequence[Any]] = {}
    end = _WIDTH + len(outcomes.c)
    for row in rows:
        if (key := (row[0], row[1])) not in found:
            found[key] = kind(DecisionRecord(*row[:_WIDTH]), [], *row[end : end + 2])
        if row[_WIDTH] is not None:
            later[row[0], row[1], row[_WIDTH + 2]] = row[_WIDTH:end]
    for place in sorted(later):
        found[place[:2]].outcomes.append(OutcomeRecord(*later[place]))
    return found
