"""What webhooks say, and how their delivery stands."""

from datetime import datetime
from typing import ClassVar, Literal

from manyarms.schemas.views import View

VerdictState = Literal["collecting", "winner", "good_enough"]


class Event(View):
    type: ClassVar[str]

    experiment: str


class ExperimentFinished(Event):
    """It has finished, or has been given another winner."""

    type = "experiment.finished"

    winner: str
    finished_by: Literal["verdict", "best_guess", "hand"]
    finished_at: datetime


class VerdictChanged(Event):
    """The verdict has another state, or names another arm."""

    type = "verdict.changed"

    state: VerdictState
    arm: str | None
    previous_state: VerdictState
    previous_arm: str | None


class GuardrailBreached(Event):
    """A guardrail has paused an arm."""

    type = "guardrail.breached"

    arm: str
    metric: str
    guardrail: float | None
    lift: float | None
    lift_interval: tuple[float | None, float | None] | None


class WarningRaised(Event):
    """The results have a warning that they have not had for the last hour."""

    type = "warning.raised"

    code: str
    arm: str | None
    """For a warning that each arm can have, such as `booking_shortfall`."""
    message: str


EVENTS = ExperimentFinished, VerdictChanged, GuardrailBreached, WarningRaised


class PendingWebhook(View):
    id: str
    """Its `webhook-id` header."""
    type: str
    experiment: str
    created_at: datetime
    attempts: int
    failure: str | None
    """What went wrong at the last attempt."""
    next_attempt_at: datetime


class WebhookStatus(View):
    enabled: bool
    pending: int
    """How many the receiver has yet to accept."""
    oldest: list[PendingWebhook]
    """Up to 20 of those."""
