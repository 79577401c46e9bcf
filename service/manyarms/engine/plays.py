"""When a decision becomes a play."""

from manyarms.engine.experiment import Experiment
from manyarms.store.records import MICROSECONDS, DecisionRecord


def start_counting(experiment: Experiment, decision: DecisionRecord) -> None:
    """For a decision that has been seen. From now on it waits for its reward."""
    arm = experiment.arms[decision.arm].record
    decision.seen = True
    decision.previous, arm.newest = arm.newest, decision.number
    if experiment.settings.reward.missing == "zero":
        experiment.book_play(decision.number // MICROSECONDS, decision.arm)


def count_deferred(experiment: Experiment, decision: DecisionRecord) -> None:
    start_counting(experiment, decision)
    experiment.referee.sight(decision)
    experiment.changes.counted_arms.add(experiment.arms[decision.arm].record)
    experiment.changes.feedback = True


def set_total(experiment: Experiment, decision: DecisionRecord, total: float) -> None:
    second, old_total = decision.number // MICROSECONDS, decision.total or 0.0
    if not decision.seen:
        count_deferred(experiment, decision)
    if decision.total is None and experiment.settings.reward.missing == "ignore":
        experiment.book_play(second, decision.arm)
    decision.total = total
    experiment.book_reward(second, decision.arm, old_total, total)
    experiment.referee.credit(decision, old_total, total)
    experiment.changes.feedback = True
