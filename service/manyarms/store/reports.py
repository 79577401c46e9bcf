"""The queries behind exports, warnings and metrics. They run on a snapshot, beside the writer."""

from sqlalchemy import Connection, Table, func, select

from manyarms.store.database import Rows
from manyarms.store.records import MICROSECONDS
from manyarms.store.stretches import END, within
from manyarms.store.tables import arms, decisions, experiments, observations, runs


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


def has_decisions(connection: Connection, run: int, count: int, since: float) -> bool:
    recent = within(decisions, run, range(int(since * MICROSECONDS), END))
    statement = select(decisions.c.number).where(recent).offset(count - 1).limit(1)
    return connection.execute(statement).first() is not None


def latest_on_top(connection: Connection, run: int, limit: int) -> list[int]:
    """The arms of the latest decisions, leaving out the lower slots of rankings."""
    statement = select(decisions.c.arm, decisions.c.slot).where(decisions.c.run == run)
    latest = connection.execute(statement.order_by(decisions.c.number.desc()).limit(limit))
    return [arm for arm, slot in latest.all() if slot == 0]


def decisions_in(connection: Connection, run: int, numbers: range, limit: int) -> Rows:
    names = "number", "arm", "user_id", "probability", "total", "slot", "seen"
    return _first(connection, decisions, names, run, numbers, limit)


def observations_in(connection: Connection, run: int, numbers: range, limit: int) -> Rows:
    names = "number", "arm", "reward", "plays"
    return _first(connection, observations, names, run, numbers, limit)


def _first(
    connection: Connection, log: Table, names: tuple[str, ...], run: int, numbers: range, limit: int
) -> Rows:
    statement = select(*log.c[names]).where(within(log, run, numbers))
    return connection.execute(statement.order_by(log.c.number).limit(limit)).all()
