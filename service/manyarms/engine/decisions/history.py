"""A decision with its outcomes, and what they amount to."""

from collections.abc import Iterable, Sequence

from manyarms.engine.aggregates.tallies import Rewards, Tally
from manyarms.engine.experiments.exclusion import Exclusion, matching
from manyarms.store.log import Logged
from manyarms.store.records import MICROSECONDS, OutcomeRecord


def is_seen(logged: Logged) -> bool:
    return bool(logged.decision.seen or logged.outcomes)


def outcomes_of(logged: Logged, metric: int = 0) -> list[OutcomeRecord]:
    return [each for each in logged.outcomes if each.metric == metric]


def total_of(logged: Logged, metric: int = 0) -> float | None:
    """None until it has a reward."""
    for outcome in reversed(logged.outcomes):
        if outcome.metric == metric:
            return outcome.total
    return None


def last_sight(logged: Logged, before: float) -> float:
    """The time of the decision, or of a later visit on which its user saw it again."""
    sights = (each.time or 0 for each in logged.outcomes if each.amount is None)
    return max([logged.decision.time, *(time for time in sights if time <= before)])


def tally_of(logged: Logged, exclusions: Sequence[Exclusion], count: int = 1) -> Tally:
    decision = logged.decision
    rewards = {
        metric: given
        for metric in {each.metric for each in logged.outcomes}
        if (given := _rewards(decision.time, outcomes_of(logged, metric)))
    }
    return Tally(
        count,
        decision.number // MICROSECONDS,
        decision.arm,
        decision.propensities,
        decision.features,
        is_seen(logged),
        not decision.seen,
        matching(exclusions, decision) if exclusions or decision.exclusions else (),
        rewards.pop(0, None),
        rewards or None,
    )


def tallies_of(many: Iterable[Logged], exclusions: Sequence[Exclusion]) -> list[Tally]:
    """Decisions that are alike and have no outcome share one."""
    tallies = []
    alike: dict[tuple[object, ...], Tally] = {}
    for logged in many:
        decision = logged.decision
        if (
            logged.outcomes
            or decision.exclusions
            or (exclusions and matching(exclusions, decision))
        ):
            tallies.append(tally_of(logged, exclusions))
            continue
        second = decision.number // MICROSECONDS
        key = second, decision.arm, decision.propensities, decision.features, decision.seen
        if tally := alike.get(key):
            tally.count += 1
        else:
            alike[key] = tally_of(logged, ())
    return [*tallies, *alike.values()]


def _rewards(decided_at: float, outcomes: Sequence[OutcomeRecord]) -> Rewards | None:
    """A reward whose time is not known counts as having come at once."""
    total = outcomes[-1].total
    if total is None:
        return None
    rewards = [each for each in outcomes if each.amount is not None]
    amounts = [(max((each.time or 0) - decided_at, 0.0), each.amount or 0.0) for each in rewards]
    first = next((each for each in rewards if each.amount), rewards[0])
    # A reward by arm reaches the newest decision, not its own, so its delay means nothing.
    by_arm = first.attribution == "arm"
    arrived_at = None if by_arm or first.time is None else first.arrived_at
    arrival = None if arrived_at is None else arrived_at - decided_at
    if repeat := next((each for each in rewards if each.earlier_gains), None):
        weights = repeat.weight or 1.0, repeat.learning_weight or 1.0
        return Rewards(total, amounts, arrival, by_arm, True, *weights)
    return Rewards(total, amounts, arrival, by_arm)
