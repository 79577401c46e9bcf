"""Reading the log a range at a time, so that no statement or snapshot lasts long."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from manyarms.store import log
from manyarms.store.bulk import Bulk, Writes, matches, updating
from manyarms.store.database import Snapshot
from manyarms.store.records import DecisionRecord, History, ObservationsRecord, OutcomeRecord
from manyarms.store.tables import decisions, observations, outcomes

ROWS_AT_ONCE = 10_000
"""Bounds how long a snapshot lasts, and the memory that its rows take."""

_BLANK_DECISIONS = updating(
    decisions, "user_id", "sent_as", "user_order", "features", "context", "exclusions"
)
_BLANK_OUTCOMES = updating(outcomes, "user_id", "event_id", "refunds")


def _deleting_as_read(given: sa.TableClause) -> sa.ClauseElement:
    """Skips a decision that has got a user since, which `require_unchanged` cannot notice."""
    stored = decisions.alias("stored")
    same_user = stored.c.user_id.is_not_distinct_from(given.c.user_id)
    as_read = sa.select(*stored.c[log.KEY]).where(matches(stored, given, log.KEY), same_user)
    return decisions.delete().where(sa.tuple_(*decisions.c[log.KEY]).in_(as_read))


_DELETE_DECISIONS = Bulk(decisions, [*log.KEY, "user_id"], _deleting_as_read, guarded=True)


def _within(table: sa.Table, runs: Collection[int], numbers: range) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.number.between(numbers.start, numbers.stop - 1), table.c.run.in_(runs))


def _rewards_of(run: int) -> sa.ColumnElement[bool]:
    is_reward = outcomes.c.amount.is_not(None), outcomes.c.arrived_at.is_not(None)
    return sa.and_(outcomes.c.run == run, *is_reward)


def first_range(snapshot: Snapshot, numbers: range, size: int = 0) -> range:
    """The start of `numbers`, as far as it holds about `size` decisions of any run."""
    ahead = sa.select(decisions.c.number).where(decisions.c.number >= numbers.start)
    ahead = ahead.order_by(decisions.c.number).offset(size or ROWS_AT_ONCE).limit(1)
    last = snapshot.execute(ahead).scalar()
    return numbers if last is None else range(numbers.start, min(last + 1, numbers.stop))


def decisions_in(
    snapshot: Snapshot, runs: Collection[int], numbers: range, limit: int | None = None
) -> tuple[list[History], range]:
    """In order, and the numbers that they cover: all, unless the limit was reached."""
    chosen = sa.select(decisions).where(_within(decisions, runs, numbers))
    rows = snapshot.execute(chosen.order_by(*decisions.primary_key).limit(limit)).all()
    if len(rows) == limit:
        # Read again without a limit, so as to get every decision that has the last number.
        return decisions_in(snapshot, runs, range(numbers.start, rows[-1].number + 1))
    found = {(row[0], row[1]): History(DecisionRecord(*row), []) for row in rows}
    if found:
        later = sa.select(outcomes).where(_within(outcomes, runs, numbers))
        for row in snapshot.execute(later.order_by(*outcomes.primary_key)).all():
            if history := found.get((row[0], row[1])):
                history.outcomes.append(OutcomeRecord(*row))
    return list(found.values()), numbers


def observations_in(
    snapshot: Snapshot, runs: Collection[int], numbers: range, limit: int | None = None
) -> list[ObservationsRecord]:
    chosen = sa.select(observations).where(_within(observations, runs, numbers))
    return snapshot.select(
        ObservationsRecord, chosen.order_by(*observations.primary_key).limit(limit)
    )


def rewards_after(
    snapshot: Snapshot, run: int, after: tuple[float, int, int], end: float, limit: int
) -> list[tuple[DecisionRecord, OutcomeRecord]]:
    """In the order of their arrival, number and ordinal, which is what `after` holds."""
    order = outcomes.c["arrived_at", "number", "ordinal"]
    chosen = sa.select(outcomes).where(_rewards_of(run), sa.tuple_(*order) > after)
    some = chosen.where(outcomes.c.arrived_at < end).order_by(*order).limit(limit).subquery()
    joined = sa.select(decisions, some).join_from(
        some, decisions, matches(decisions, some, log.KEY)
    )
    rows = snapshot.execute(joined.order_by(*some.c["arrived_at", "number", "ordinal"])).all()
    width = len(decisions.c)
    return [(DecisionRecord(*row[:width]), OutcomeRecord(*row[width:])) for row in rows]


def latest_arrival(snapshot: Snapshot, run: int) -> float:
    latest = sa.select(sa.func.max(outcomes.c.arrived_at)).where(_rewards_of(run))
    return snapshot.execute(latest).scalar() or 0.0


def latest_on_top(snapshot: Snapshot, run: int, numbers: range, limit: int) -> Sequence[int]:
    """The arms of the run's latest top slots, among the last 100,000 decisions of any run."""
    latest = sa.select(*decisions.c["run", "arm", "slot"]).where(decisions.c.number < numbers.stop)
    some = latest.order_by(decisions.c.number.desc()).limit(10 * ROWS_AT_ONCE).subquery()
    on_top = sa.select(some.c.arm).where(some.c.run == run, some.c.slot == 0).limit(limit)
    return snapshot.execute(on_top).scalars().all()


def plays_of_first_user(snapshot: Snapshot, run: int, start: int) -> int:
    """0 if the run's first decision from the number `start` on has no user, or is far from it."""
    later = sa.select(*decisions.c["number", "run", "user_id"]).where(decisions.c.number >= start)
    some = later.order_by(decisions.c.number).limit(ROWS_AT_ONCE).subquery()
    # Asked on its own, which SQLite answers several times faster than as a subquery.
    user = snapshot.execute(sa.select(some.c.user_id).where(some.c.run == run).limit(1)).scalar()
    if user is None:
        return 0
    theirs = decisions.c.user_id == user, decisions.c.run == run, log.is_seen(decisions)
    return int(snapshot.execute(sa.select(sa.func.count()).where(*theirs)).scalar_one())


def with_largest_totals(snapshot: Snapshot, run: int, numbers: range, limit: int) -> list[History]:
    """The decisions whose totals have been furthest from 0. They may since have been refunded."""
    keys = sa.select(outcomes.c.number).where(_within(outcomes, [run], numbers))
    keys = keys.where(outcomes.c.total.is_not(None), outcomes.c.metric == 0)
    keys = keys.order_by(sa.func.abs(outcomes.c.total).desc())
    found = set(snapshot.execute(keys.limit(limit)).scalars())
    return log.by_number(snapshot, [(number, run) for number in found])


def highest_number(snapshot: Snapshot, below: int) -> int:
    highest = sa.select(sa.func.max(decisions.c.number)).where(decisions.c.number < below)
    return snapshot.execute(highest).scalar() or 0


def decision_count(snapshot: Snapshot) -> int:
    return int(snapshot.execute(sa.select(sa.func.count()).select_from(decisions)).scalar_one())


def of_user(snapshot: Snapshot, user_id: str, limit: int) -> list[History]:
    """Some of the user's decisions in one run, discarded or not."""
    theirs = sa.select(*decisions.primary_key).where(decisions.c.user_id == user_id)
    keys = snapshot.execute(theirs.order_by(decisions.c.run).limit(limit)).all()
    return log.by_number(snapshot, [(number, run) for number, run in keys if run == keys[0].run])


def outcomes_naming(snapshot: Snapshot, user_id: str) -> list[tuple[int, int]]:
    """The number and run of one decision, if there is any, that has an outcome with this user."""
    naming = sa.select(*outcomes.c[log.KEY]).where(outcomes.c.user_id == user_id).limit(1)
    return [(number, run) for number, run in snapshot.execute(naming)]


def save_blanked(writes: Writes, blanked: Sequence[History]) -> None:
    """Also deletes their event ids."""
    records = [history.decision for history in blanked]
    writes.add(_BLANK_DECISIONS, records)
    writes.add(_BLANK_OUTCOMES, (outcome for history in blanked for outcome in history.outcomes))
    writes.add(log.DELETE_EVENTS, records)
    require_unchanged(writes, blanked)


def delete(writes: Writes, doomed: Sequence[History]) -> None:
    """With their outcomes and event ids."""
    for bulk in (_DELETE_DECISIONS, log.DELETE_OUTCOMES, log.DELETE_EVENTS):
        writes.add(bulk, (history.decision for history in doomed))
    require_unchanged(writes, doomed)


def require_unchanged(writes: Writes, read: Sequence[History]) -> None:
    """A `Conflict` if any has had another outcome since it was read."""
    rows = ((old.decision.number, old.decision.run, len(old.outcomes)) for old in read)
    writes.add_rows(log.REQUIRE_NO_OUTCOME, rows)
