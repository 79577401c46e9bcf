"""Uncounted answers: what is served when the strategy has no say."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import cast

from manyarms.crawlers import is_crawler
from manyarms.engine.arm import Arm
from manyarms.engine.experiment import Experiment
from manyarms.engine.ids import DecisionIds
from manyarms.errors import NoEligibleArm, Problem
from manyarms.learning import ANY_ARM, Eligibility
from manyarms.schemas.traffic import ChooseRequest, Decision, Reason
from manyarms.store.records import MICROSECONDS


def slot_count(request: ChooseRequest) -> int:
    return cast(int, request.get("count", 1))


def why_uncounted(experiment: Experiment, request: ChooseRequest) -> Reason | None:
    if request.get("force") is not None:
        return "forced"
    if experiment.record.status != "running":
        return cast(Reason, experiment.record.status)
    return "bot" if _is_bot(request) else None


def _is_bot(request: ChooseRequest) -> bool:
    user_agent = request.get("user_agent")
    return is_crawler(user_agent) if user_agent else False


def eligibility_of(experiment: Experiment, request: ChooseRequest) -> Eligibility:
    allowed, barred = request.get("arms"), request.get("exclude")
    if allowed is None and not barred:
        return ANY_ARM
    arm = experiment.arm
    return Eligibility(
        None if allowed is None else frozenset([arm(key).position for key in allowed]),
        frozenset([arm(key).position for key in barred or ()]),
    )


def none_eligible(request: ChooseRequest) -> NoEligibleArm:
    return NoEligibleArm(
        f"Experiment {request['experiment']!r} has no arm for this request: each is paused, "
        "outside its dates, held back by a cap, or ruled out by `arms` or `exclude`."
    )


def stand_ins(
    experiment: Experiment,
    eligibility: Eligibility,
    now: float,
    favourite: int | None = None,
    *,
    can_count: bool = False,
) -> Iterator[Arm]:
    """The winner or favourite, then the rest from the control on.

    Of the arms with a cap only the winner stands in, and only if the caller `can_count` that.
    """
    first = favourite if experiment.record.winner is None else experiment.record.winner
    allowed = eligibility.allowed
    positions = range(len(experiment.arms)) if allowed is None else sorted(allowed)
    for position in chain(
        [] if first is None else [first], (at for at in positions if at != first)
    ):
        arm = experiment.arms[position]
        if not (eligibility.admits(position) and arm.is_live(now)):
            continue
        counts = can_count and position == experiment.record.winner
        if not arm.capped or (counts and not arm.is_used_up(experiment.schedule(now).today)):
            yield arm


def uncounted(
    ids: DecisionIds, experiment: Experiment, arm: Arm, reason: Reason, now: float
) -> Decision:
    record = experiment.record
    number = max(record.first_number, int(now * MICROSECONDS))
    return {
        "decision_id": ids.issue_uncounted(arm.record, number),
        "experiment": record.key,
        "arm": arm.key,
        "payload": arm.payload,
        "probability": 1.0,
        "counted": False,
        "reason": reason,
    }


def page(
    ids: DecisionIds,
    experiment: Experiment,
    request: ChooseRequest,
    reason: Reason,
    now: float,
    favourite: int | None = None,
    *,
    can_count: bool = False,
) -> list[Decision]:
    """`can_count` is for the writer, which alone may count a serving against a cap."""
    can_count = can_count and reason == "finished" and not _is_bot(request)
    eligibility = eligibility_of(experiment, request)
    arms = []
    if (key := request.get("force")) is not None:
        arms.append(experiment.arm(key))
        eligibility = eligibility.without(arms[0].position)
    others = stand_ins(experiment, eligibility, now, favourite, can_count=can_count)
    arms += islice(others, slot_count(request) - len(arms))
    if not arms:
        raise none_eligible(request)
    if can_count and arms[0].capped:
        experiment.hand_out(arms[0].position, experiment.schedule(now).today)
    return [uncounted(ids, experiment, arm, reason, now) for arm in arms]


def degraded(
    ids: DecisionIds, experiment: Experiment, request: ChooseRequest, now: float
) -> list[Decision] | Problem:
    """An answer from memory, for when the database is away."""
    reason, favourite = why_uncounted(experiment, request), None
    # Sticky users cannot be looked up, and the control disturbs a test least.
    if not (reason or experiment.settings.sticky) and experiment.learner.allocation:
        favourite = experiment.learner.allocation.favourite
    try:
        return page(ids, experiment, request, reason or "degraded", now, favourite)
    except Problem as problem:
        return problem
