"""Links that count their clicks, for ads and newsletters."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from time import perf_counter

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.types import Receive, Scope, Send

from manyarms.api.fast_lane import Lane
from manyarms.api.routing import OpenEngine, anyone, new_router
from manyarms.crawlers import is_crawler, user_agent_in
from manyarms.engine import Engine, claims
from manyarms.engine.arm import Arm
from manyarms.engine.claims import Claim
from manyarms.engine.ids import Ticket
from manyarms.errors import DatabaseAway, NoLink, Overloaded, Problem, UnknownDecision

router = new_router("click")

_ROUTE = {
    "status_code": 302,
    "response_class": RedirectResponse,
    **anyone(UnknownDecision, NoLink, DatabaseAway, Overloaded),
}
_WEB_ADDRESS = re.compile(r"(?i)https?://[^\s/\\?#]")
_PURPOSE_HEADERS = (b"sec-purpose", b"purpose", b"x-purpose", b"x-moz")
_AHEAD_OF_TIME = re.compile(b"(?i)prefetch|prerender|preview")
_HEADERS = {"x-robots-tag": "noindex, nofollow", "cache-control": "no-store"}


@router.head("/click/{decision_id}", name="check_link", **_ROUTE)
@router.get("/click/{decision_id}", **_ROUTE)
async def click(engine: OpenEngine, request: Request, decision_id: str) -> RedirectResponse:
    """Redirects to the `url` in the arm's payload, and in a binary experiment records reward 1.

    HEAD requests, prefetches and crawlers are redirected too, and earn nothing.
    """
    ticket = engine.ids.read(decision_id)
    if ticket is None:
        raise claims.unknown_decision()
    link = _link_of(engine, ticket)
    if link is None:
        await engine.refresh(ticket.experiment_id)
        link = _link_of(engine, ticket)
    if link is None:
        raise _no_link() if _arm_of(engine, ticket) else claims.unknown_decision()

    experiment = engine.last_known(ticket.experiment_id)
    # Whatever becomes of the reward, the visitor goes on to the link.
    with suppress(Problem):
        if experiment and experiment.settings.reward.type == "binary" and _is_by_a_person(request):
            await engine.click(Claim(ticket.experiment_id, 1, ticket, decision_id, public=True))
        else:
            await engine.refresh(ticket.experiment_id, hurried=True)
    # Another replica may have changed the link.
    return RedirectResponse(_link_of(engine, ticket) or link, 302, _HEADERS)


class ClickLane(Lane):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        response: Response
        try:
            response = await click(self.engine, Request(scope), **scope["path_params"])
        except Exception as error:
            response = self.refusal(error, scope)
        self.observe(perf_counter() - started)
        await response(scope, receive, send)


def _is_by_a_person(request: Request) -> bool:
    headers = dict(request.scope["headers"])
    purposes = b" ".join([headers.get(name, b"") for name in _PURPOSE_HEADERS])
    return not (
        request.method == "HEAD"
        or _AHEAD_OF_TIME.search(purposes)
        or is_crawler(user_agent_in(headers))
    )


def _arm_of(engine: Engine, ticket: Ticket) -> Arm | None:
    experiment = engine.last_known(ticket.experiment_id)
    return experiment.arm_of(ticket) if experiment else None


def _link_of(engine: Engine, ticket: Ticket) -> str | None:
    arm = _arm_of(engine, ticket)
    return _link_in(arm.record.payload) if arm else None


@lru_cache(maxsize=256)
def _link_in(payload: str) -> str | None:
    match json.loads(payload):
        case {"url": str(url)} if _WEB_ADDRESS.match(url):
            return url
    return None


def _no_link() -> NoLink:
    return NoLink("Give this arm a payload whose `url` starts with https:// or http://.")
