"""The queries behind reports. They run on a snapshot, beside the writer."""

from collections.abc import Collection, Sequence
from itertools import starmap
from typing import Any

from sqlalchemy import Connection, Row, Table, case, func, select

from manyarms.store import history
from manyarms.store.database import Rows
from manyarms.store.records import MICROSECONDS, DecisionRecord, ObservationRecord, Tally
from manyarms.store.stretches import is_play, within
from manyarms.store.tables import arms, decisions, experiments, observations, periods, runs

OTHER_ARMS = -1


def is_live(connection: Connection, run: int) -> bool:
    return connection.execute(select(runs.c.discarded).where(runs.c.id == run)).scalar() is False


def busiest_arms(connection: Connection, limit: int) -> tuple[Rows, int]:
    """Of running experiments: experiment, arm, n and total; and how many such arms there are."""
    running = select(experiments.c.key, *arms.c["key", "n", "total"]).where(
        experiments.c.id == arms.c.experiment_id, experiments.c.status == "running"
    )
    count = connection.execute(running.with_only_columns(func.count())).scalar_one()
    ranked = running.order_by(arms.c.n.desc(), *arms.primary_key)
    return connection.execute(ranked.limit(limit)).all(), count


def extent(connection: Connection, run: int) -> tuple[int, int] | None:
    """From the start of the first minute with a play to the end of the last."""
    minutes = select(periods.c.start).where(
        periods.c.run == run, periods.c.span == history.MINUTE, ~periods.c.observed
    )
    times = [
        tally.time for tally in history.unfolded_tallies(connection, run) if not tally.observed
    ]
    for order in (periods.c.start, periods.c.start.desc()):
        times += connection.execute(minutes.order_by(order).limit(1)).scalars()
    if not times:
        return None
    first, last = (time - time % history.MINUTE for time in (min(times), max(times)))
    return first, last + history.MINUTE


def sums_by_period(
    connection: Connection, run: int, start: int, end: int, step: int, only: Collection[int] | None
) -> list[Tally]:
    """The plays of decisions, in steps of whole minutes. Arms not listed come as `OTHER_ARMS`."""
    span = max(span for span in history.SPANS if step % span == 0)
    rows = _grouped(
        connection,
        periods,
        periods.c.start - periods.c.start % step,
        only,
        periods.c.n,
        periods.c.run == run,
        periods.c.span == span,
        periods.c.start.between(start, end - 1),
        ~periods.c.observed,
    )
    fresh = [
        tally if only is None or tally.arm in only else tally._replace(arm=OTHER_ARMS)
        for tally in history.unfolded_tallies(connection, run)
        if start <= tally.time < end and not tally.observed
    ]
    return history.coarsen(rows + fresh, step)


def plays_since(connection: Connection, run: int, time: float) -> int:
    """Counted from the next full hour."""
    start = (int(time) // history.HOUR + 1) * history.HOUR
    return sum(each.n for each in sums_by_period(connection, run, start, 2**40, history.HOUR, ()))


def has_decisions(connection: Connection, run: int, count: int) -> bool:
    statement = select(decisions.c.number).where(decisions.c.run == run).offset(count - 1).limit(1)
    return connection.execute(statement).first() is not None


def sums_from_log(
    connection: Connection,
    run: int,
    start: int,
    end: int,
    step: int,
    only: Collection[int] | None,
    *,
    rewarded_only: bool,
) -> list[Tally]:
    """Like `sums_by_period`, for steps that the periods are too coarse for."""
    return _grouped(
        connection,
        decisions,
        decisions.c.number // (step * MICROSECONDS) * step,
        only,
        1,
        within(decisions, run, range(start * MICROSECONDS, end * MICROSECONDS)),
        is_play(rewarded_only=rewarded_only),
    )


def _grouped(
    connection: Connection,
    table: Table,
    time: Any,
    only: Collection[int] | None,
    plays: Any,
    *conditions: Any,
) -> list[Tally]:
    arm = (
        table.c.arm
        if only is None
        else case((table.c.arm.in_(only), table.c.arm), else_=OTHER_ARMS)
    )
    statement = (
        select(time.label("period"), arm.label("owner"), func.sum(plays), func.sum(table.c.total))
        .where(*conditions)
        .group_by("period", "owner")
    )
    return [
        Tally(period, owner, False, int(n), total or 0.0, 0.0, 0)
        for period, owner, n, total in connection.execute(statement)
    ]


def decisions_in(
    connection: Connection, run: int, numbers: range, limit: int
) -> list[DecisionRecord]:
    return list(starmap(DecisionRecord, _first(connection, decisions, run, numbers, limit)))


def observations_in(
    connection: Connection, run: int, numbers: range, limit: int
) -> list[ObservationRecord]:
    rows = _first(connection, observations, run, numbers, limit)
    return list(starmap(ObservationRecord, rows))


def _first(
    connection: Connection, log: Table, run: int, numbers: range, limit: int
) -> Sequence[Row[Any]]:
    statement = select(log).where(within(log, run, numbers)).order_by(log.c.number).limit(limit)
    return connection.execute(statement).all()
