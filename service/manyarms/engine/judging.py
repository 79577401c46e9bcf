"""The verdict as it stands, and experiments that finish by themselves."""

from typing import NamedTuple

import numpy as np

from manyarms.engine.experiment import Experiment
from manyarms.stats import Verdict
from manyarms.store import Session
from manyarms.strategies.arrays import Flags


class Standing(NamedTuple):
    verdict: Verdict
    beaten: Flags
    spared: Flags
    """Arms that stand against the overall leader only because they win for some audience."""


def standing(experiment: Experiment, session: Session, now: float) -> Standing:
    schedule, referee = experiment.schedule(now), experiment.referee
    if referee.contest.wait_until(now):
        referee.judge(schedule)
        experiment.changes.feedback_changed = True
    verdict, beaten = referee.verdict(schedule), referee.beaten(schedule)
    spared = np.zeros_like(beaten)
    if experiment.settings.context and (verdict.arm is not None or beaten.any()):
        spared = experiment.allocation(session, now).favoured.copy()
        beaten = beaten & ~spared
        if verdict.arm is None:
            spared[:] = False
        else:
            spared[verdict.arm] = False
    return Standing(Verdict("collecting") if spared.any() else verdict, beaten, spared)


def finish_at_end(experiment: Experiment, session: Session, now: float) -> None:
    due_at = experiment.record.due_at
    if due_at is None or now < due_at:
        return
    verdict = experiment.referee.verdict(experiment.schedule(now))
    best = verdict.arm if verdict.state == "winner" else None
    if best is None:
        experiment.learner.expire()
        allocation = experiment.allocation(session, now)
        best = allocation.leader()
    _finish(experiment, now, "ends_at", best)


def finish_on_verdict(experiment: Experiment, session: Session, now: float) -> None:
    goal = experiment.settings.finish_when
    if goal and experiment.record.status == "running":
        verdict = standing(experiment, session, now).verdict
        if verdict.arm is not None and verdict.state in ("winner", goal):
            _finish(experiment, now, "finish_when", verdict.arm)


def _finish(experiment: Experiment, now: float, cause: str, winner: int) -> None:
    record = experiment.record
    record.status, record.winner, record.due_at = "finished", winner, None
    details = {"status": "finished", "winner": experiment.arms[winner].key}
    experiment.edit(now, cause, "change", details)
