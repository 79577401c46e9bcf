"""When a decision becomes a play, and what a reward does to it."""

from manyarms.engine.experiment import Experiment
from manyarms.store.records import DecisionRecord


def start_counting(experiment: Experiment, decision: DecisionRecord) -> None:
    """For a decision that has been seen. From now on it waits for its reward."""
    arm = experiment.arms[decision.arm].record
    decision.seen = True
    decision.previous, arm.newest = arm.newest, decision.number
    if experiment.settings.reward.missing == "zero":
        experiment.book_play(decision)


def count_deferred(experiment: Experiment, decision: DecisionRecord) -> None:
    start_counting(experiment, decision)
    if experiment.settings.reward.missing == "zero":
        experiment.referee.sight(decision)
    experiment.changes.counted_arms.add(experiment.arms[decision.arm].record)
    experiment.changes.feedback_changed = True


def set_total(experiment: Experiment, decision: DecisionRecord, total: float, by_arm: bool) -> None:
    old_total = decision.total or 0.0
    if not decision.seen:
        count_deferred(experiment, decision)
    is_new_play = decision.total is None and experiment.settings.reward.missing == "ignore"
    decision.total = total
    experiment.book_reward(decision, int(is_new_play), old_total, total, by_arm)
    experiment.referee.credit(decision, old_total, total)
    experiment.changes.feedback_changed = True
