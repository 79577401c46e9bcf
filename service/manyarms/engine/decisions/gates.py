"""What a request must pass before the strategy has a say."""

from collections.abc import Callable
from typing import cast

from manyarms.crawlers import is_crawler
from manyarms.engine.experiments.experiment import Experiment
from manyarms.learning import ANY_ARM, Eligibility
from manyarms.schemas.traffic import ChooseRequest, Reason

Gate = Callable[[Experiment, ChooseRequest], Reason | None]
"""Gives the reason for an uncounted answer, or None to let the request through."""


def _forced(_: Experiment, request: ChooseRequest) -> Reason | None:
    return None if request.get("force") is None else "forced"


def _status(experiment: Experiment, _: ChooseRequest) -> Reason | None:
    status = experiment.record.status
    return None if status == "running" else cast(Reason, status)


def crawler(_: Experiment, request: ChooseRequest) -> Reason | None:
    user_agent = request.get("user_agent")
    return "bot" if user_agent and is_crawler(user_agent) else None


_GATES: tuple[Gate, ...] = _forced, _status, crawler


def why_uncounted(experiment: Experiment, request: ChooseRequest) -> Reason | None:
    for gate in _GATES:
        if reason := gate(experiment, request):
            return reason
    return None


def eligibility_of(experiment: Experiment, request: ChooseRequest) -> Eligibility:
    """The arms that the request allows. Dates and caps narrow them further at the draw."""
    allowed, barred = request.get("arms"), request.get("exclude")
    if allowed is None and not barred:
        return ANY_ARM
    arm = experiment.arm
    return Eligibility(
        None if allowed is None else frozenset([arm(key).position for key in allowed]),
        frozenset([arm(key).position for key in barred or ()]),
    )
