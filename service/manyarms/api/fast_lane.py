"""Answers the busiest routes ahead of FastAPI, whose work per request costs more than all of ours.

The routes are declared as ordinary FastAPI routes, which is where the OpenAPI document gets them.
The lane takes each one's roles, body type and handler from that same declaration.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import cache
from itertools import chain
from time import perf_counter
from typing import Any, get_type_hints

import orjson
from fastapi import Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from manyarms.api.answers import LongAnswers, pieces_of
from manyarms.api.bodies import MAX_TRAFFIC_BODY, MAX_VISITOR_BODY, read_body
from manyarms.api.problems import internal_error, invalid, problem_response
from manyarms.api.routing import check_query, roles_of
from manyarms.api.shortcut import SHORTCUT, Shortcut
from manyarms.auth.access import Gate
from manyarms.errors import Problem
from manyarms.schemas.traffic import Decisions, Ranking

logger = logging.getLogger(__name__)

# The gate has checked the origin, and these routes take no cookies.
_ANY_ORIGIN = {"access-control-allow-origin": "*"}
_PREFLIGHT = {
    **_ANY_ORIGIN,
    "access-control-allow-methods": "POST",
    "access-control-allow-headers": "authorization, content-type",
    "access-control-max-age": "86400",
}


def _json_headers(more: dict[str, str]) -> tuple[dict[str, str], bytes]:
    """Also as the lines that are sent."""
    headers = {"content-type": "application/json", "cache-control": "no-store", **more}
    return headers, "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()


_FOR_SERVERS, _FOR_VISITORS = _json_headers({}), _json_headers(_ANY_ORIGIN)


async def preflight(scope: Scope, receive: Receive, send: Send) -> None:
    await Response(status_code=204, headers=_PREFLIGHT)(scope, receive, send)


class Lane(ABC):
    """An ASGI app for one route."""

    def __init__(self, route: APIRoute, gate: Gate) -> None:
        self.route = route
        self.engine = gate.engine
        self.observe = gate.engine.metrics.request_seconds.labels(route.path).observe

    @abstractmethod
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None: ...

    def refusal(self, error: Exception, scope: Scope) -> Response:
        if isinstance(error, ValidationError):
            error = invalid(error)
        if not isinstance(error, Problem):
            logger.error("A request failed", exc_info=error)
            error = internal_error()
        response = problem_response(error, self.engine.metrics)
        response.headers.update({**_ANY_ORIGIN, "access-control-expose-headers": "retry-after"})
        return response


class JsonLane(Lane):
    """Serves a POST route whose handler takes `call`, `body` and any path parameters.

    The handler returns plain data, and gets the path parameters as text that nobody has checked.
    """

    def __init__(self, route: APIRoute, gate: Gate) -> None:
        super().__init__(route, gate)
        self._gate = gate
        self._roles = roles_of(route)
        self._handler: Callable[..., Awaitable[Any]] = route.endpoint
        self._parse = _body_parser(route.endpoint)
        self._long_answers = LongAnswers() if route.response_model in (Decisions, Ranking) else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        shortcut: Shortcut | None = scope.get("state", {}).get(SHORTCUT)
        try:
            call = self._gate.admit(scope, self._roles)
            if query := scope["query_string"]:
                check_query(query)
            limit = MAX_VISITOR_BODY if call.visitor else MAX_TRAFFIC_BODY
            arrived = shortcut and shortcut.small_body()
            body = self._parse(arrived or await read_body(receive, limit))
            if self._long_answers:
                self._long_answers.admit(call.caller.name)
            answer = await self._handler(call, body, **scope.get("path_params", {}))
            if self._long_answers:
                pieces = pieces_of(answer)
                text, more = next(pieces)
            else:
                text, more = orjson.dumps(answer), False
        except ClientDisconnect:
            return
        except Exception as error:
            await self.refusal(error, scope)(scope, receive, send)
            return
        finally:
            self.observe(perf_counter() - started)
        headers, lines = _FOR_VISITORS if call.visitor else _FOR_SERVERS
        if more and self._long_answers:
            pieces = chain([(text, more)], pieces)
            await self._long_answers.send(call.caller.name, headers, pieces, send)
        elif not (shortcut and shortcut.answer(lines, text)):
            await Response(text, headers=headers)(scope, receive, send)


@cache
def _body_parser(handler: Callable[..., Any]) -> Callable[[bytes | bytearray], Any]:
    """Making one reads the type's source, which would slow the start of each test service."""
    return TypeAdapter(get_type_hints(handler)["body"]).validator.validate_json
