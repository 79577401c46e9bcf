"""Uncounted answers: what is served when the strategy has no say."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import cast

from manyarms.domain import enrolment, split_hash, users
from manyarms.domain.arm import Arm
from manyarms.domain.enrolment import WhyUncounted
from manyarms.domain.experiment import Experiment
from manyarms.domain.ids import DecisionIds
from manyarms.domain.people import Person
from manyarms.errors import NoEligibleArm, Problem
from manyarms.models.learning.requests import Eligibility
from manyarms.models.stats.propensities import CONTROL
from manyarms.schemas.traffic import ChooseRequest, Decision, Reason
from manyarms.store.records import MICROSECONDS

Slate = list[Decision]
"""A decision for each slot. A choice is a slate of one."""


class UncountedSlate(Slate):
    """It keeps its cause, so that the diagnostics need not work that out again."""

    def __init__(self, decisions: Iterable[Decision], why: WhyUncounted) -> None:
        super().__init__(decisions)
        self.why = why


def slot_count(request: ChooseRequest) -> int:
    return cast(int, request.get("count", 1))


def none_eligible(request: ChooseRequest) -> NoEligibleArm:
    return NoEligibleArm(
        f"Experiment {request['experiment']!r} has no arm for this request: each is paused, "
        "archived, outside its dates, held back by a cap or a booking's pace, or ruled out by "
        "`targeting`, `arms` or `exclude`. An arm with `max_per_user` needs a `user_id`."
    )


def stand_ins(
    experiment: Experiment,
    eligibility: Eligibility,
    now: float,
    favourite: int | None = None,
    *,
    may_use_cap: bool = False,
) -> Iterator[Arm]:
    """The arms to serve without a draw: the favourite or else the winner, then the rest in order.

    With `may_use_cap`, the caller counts the first choice against its cap.
    """
    arms, allowed = experiment.arms, eligibility.allowed
    first = experiment.record.winner if favourite is None else favourite
    if first is not None and _can_stand_in(arms[first], eligibility, now, may_use_cap):
        yield arms[first]
    for arm in experiment.listed if allowed is None else (arms[at] for at in sorted(allowed)):
        if arm.position != first and _can_stand_in(arm, eligibility, now, may_use_cap=False):
            yield arm


def _can_stand_in(arm: Arm, eligibility: Eligibility, now: float, may_use_cap: bool) -> bool:
    """An uncounted answer does not use a cap up by itself, and is not a play of a booking."""
    is_free = not arm.capped or (may_use_cap and not arm.booked)
    return is_free and eligibility.admits(arm.position) and arm.is_live(now)


def arms_for(
    experiment: Experiment,
    request: ChooseRequest,
    why: WhyUncounted,
    now: float,
    favourite: int | None = None,
    *,
    may_use_cap: bool = False,
) -> list[Arm]:
    eligibility, arms = enrolment.eligibility_of(experiment, request), []
    if (key := request.get("force")) is not None:
        arms.append(experiment.arm(key))
        if arms[0].record.archived:
            raise NoEligibleArm(f"Arm {key!r} is archived. To `force` it, make it paused first.")
        eligibility = eligibility.without(arms[0].position)
    elif why.left_out_by:
        # Whoever takes no part must never get an arm under test, not even in a lower slot.
        control = experiment.arms[CONTROL]
        if not _can_stand_in(control, eligibility, now, may_use_cap):
            raise NoEligibleArm(
                f"This request takes no part in experiment {experiment.record.key!r}, so it can "
                f"get only the control, {control.key!r}. That is ruled out by its settings, or by "
                "the request's `arms` or `exclude`."
            )
        return [control]
    others = stand_ins(experiment, eligibility, now, favourite, may_use_cap=may_use_cap)
    arms += islice(others, slot_count(request) - len(arms))
    if not arms:
        raise none_eligible(request)
    return arms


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


def degraded(
    ids: DecisionIds,
    experiment: Experiment,
    request: ChooseRequest,
    person: Person | None,
    now: float,
    *,
    is_kept: bool,
) -> Slate | Problem:
    """An answer from memory, for when the database is away. See `kept_users` for `is_kept`."""
    request = enrolment.as_person(experiment, request, person)
    own = person.arms.get(experiment.record.run) if person else None
    has_arm = is_kept or own is not None
    why = enrolment.why_uncounted(experiment, request, has_arm) or WhyUncounted("degraded")
    reason, favourite = why.reason, None
    if reason == "degraded" and own is not None:
        # Another replica may have added that arm since this one read the experiment.
        favourite = own if own < len(experiment.arms) else None
    elif reason == "degraded" and experiment.settings.sticky:
        # Where a user's arm is not known, the control disturbs the test least.
        favourite = split_hash.known_arm(experiment, users.user_of(request), now)
    elif reason == "degraded":
        favourite = experiment.favourite
    try:
        arms = arms_for(experiment, request, why, now, favourite)
    except Problem as problem:
        return problem
    return UncountedSlate((uncounted(ids, experiment, arm, reason, now) for arm in arms), why)
