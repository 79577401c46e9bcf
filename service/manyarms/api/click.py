"""Links that count their clicks, for ads and newsletters."""

import asyncio
import json
import re
from contextlib import suppress

from fastapi import BackgroundTasks, Request
from fastapi.responses import RedirectResponse

from manyarms.api.routing import OpenEngine, anyone, new_router
from manyarms.crawlers import is_crawler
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
_PURPOSE_HEADERS = ("sec-purpose", "purpose", "x-purpose", "x-moz")
_AHEAD_OF_TIME = re.compile("(?i)prefetch|prerender|preview")
_POLL_SECONDS = 0.02


@router.head("/click/{decision_id}", name="check_link", **_ROUTE)
@router.get("/click/{decision_id}", **_ROUTE)
async def click(
    engine: OpenEngine, request: Request, afterwards: BackgroundTasks, decision_id: str
) -> RedirectResponse:
    """Redirects to the `url` in the arm's payload, and in a binary experiment records reward 1.

    HEAD requests, prefetches and crawlers are redirected too, and earn nothing.
    """
    ticket = engine.ids.read(decision_id)
    if ticket is None:
        raise claims.unknown_decision()
    if _link_of(engine, ticket) is None:
        await engine.refresh(ticket.experiment_id)
    link = _link_of(engine, ticket)
    if link is None:
        raise _no_link() if _arm_of(engine, ticket) else claims.unknown_decision()

    booking = asyncio.create_task(_book(engine, ticket, decision_id, _is_by_a_person(request)))
    afterwards.add_task(asyncio.wait_for, booking, None)
    while engine.database_is_up and not booking.done():
        await asyncio.wait([booking], timeout=_POLL_SECONDS)
    # Another replica may have changed the link.
    link = _link_of(engine, ticket) or link
    return RedirectResponse(link, 302, {"x-robots-tag": "noindex, nofollow"})


def _is_by_a_person(request: Request) -> bool:
    headers = request.headers
    return not (
        request.method == "HEAD"
        or any(_AHEAD_OF_TIME.search(headers.get(name, "")) for name in _PURPOSE_HEADERS)
        or is_crawler(headers.get("user-agent", "")[:2048])
    )


async def _book(engine: Engine, ticket: Ticket, decision_id: str, by_a_person: bool) -> None:
    """Whatever becomes of the reward, the visitor goes on to the link."""
    experiment = engine.last_known(ticket.experiment_id)
    with suppress(Problem):
        if by_a_person and experiment and experiment.settings.reward.type == "binary":
            await engine.settle([Claim(ticket.experiment_id, 1, ticket, decision_id, public=True)])
        else:
            await engine.refresh(ticket.experiment_id)


def _arm_of(engine: Engine, ticket: Ticket) -> Arm | None:
    experiment = engine.last_known(ticket.experiment_id)
    arms = experiment.arms if experiment else []
    return arms[ticket.arm] if ticket.arm < len(arms) else None


def _link_of(engine: Engine, ticket: Ticket) -> str | None:
    arm = _arm_of(engine, ticket)
    match arm and json.loads(arm.record.payload):
        case {"url": str(url)} if _WEB_ADDRESS.match(url):
            return url
    return None


def _no_link() -> NoLink:
    return NoLink("Give this arm a payload whose `url` starts with https:// or http://.")
