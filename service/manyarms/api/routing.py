"""How routes are declared: each with the roles that may call it and the errors that it can give."""

import logging
from collections.abc import Callable, Collection, Coroutine
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from manyarms.api.access import ADMINS, Admitted, Gate
from manyarms.api.bodies import MAX_ADMIN_BODY, read_body
from manyarms.api.problems import documented
from manyarms.engine import Engine
from manyarms.errors import (
    DatabaseAway,
    Forbidden,
    InvalidRequest,
    NotFound,
    Overloaded,
    Problem,
    TooLarge,
    Unauthorized,
)
from manyarms.schemas.fields import Key
from manyarms.schemas.keys import Role

logger = logging.getLogger(__name__)

_ROLES = "x-roles"
_CREDENTIALS = ("key", "proof")
_ANY_ROUTE = (NotFound, InvalidRequest, DatabaseAway, Overloaded)
_GUARDED_ROUTE = (Unauthorized, Forbidden, TooLarge)


def allow(roles: Collection[Role], *problems: type[Problem]) -> dict[str, Any]:
    """Options for a route that takes a key."""
    return {
        "openapi_extra": {_ROLES: sorted(roles), "security": [{"key": []}]},
        "responses": documented([*problems, *_ANY_ROUTE, *_GUARDED_ROUTE]),
    }


def anyone(*problems: type[Problem]) -> dict[str, Any]:
    """Options for a route that takes no key."""
    return {"openapi_extra": {_ROLES: []}, "responses": documented(problems)}


def roles_of(route: APIRoute) -> frozenset[Role]:
    """Empty for an open route. A route that does not say is a fault, found at import."""
    return frozenset((route.openapi_extra or {})[_ROLES])


def check_query(query: bytes, known: Collection[str] = ()) -> None:
    """A filter that was silently dropped would widen what a request reads or destroys."""
    for name, _ in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        if name not in known and name not in _CREDENTIALS:
            raise InvalidRequest(
                f"Unknown query parameter {name[:128]!r}. "
                f"This route takes {', '.join(known) or 'none'}."
            )


async def _check_no_body(request: Request) -> None:
    if document := await (await _JsonRequest.read(request)).json():
        field = f"{next(iter(document))[:128]}: Unknown field. " if type(document) is dict else ""
        raise InvalidRequest(f"{field}This route takes no body.")


class _JsonRequest(Request):
    """Its body is JSON whatever its Content-Type says, since `curl -d` calls it a form."""

    def __init__(self, request: Request, body: bytes) -> None:
        others = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        request.scope["headers"] = [*others, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._raw = body
        try:
            # Unlike the standard parser, this one refuses deep nesting and broken Unicode.
            self._document = from_json(body) if body else None
        except ValueError as error:
            raise InvalidRequest(f"Invalid JSON: {error}") from None

    @classmethod
    async def read(cls, request: Request) -> Self:
        try:
            return cls(request, await read_body(request.receive, MAX_ADMIN_BODY))
        except ClientDisconnect:
            raise InvalidRequest("The body was cut short.") from None

    async def body(self) -> bytes:
        return self._raw

    async def json(self) -> Any:
        return self._document


class GuardedRoute(APIRoute):
    """Checks the key before it reads the body. With a key, nothing unknown is let through."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler, roles = super().get_route_handler(), roles_of(self)
        parameters = [each.alias for each in self.dependant.query_params]

        async def guarded(request: Request) -> Response:
            gate: Gate = request.app.state.gate
            with gate.engine.metrics.request_seconds.labels(self.path).time():
                if roles:
                    request.state.admitted = gate.admit(request.scope, roles)
                    check_query(request.scope["query_string"], parameters)
                if self.body_field:
                    request = await _JsonRequest.read(request)
                elif roles:
                    await _check_no_body(request)
                response = await handler(request)
            response.headers.setdefault("cache-control", "no-store")
            if roles == ADMINS:
                # The route's template, because the address itself may hold a user id.
                by = request.state.admitted.caller.name
                logger.info("%s %s", request.method, self.path, extra={"by": by})
            return response

        return guarded


def new_router(tag: str) -> APIRouter:
    return APIRouter(route_class=GuardedRoute, tags=[tag])


async def _admitted(request: Request) -> Admitted:
    admitted: Admitted = request.state.admitted
    return admitted


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.gate.engine
    return engine


Call = Annotated[Admitted, Depends(_admitted)]
OpenEngine = Annotated[Engine, Depends(_engine)]
ExperimentKey = Annotated[Key, Path(examples=["home-ad"])]
