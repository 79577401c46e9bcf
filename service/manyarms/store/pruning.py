"""Folds old decisions into sums by day, and deletes them."""

from itertools import starmap
from typing import NamedTuple

from sqlalchemy import Connection, func, literal, select

from manyarms.store.bulk import adding
from manyarms.store.database import Session
from manyarms.store.decisions import DELETE_EVENTS
from manyarms.store.history import DAY
from manyarms.store.records import MICROSECONDS
from manyarms.store.stretches import first_stretch, is_play, sums_of, within
from manyarms.store.sweeping import STEP
from manyarms.store.tables import decisions, experiments, pruned, runs

_DAY = DAY * MICROSECONDS
_ADD_TO_PRUNED = adding(pruned)


class PrunedRecord(NamedTuple):
    run: int
    number: int
    arm: int
    earned: bool
    n: int
    total: float
    squares: float
    successes: int


def experiment_after(session: Session, experiment_id: int) -> int | None:
    later = select(func.min(experiments.c.id)).where(experiments.c.id > experiment_id)
    return session.execute(later).scalar()


def pruned_to(source: Session | Connection, run: int) -> int:
    """From this number on, the log is whole."""
    return source.execute(select(runs.c.pruned_to).where(runs.c.id == run)).scalar() or 0


def pruned_in(connection: Connection, run: int, numbers: range) -> list[PrunedRecord]:
    statement = select(pruned).where(within(pruned, run, numbers)).order_by(*pruned.primary_key)
    return list(starmap(PrunedRecord, connection.execute(statement)))


def prune(
    session: Session, run: int, before: float, *, keep_users: bool, rewarded_only: bool
) -> bool:
    """Takes one step, under the experiment's lock, and tells whether there was anything to do."""
    old = range(pruned_to(session, run), int(before * MICROSECONDS))
    stretch = first_stretch(session, run, old, STEP)
    if not stretch:
        return False
    doomed = within(decisions, run, stretch)
    if keep_users:
        doomed &= decisions.c.user_id.is_(None)
    day = (decisions.c.number // _DAY * _DAY).label("day")
    earned = (func.coalesce(decisions.c.total, 0) > 0).label("earned")
    sums = (
        select(day, decisions.c.arm, earned, *sums_of(decisions.c.total, literal(1)))
        .where(doomed, is_play(rewarded_only=rewarded_only))
        .group_by("day", "arm", "earned")
    )
    session.write(
        _ADD_TO_PRUNED, [PrunedRecord._make((run, *row)) for row in session.execute(sums)]
    )
    deleting = decisions.delete().where(doomed).returning(decisions.c.run, decisions.c.number)
    session.write(DELETE_EVENTS, session.execute(deleting))
    session.execute(runs.update().where(runs.c.id == run).values(pruned_to=stretch.stop))
    return True
