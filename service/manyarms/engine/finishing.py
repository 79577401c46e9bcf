"""Experiments that finish by themselves: at `ends_at`, or on their verdict."""

from manyarms.engine.experiment import Experiment
from manyarms.store import Session


def finish_if_due(
    experiment: Experiment, session: Session, now: float, *, judged: bool = False
) -> None:
    """`judged` says that the verdict may have moved."""
    record, goal = experiment.record, experiment.settings.finish_when
    if record.due_at is not None and now >= record.due_at:
        _finish(experiment, now, "ends_at", _best_arm(experiment, session, now))
    elif judged and goal and record.status == "running":
        verdict = experiment.referee.verdict(experiment.schedule(now))
        if verdict.arm is not None and verdict.state in ("winner", goal):
            _finish(experiment, now, "finish_when", verdict.arm)


def _best_arm(experiment: Experiment, session: Session, now: float) -> int:
    verdict = experiment.referee.verdict(experiment.schedule(now))
    if verdict.state == "winner" and verdict.arm is not None:
        return verdict.arm
    experiment.learner.expire()
    return experiment.allocation(session, now).leader or 0


def _finish(experiment: Experiment, now: float, cause: str, winner: int) -> None:
    record = experiment.record
    record.status, record.winner, record.due_at = "finished", winner, None
    details = {"status": "finished", "winner": experiment.arms[winner].key}
    experiment.edit(now, cause, "change", details)
