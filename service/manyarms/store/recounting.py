"""The counters as they are stored, and as the log says that they should be."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, func, literal, select

from manyarms.store.records import ArmRecord, ExperimentRecord
from manyarms.store.stretches import END, first_stretch, is_play, sums_of, within
from manyarms.store.tables import arms, decisions, experiments, observations, pruned

SUMS = ("n", "total", "squares", "successes")
_STRETCH = 50_000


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


def recount(connection: Connection, run: int, *, rewarded_only: bool) -> Iterator[Sequence[Any]]:
    """Rows of an arm and a part of its `SUMS`."""
    for table, sums in (
        (pruned, [func.sum(pruned.c[name]) for name in SUMS]),
        (observations, sums_of(observations.c.reward, observations.c.plays)),
    ):
        statement = select(table.c.arm, *sums).where(table.c.run == run).group_by(table.c.arm)
        yield from connection.execute(statement)
    plays = (
        select(decisions.c.arm, *sums_of(decisions.c.total, literal(1)))
        .where(is_play(rewarded_only=rewarded_only))
        .group_by(decisions.c.arm)
    )
    stretch = range(0)
    while stretch := first_stretch(connection, run, range(stretch.stop, END), _STRETCH):
        yield from connection.execute(plays.where(within(decisions, run, stretch)))
