"""Choosing and rewarding: the routes of the fast lane."""

from functools import partial

from pydantic import with_config
from typing_extensions import TypedDict

from manyarms.api.batches import Requests, failed, serve_batch
from manyarms.api.routing import Call, allow, new_router
from manyarms.auth import visitors
from manyarms.auth.access import SERVERS, SITES, Admitted
from manyarms.domain import events
from manyarms.domain.events import RewardEvent
from manyarms.errors import (
    InvalidReward,
    NeedsUser,
    NoEligibleArm,
    NoOpenDecision,
    Problem,
    RateLimited,
    RewardConflict,
    UnknownArm,
    UnknownDecision,
    UnknownExperiment,
    only,
)
from manyarms.schemas.people import Identified, IdentifiedBatch, IdentifyRequest
from manyarms.schemas.traffic import (
    AheadRequest,
    ChooseRequest,
    Decision,
    Decisions,
    Ranking,
    RankRequest,
    Receipt,
    Receipts,
    RewardRequest,
    SeenRequest,
    Tracked,
    TrackedBatch,
    TrackRequest,
)

router = new_router("traffic")

_allow = partial(allow, scopes_itself=True)
_CHOOSING = _allow(SITES, RateLimited, UnknownExperiment, UnknownArm, NoEligibleArm)
_REWARDING = _allow(
    SITES,
    *(RateLimited, UnknownDecision, UnknownExperiment, UnknownArm),
    *(RewardConflict, NoOpenDecision, InvalidReward),
)
_BATCH = _allow(SITES, RateLimited)


@with_config(extra="forbid")
class ChooseBatch(TypedDict):
    requests: Requests[ChooseRequest]


@with_config(extra="forbid")
class RewardBatch(TypedDict):
    requests: Requests[RewardRequest]


@with_config(extra="forbid")
class SeenBatch(TypedDict):
    requests: Requests[SeenRequest]


@with_config(extra="forbid")
class TrackBatch(TypedDict):
    requests: Requests[TrackRequest]


@with_config(extra="forbid")
class IdentifyBatch(TypedDict):
    requests: Requests[IdentifyRequest]


@router.post("/choose", **_CHOOSING)
async def choose(call: Call, body: ChooseRequest) -> Decision:
    """Picks an arm by the experiment's strategy, and answers once the decision is on disk."""
    return only(await call.engine.choose([_choice(call, body)]))[0]


@router.post("/rank", **_CHOOSING)
async def rank(call: Call, body: RankRequest) -> Ranking:
    """Fills several slots with different arms, the best slot first."""
    call.charge(body["count"] - 1)
    return {"decisions": only(await call.engine.choose([_choice(call, body)]))}


@router.post("/choose/ahead", **_allow(SERVERS, UnknownExperiment, NeedsUser, NoEligibleArm))
async def choose_ahead(call: Call, body: AheadRequest) -> Ranking:
    """Deferred decisions for visitors yet to come. Hand them out in order, and mark them seen."""
    request: ChooseRequest = {"experiment": body["experiment"], "defer": True}
    if context := body.get("context"):
        request["context"] = context
    slates = await call.engine.choose([_choice(call, request)] * body["count"], ahead=True)
    decisions = [slate[0] for slate in slates if isinstance(slate, list)]
    return {"decisions": decisions or only(slates[:1])}


@router.post("/seen", **_allow(SITES, RateLimited, UnknownDecision))
async def seen(call: Call, body: SeenRequest) -> Receipt:
    """Makes a deferred decision count. Sending it twice changes nothing."""
    return only(await call.engine.apply([_sighting(call, body)]))


@router.post("/reward", **_REWARDING)
async def reward(call: Call, body: RewardRequest) -> Receipt:
    """Credits a decision. With a `decision_id` or an `event_id`, it is safe to retry."""
    return only(await call.engine.apply([_reward(call, body)]))


@router.post("/track", **_allow(SERVERS))
async def track(call: Call, body: TrackRequest) -> Tracked:
    """Rewards the user's decision in every experiment that has this metric.

    With an `event_id`, it is safe to retry.
    """
    return _tracked(only(await call.engine.track([_track(call, body)])))


@router.post("/identify", **allow(SERVERS))
async def identify(call: Call, body: IdentifyRequest) -> Identified:
    """Says that a device has signed in. From then on, either id names that person everywhere.

    It is safe to retry.
    """
    return only(await call.engine.linker.link([body]))


@router.post("/choose/batch", **_BATCH)
async def choose_batch(call: Call, body: ChooseBatch) -> Decisions:
    """Up to 1,000 choices, as if sent one by one. One that fails has an `error` in its place."""
    slates = await serve_batch(call, body["requests"], _choice, call.engine.choose)
    return {"results": [slate[0] if isinstance(slate, list) else slate for slate in slates]}


@router.post("/seen/batch", **_BATCH)
async def seen_batch(call: Call, body: SeenBatch) -> Receipts:
    """Marks up to 1,000 decisions as seen."""
    return {"results": await serve_batch(call, body["requests"], _sighting, call.engine.apply)}


@router.post("/reward/batch", **_BATCH)
async def reward_batch(call: Call, body: RewardBatch) -> Receipts:
    """Up to 1,000 rewards, as if sent one by one. One that fails has an `error` in its place."""
    return {"results": await serve_batch(call, body["requests"], _reward, call.engine.apply)}


@router.post("/track/batch", **_allow(SERVERS))
async def track_batch(call: Call, body: TrackBatch) -> TrackedBatch:
    """Up to 1,000 events, as if sent one by one. One that fails has an `error` in its place."""

    async def serve(many: list[RewardEvent]) -> list[Tracked]:
        return list(map(_tracked, await call.engine.track(many)))

    return {"results": await serve_batch(call, body["requests"], _track, serve)}


@router.post("/identify/batch", **allow(SERVERS))
async def identify_batch(call: Call, body: IdentifyBatch) -> IdentifiedBatch:
    """Up to 1,000 links, as if sent one by one. One that fails has an `error` in its place."""
    serve = call.engine.linker.link
    return {"results": await serve_batch(call, body["requests"], lambda _, link: link, serve)}


def _track(call: Admitted, request: TrackRequest) -> RewardEvent:
    return _scoped(call, events.of_track(request, call.engine.clock()))


def _tracked(receipts: dict[str, Receipt | Problem]) -> Tracked:
    return {
        "results": [
            {"experiment": key, "status": "refused", **failed(outcome)}
            if isinstance(outcome, Problem)
            else {"experiment": key, **outcome}
            for key, outcome in receipts.items()
        ]
    }


def _choice(call: Admitted, request: ChooseRequest) -> ChooseRequest:
    if patterns := call.caller.experiments:
        patterns.check(request["experiment"])
    if call.visitor:
        call.charge(1, f"choices in {request['experiment']!r}")
        visitors.check_choice(request, call.engine.secret)
        request["user_agent"] = call.visitor.user_agent
    return request


def _sighting(call: Admitted, request: SeenRequest) -> RewardEvent:
    if call.visitor:
        visitors.check_user(request.get("user_id"))
    return _scoped(call, events.of_sighting(call.engine.ids, request, public=bool(call.visitor)))


def _reward(call: Admitted, request: RewardRequest) -> RewardEvent:
    if call.visitor:
        call.charge(1, "rewards")
        visitors.check_reward(request)
    if key := request.get("experiment"):
        call.check(key)
    engine = call.engine
    try:
        event = events.of_reward(engine.ids, request, engine.clock(), public=bool(call.visitor))
    except UnknownDecision as problem:
        # The engine counts the outcomes of the others.
        engine.metrics.rewards(problem.code).inc()
        raise
    return _scoped(call, event)


def _scoped(call: Admitted, event: RewardEvent) -> RewardEvent:
    """Only the writer knows the experiments that a decision id or a user stands for."""
    event.within = call.caller.experiments
    return event
