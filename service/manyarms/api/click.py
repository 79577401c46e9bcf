"""Links that count their clicks, for ads and newsletters."""

import re
from contextlib import suppress
from time import perf_counter

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.types import Receive, Scope

from manyarms.api.fast_lane import Lane, Reply
from manyarms.api.routing import OpenEngine, anyone, new_router
from manyarms.crawlers import is_browser, user_agent_in
from manyarms.domain.arm import Arm
from manyarms.domain.events import RewardEvent
from manyarms.domain.experiment import unknown_decision
from manyarms.domain.ids import DecisionReference
from manyarms.errors import (
    DatabaseAway,
    NoLink,
    Overloaded,
    PrefetchDeclined,
    Problem,
    UnknownDecision,
)
from manyarms.links import link_in, with_parameters
from manyarms.operations.engine import Engine
from manyarms.store.experiments import arms_at

router = new_router("click")

_ROUTE = {
    "status_code": 302,
    "response_class": RedirectResponse,
    **anyone(UnknownDecision, NoLink, DatabaseAway, Overloaded, PrefetchDeclined),
}
_PURPOSE_HEADERS = (b"sec-purpose", b"purpose", b"x-purpose", b"x-moz")
_AHEAD_OF_TIME = re.compile(b"prefetch|prerender")
_HEADERS = {"x-robots-tag": "noindex, nofollow", "cache-control": "no-store"}


@router.head("/click/{decision_id}", name="check_link", **_ROUTE)
@router.get("/click/{decision_id}", **_ROUTE)
async def click(engine: OpenEngine, request: Request, decision_id: str) -> RedirectResponse:
    """Redirects to the `url` in the arm's payload, and in a binary experiment records reward 1.

    Query parameters are passed on. Only a browser's GET earns the reward; the rest are redirected
    too. A prefetch is declined, so that the browser asks again when the link is clicked.
    """
    headers = dict(request.scope["headers"])
    purposes = b" ".join([headers.get(name, b"") for name in _PURPOSE_HEADERS]).lower()
    if _AHEAD_OF_TIME.search(purposes):
        raise PrefetchDeclined("Ask again when the link is clicked.")
    is_visit = request.method == "GET" and b"preview" not in purposes
    by_a_person = is_visit and is_browser(user_agent_in(headers))
    decision = engine.ids.read(decision_id)
    if decision is None:
        raise unknown_decision()
    link = _link_of(engine, decision)
    if link is None:
        await engine.refresh(decision.experiment_id)
        link = _link_of(engine, decision) or await _archived_link(engine, decision)
    if link is None:
        if _arm_of(engine, decision):
            raise NoLink("Give this arm a payload whose `url` starts with https:// or http://.")
        raise unknown_decision()

    experiment = engine.last_known(decision.experiment_id)
    # Whatever becomes of the reward, the visitor goes on to the link.
    with suppress(Problem):
        if experiment and experiment.settings.reward.type == "binary" and by_a_person:
            await engine.click(
                RewardEvent(decision.experiment_id, 1, decision, decision_id, public=True)
            )
        else:
            await engine.refresh(decision.experiment_id, hurried=True)
    # Another replica may have changed the link.
    link = with_parameters(_link_of(engine, decision) or link, request.scope["query_string"])
    return RedirectResponse(link, 302, _HEADERS)


class ClickLane(Lane):
    async def reply(self, scope: Scope, receive: Receive, body: bytearray | None = None) -> Reply:
        started = perf_counter()
        try:
            return await click(self.engine, Request(scope), **scope["path_params"])
        except Exception as error:
            return self.refusal(error, scope)
        finally:
            self.observe(perf_counter() - started)

    def refusal(self, error: Exception, scope: Scope) -> Response:
        """A visitor gets a sentence instead of JSON."""
        response = super().refusal(error, scope)
        if b"text/html" not in dict(scope["headers"]).get(b"accept", b""):
            return response
        gone = response.status_code == 404
        text = "This link no longer works." if gone else "Please try this link again in a moment."
        return PlainTextResponse(text, response.status_code, _HEADERS)


def _arm_of(engine: Engine, decision: DecisionReference) -> Arm | None:
    experiment = engine.last_known(decision.experiment_id)
    return experiment.arm_of(decision) if experiment else None


def _link_of(engine: Engine, decision: DecisionReference) -> str | None:
    arm = _arm_of(engine, decision)
    return link_in(arm.record.payload) if arm else None


async def _archived_link(engine: Engine, decision: DecisionReference) -> str | None:
    arm = _arm_of(engine, decision)
    if arm is None or arm.is_listed:
        return None
    found = await engine.read(
        lambda reader: arms_at(reader.snapshot, decision.experiment_id, [arm.position]), fresh=False
    )
    return link_in(found[0].payload) if found else None
