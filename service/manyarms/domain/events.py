"""A reward, a click or a sighting, as it waits for the writer."""

from msgspec import Struct

from manyarms.domain.experiment import Reference, unknown_decision
from manyarms.domain.ids import DecisionIds, DecisionReference
from manyarms.errors import InvalidRequest
from manyarms.patterns import Patterns
from manyarms.schemas.fields import names_user
from manyarms.schemas.traffic import RewardRequest, SeenRequest, TrackRequest
from manyarms.store.records import Attribution

CLOCK_SKEW_SECONDS = 60.0
"""How far the clock of a caller, or of another replica, may be off."""
_OWN_ID = "\x01"
"""No caller can send a control character, so an id that starts with one clashes with none."""


class RewardEvent(Struct, gc=False):
    """It names its decision by `decision`, or by `user_id`, `arm` or both."""

    experiment: Reference
    reward: float | None
    """None only marks the decision as seen."""
    decision: DecisionReference | None = None
    decision_id: str | None = None
    public: bool = False
    """Whether it comes from a visitor, who may send no amount that is added up."""
    user_id: str | None = None
    arm: str | None = None
    event_id: str | None = None
    time: float | None = None
    refunds: str | None = None
    late_user_id: str | None = None
    """For a sighting, the user whom a decision without one should get."""
    deferred: bool = False
    """For a sighting, whether it only brings `late_user_id`, and the decision stays unseen."""
    metric_key: str | None = None
    metric: int = 0
    """The number of the event that `metric_key` names, once the writer has looked it up."""
    is_refund: bool = False
    """The writer works it out, since it depends on the metric's settings."""
    first_number: int | None = None
    """If /track has had it before, the decisions above this came later, and cannot earn it."""
    within: Patterns | None = None
    """The experiments that its sender's key is limited to."""
    is_tracked: bool = False
    """Whether it came to /track, whose sender does not know which metrics are binary."""
    is_passed_over: bool = False
    """Whether it is logged only for metrics that may be added later, and gets no receipt."""

    @property
    def attribution(self) -> Attribution:
        return "id" if self.decision else "arm" if self.user_id is None else "user"


def by_id(ids: DecisionIds, decision_id: str, reward: float | None, *, public: bool) -> RewardEvent:
    if (decision := ids.read(decision_id)) is None:
        raise unknown_decision()
    return RewardEvent(decision.experiment_id, reward, decision, decision_id, public)


def of_sighting(ids: DecisionIds, request: SeenRequest, *, public: bool) -> RewardEvent:
    event, user = by_id(ids, request["decision_id"], None, public=public), request.get("user_id")
    event.late_user_id = user if names_user(user) else None
    event.deferred = bool(request.get("defer"))
    return event


def of_reward(ids: DecisionIds, request: RewardRequest, now: float, *, public: bool) -> RewardEvent:
    decision_id, key = request.get("decision_id"), request.get("experiment")
    user_id, arm = request.get("user_id"), request.get("arm")
    if decision_id is not None and key is user_id is arm is None:
        event = by_id(ids, decision_id, request["reward"], public=public)
    elif decision_id is None and key is not None and (user_id is not None or arm):
        event = RewardEvent(key, request["reward"], user_id=user_id, arm=arm)
    else:
        raise InvalidRequest(
            "Name the decision in one way: by `decision_id` alone, "
            "or by `experiment` with `user_id`, `arm` or both."
        )
    return _with_details(event, request, now)


def of_track(request: TrackRequest, now: float) -> RewardEvent:
    """Its experiments have yet to be found."""
    value = request.get("value")
    event = RewardEvent(
        "", 1.0 if value is None else value, user_id=request["user_id"], is_tracked=True
    )
    return _with_details(event, request, now)


def _with_details(
    event: RewardEvent, request: RewardRequest | TrackRequest, now: float
) -> RewardEvent:
    event.event_id, event.metric_key = request.get("event_id"), request.get("metric")
    if time := request.get("time"):
        if time.timestamp() > now + CLOCK_SKEW_SECONDS:
            raise InvalidRequest(f"`time` is in the future: {time.isoformat()}. Check its zone.")
        event.time = time.timestamp()
    if order := request.get("refunds"):
        if (event.reward or 0) >= 0 or order == event.event_id:
            raise InvalidRequest(
                "`refunds` goes with a negative amount, whose own `event_id` is not the order's."
            )
        # A refund without an id gets one from its order, so that a retry counts once.
        event.refunds, event.event_id = order, event.event_id or _OWN_ID + order
    return event


def of_copy(event_id: str) -> str:
    """The id of the refund that takes a second copy of an event back, and of no real refund."""
    return _OWN_ID * 2 + event_id


def as_sent(event_id: str | None) -> str | None:
    """None for an id that the service made up, or has erased."""
    return event_id if event_id and not event_id.startswith(_OWN_ID) else None
