"""Finds a user's decisions, and takes the user out of them."""

from collections.abc import Sequence
from itertools import starmap

from sqlalchemy import select

from manyarms.store.bulk import updating
from manyarms.store.database import Session
from manyarms.store.decisions import DELETE_EVENTS
from manyarms.store.records import DecisionRecord
from manyarms.store.sweeping import STEP
from manyarms.store.tables import decisions, experiments, runs

_BLANK = updating(decisions, "user_id", "note")


def lock_next_run(session: Session, user_id: str, after: int) -> int | None:
    """Finds the next run that knows the user, discarded or not, and keeps other writers off it."""
    run = next((each.run for each in _from_run_on(session, user_id, after + 1, 1)), None)
    if run is not None:
        session.execute(select(experiments.c.id).where(experiments.c.run == run).with_for_update())
        session.execute(select(runs.c.id).where(runs.c.id == run).with_for_update())
    return run


def some_decisions(session: Session, user_id: str, run: int) -> list[DecisionRecord]:
    """At most `STEP`."""
    return [each for each in _from_run_on(session, user_id, run, STEP) if each.run == run]


def save_blanked(session: Session, records: Sequence[DecisionRecord]) -> None:
    session.write(_BLANK, records)
    session.write(DELETE_EVENTS, records)


def _from_run_on(session: Session, user_id: str, run: int, limit: int) -> list[DecisionRecord]:
    # With a range in place of `=`, the index by user is the only one that gives this order.
    statement = (
        select(decisions)
        .where(
            decisions.c.user_id >= user_id, decisions.c.user_id <= user_id, decisions.c.run >= run
        )
        .order_by(decisions.c.user_id, decisions.c.run)
    )
    return list(starmap(DecisionRecord, session.execute(statement.limit(limit))))
