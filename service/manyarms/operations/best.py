"""The arm that looks best for all visitors now: for the results, and for a finish at `ends_at`."""

from manyarms.arrays import Flags
from manyarms.models.stats.propensities import CONTROL
from manyarms.models.strategies.base import LearningStrategy
from manyarms.models.strategies.best import Best, find_best
from manyarms.models.strategies.summary import Summary
from manyarms.operations.look import Look
from manyarms.runtime.live import LiveExperiment


def best_arm(experiment: LiveExperiment, look: Look) -> Best | None:
    """None if every arm is paused, ended, booked or breached."""
    candidates = look.comparison.contending & ~experiment.booked
    return _best_of(experiment, look, candidates) if candidates.any() else None


def arm_to_finish_on(experiment: LiveExperiment, look: Look) -> int:
    """For an experiment that ends without a winner."""
    schedule = experiment.schedule(look.now)
    candidates = schedule.unarchived
    # If every arm is booked or paused, the best of them is still the one to name.
    for wanted in ~look.breached, ~experiment.booked, schedule.contending:
        if (candidates & wanted).any():
            candidates = candidates & wanted
    if experiment.settings.strategy.keeps_control and not look.obstacle:
        is_behind = look.comparison.without(~candidates).trailing[CONTROL] or any(
            candidates[winner] for winner, loser in look.comparison.wins if loser == CONTROL
        )
        if candidates[CONTROL] and not is_behind:
            return CONTROL
    return _best_of(experiment, look, candidates).arm


def _best_of(experiment: LiveExperiment, look: Look, candidates: Flags) -> Best:
    """A strategy that learns has its own view of the rewards. The others take the verdict's."""
    learns = isinstance(experiment.settings.strategy, LearningStrategy)
    if learns or look.obstacle or not look.comparison.compared:
        experiment.learner.expire()
        estimates = experiment.allocation(look.now).estimates
        summary, effects = estimates.for_everyone(), estimates.effects
    else:
        sums, effects = look.comparison.arm_sums(), 0.0
        summary = Summary.of(sums, binary=look.basis.binary, value=look.comparison.values)
    lower_is_better = experiment.settings.lower_is_better
    return find_best(summary, candidates, effects, lower_is_better=lower_is_better)
