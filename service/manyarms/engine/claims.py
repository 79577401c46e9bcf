"""A reward, a click or a sighting, as it waits for the writer."""

from dataclasses import dataclass

from manyarms.engine.ids import DecisionIds, Ticket
from manyarms.errors import InvalidRequest, UnknownDecision
from manyarms.schemas.traffic import RewardRequest

# No experiment has the id 0, so an unreadable id is refused like any other unknown one.
_NO_TICKET = Ticket(experiment_id=0, arm=0, counted=False, number=0)


@dataclass(slots=True)
class Claim:
    """It names its decision by one of `ticket`, `user_id` and `arm`."""

    experiment: str | int
    reward: float | None
    """None only marks the decision as seen."""
    ticket: Ticket | None = None
    decision_id: str | None = None
    user_id: str | None = None
    arm: str | None = None
    event_id: str | None = None
    public: bool = False
    """Whether it comes from a visitor, who may send binary rewards only."""


def unknown_decision() -> UnknownDecision:
    return UnknownDecision(
        "No decision has this id. Send the `decision_id` just as it was given; "
        "ids from before a reset or deletion are void."
    )


def by_id(ids: DecisionIds, decision_id: str, reward: float | None, *, public: bool) -> Claim:
    ticket = ids.read(decision_id) or _NO_TICKET
    return Claim(ticket.experiment_id, reward, ticket, decision_id, public=public)


def of_reward(ids: DecisionIds, request: RewardRequest, *, public: bool) -> Claim:
    decision_id, key = request.get("decision_id"), request.get("experiment")
    user_id, arm = request.get("user_id"), request.get("arm")
    if decision_id is not None and key is user_id is arm is None:
        claim = by_id(ids, decision_id, request["reward"], public=public)
    elif decision_id is None and key is not None and (user_id is None) != (arm is None):
        claim = Claim(key, request["reward"], user_id=user_id, arm=arm)
    else:
        raise InvalidRequest(
            "Name the decision in one way: by `decision_id` alone, "
            "by `experiment` and `user_id`, or by `experiment` and `arm`."
        )
    claim.event_id = request.get("event_id")
    return claim
