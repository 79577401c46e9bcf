"""Takes a user out of every experiment. Their plays and rewards stay, as nobody's."""

from functools import partial

from manyarms.contextual.features import without_audience
from manyarms.engine import Engine
from manyarms.engine.transaction import Transaction
from manyarms.store import erasing
from manyarms.store.sweeping import STEP


async def erase(engine: Engine, user_id: str) -> None:
    """In steps, between which the writer serves whatever else is waiting."""
    finished: int | None = 0
    while finished is not None:
        finished = await engine.run(partial(_step, user_id=user_id, finished=finished))


def _step(transaction: Transaction, user_id: str, finished: int) -> int | None:
    """Runs are finished in order. Returns the last that is, or None once all are."""
    session = transaction.session
    run = erasing.lock_next_run(session, user_id, after=finished)
    if run is None:
        session.leave_no_copies()
        return None
    decisions = erasing.some_decisions(session, user_id, run)
    for decision in decisions:
        decision.user_id = None
        decision.note = without_audience(decision.note) if decision.note else None
    erasing.save_blanked(session, decisions)
    return run if len(decisions) < STEP else finished
