"""Answers the busiest routes ahead of FastAPI, whose work per request costs more than all of ours.

The routes are declared as ordinary FastAPI routes, which is where the OpenAPI document gets them.
The lane takes each one's roles, body type and handler from that same declaration.
"""

import logging
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any, get_type_hints

import orjson
from fastapi import Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from manyarms.api.access import Gate
from manyarms.api.bodies import MAX_TRAFFIC_BODY, MAX_VISITOR_BODY, read_body
from manyarms.api.problems import internal_error, problem_response
from manyarms.api.routing import roles_of
from manyarms.errors import InvalidRequest, Problem
from manyarms.schemas.fields import describe_errors

logger = logging.getLogger(__name__)

_MOST_FAULTS_READ = 1000
_HEADERS = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]
# The gate has checked the origin, and these routes take no cookies.
_ANY_ORIGIN = (b"access-control-allow-origin", b"*")
_PREFLIGHT = {
    "access-control-allow-origin": "*",
    "access-control-allow-methods": "POST",
    "access-control-allow-headers": "authorization, content-type",
    "access-control-max-age": "86400",
}


async def preflight(scope: Scope, receive: Receive, send: Send) -> None:
    await Response(status_code=204, headers=_PREFLIGHT)(scope, receive, send)


class Lane:
    """Serves one POST route whose handler takes `call`, `body` and any path parameters.

    The handler returns plain data, and gets the path parameters as text that nobody has checked.
    """

    def __init__(self, route: APIRoute, gate: Gate) -> None:
        self._gate = gate
        self._roles = roles_of(route)
        self._observe = gate.engine.metrics.request_seconds.labels(route.path).observe
        self._handler: Callable[..., Awaitable[Any]] = route.endpoint
        body = TypeAdapter(get_type_hints(route.endpoint)["body"])
        self._parse: Callable[[bytes], Any] = body.validator.validate_json

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        try:
            call = self._gate.admit(scope, self._roles)
            limit = MAX_VISITOR_BODY if call.visitor else MAX_TRAFFIC_BODY
            body = self._parse(await read_body(receive, limit))
            answer = orjson.dumps(await self._handler(call, body, **scope.get("path_params", {})))
        except ClientDisconnect:
            return
        except Exception as error:
            await self.refusal(error, scope)(scope, receive, send)
            return
        finally:
            self._observe(perf_counter() - started)
        headers = [*_HEADERS, (b"content-length", b"%d" % len(answer))]
        if call.visitor:
            headers.append(_ANY_ORIGIN)
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": answer})

    def refusal(self, error: Exception, scope: Scope) -> Response:
        if isinstance(error, ValidationError):
            error = invalid(error)
        if not isinstance(error, Problem):
            logger.error("A request failed", exc_info=error)
            error = internal_error()
        response = problem_response(error, self._gate.engine.metrics)
        response.raw_headers += [_ANY_ORIGIN, (b"access-control-expose-headers", b"retry-after")]
        return response


def invalid(error: ValidationError) -> InvalidRequest:
    if error.error_count() > _MOST_FAULTS_READ:
        return InvalidRequest(f"{error.error_count()} fields are unknown or wrong. See /docs.")
    return InvalidRequest(describe_errors(error.errors(include_url=False, include_input=False)))
