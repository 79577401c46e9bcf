"""The counters and periods as they are stored, and as the log says that they should be."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from types import SimpleNamespace
from typing import Any

from sqlalchemy import Column, Connection, Table, func, literal, select

from manyarms.store.bulk import adding
from manyarms.store.database import Session
from manyarms.store.history import DAY, MINUTE, SPANS
from manyarms.store.pruning import pruned_in
from manyarms.store.records import MICROSECONDS, ArmRecord, ExperimentRecord, Tally
from manyarms.store.stretches import first_stretch, is_play, sums_of, within
from manyarms.store.tables import arms, decisions, experiments, observations, periods, pruned

SUMS = ("n", "total", "squares", "successes")
_STRETCH = 50_000
_ADD_TO_PERIODS = adding(periods)


def extent(connection: Connection) -> tuple[Sequence[int], int]:
    """The ids of all experiments, and the number of plays that their counters claim."""
    ids = connection.scalars(select(experiments.c.id).order_by(experiments.c.key)).all()
    return ids, int(connection.scalar(select(func.sum(arms.c.n))) or 0)


def experiment(connection: Connection, experiment_id: int) -> ExperimentRecord | None:
    row = connection.execute(select(experiments).where(experiments.c.id == experiment_id)).first()
    return ExperimentRecord(*row) if row else None


def arms_of(connection: Connection, experiment_id: int) -> list[ArmRecord]:
    statement = select(arms).where(arms.c.experiment_id == experiment_id).order_by(arms.c.position)
    return [ArmRecord(*row) for row in connection.execute(statement)]


def days(connection: Connection, run: int) -> set[int]:
    """The start of each day on which the log or the periods hold anything."""
    found: set[int] = set()
    for log in (decisions, observations, pruned):
        found.update(_days_in(connection, log.c.number, MICROSECONDS, log.c.run == run))
    for span in SPANS:
        of_span = (periods.c.run == run) & (periods.c.span == span)
        found.update(_days_in(connection, periods.c.start, 1, of_span))
    return found


def logged_on(
    connection: Connection, run: int, day: int, *, rewarded_only: bool
) -> Iterator[Tally]:
    """The day's decisions and observations, by the minute. A minute may come in parts."""
    numbers = _numbers_of(day)
    observed = _by_minute(observations, observations.c.reward, observations.c.plays)
    statements = [(observed.where(within(observations, run, numbers)), True)]
    played = _by_minute(decisions, decisions.c.total, literal(1))
    played = played.where(is_play(rewarded_only=rewarded_only))
    while stretch := first_stretch(connection, run, numbers, _STRETCH):
        statements.append((played.where(within(decisions, run, stretch)), False))
        numbers = range(stretch.stop, numbers.stop)
    for statement, is_observed in statements:
        for time, arm, n, total, squares, successes in connection.execute(statement).all():
            yield Tally(time, arm, is_observed, int(n), total, squares, int(successes))


def pruned_on(connection: Connection, run: int, day: int) -> list[Tally]:
    return [
        Tally(day, sums.arm, False, sums.n, sums.total, sums.squares, sums.successes)
        for sums in pruned_in(connection, run, _numbers_of(day))
    ]


def periods_on(connection: Connection, run: int, day: int, span: int) -> list[Tally]:
    statement = select(*periods.c[("start", "arm", "observed", *SUMS)]).where(
        periods.c.run == run, periods.c.span == span, periods.c.start.between(day, day + DAY - 1)
    )
    return list(starmap(Tally, connection.execute(statement)))


def add_to_periods(session: Session, run: int, changes: Iterable[tuple[int, Tally]]) -> None:
    """Each change comes with the span of its period."""
    rows = (
        SimpleNamespace(run=run, span=span, start=tally.time, **tally._asdict())
        for span, tally in changes
    )
    session.write(_ADD_TO_PERIODS, rows)


def _days_in(
    connection: Connection, time: Column[Any], per_second: int, rows: Any
) -> Iterator[int]:
    earliest, start = select(time).where(rows).order_by(time).limit(1), 0
    while (found := connection.scalar(earliest.where(time >= start * per_second))) is not None:
        day = found // per_second // DAY * DAY
        yield day
        start = day + DAY


def _numbers_of(day: int) -> range:
    return range(day * MICROSECONDS, (day + DAY) * MICROSECONDS)


def _by_minute(log: Table, reward: Any, plays: Any) -> Any:
    minute = (log.c.number // (MINUTE * MICROSECONDS) * MINUTE).label("minute")
    return select(minute, log.c.arm, *sums_of(reward, plays)).group_by("minute", "arm")
