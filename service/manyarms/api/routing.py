"""How routes are declared: each with the roles that may call it and the errors that it can give."""

import logging
from collections.abc import Callable, Collection, Coroutine
from functools import partial
from typing import Annotated, Any
from urllib.parse import parse_qsl

import orjson
from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute

from manyarms.api.bodies import MAX_ADMIN_BODY, MAX_VISITOR_BODY, SMALL_BODY, Bodies, parse_json
from manyarms.api.problems import documented, invalid_fields
from manyarms.auth.access import ADMINS, ANALYSTS, Admitted, Gate, Scoping
from manyarms.client.arguments import Role
from manyarms.errors import (
    DatabaseAway,
    Forbidden,
    InvalidRequest,
    LayerOverlap,
    NotFound,
    Overloaded,
    Problem,
    TooLarge,
    Unauthorized,
)
from manyarms.operations.engine import Engine
from manyarms.schemas.fields import Key

logger = logging.getLogger(__name__)

_ROLES = "x-roles"
_SCOPES_ITSELF = "x-scopes-itself"
_OF_ONE_EXPERIMENT = "/experiments/{key}/", "/ofrep/v1/evaluate/flags/{key}/"
_CREDENTIALS = ("key", "proof")
_ANY_ROUTE = (NotFound, InvalidRequest, DatabaseAway, Overloaded)
_GUARDED_ROUTE = (Unauthorized, Forbidden, TooLarge)


def allow(
    roles: Collection[Role], *problems: type[Problem], scopes_itself: bool = False
) -> dict[str, Any]:
    """Options for a route that takes a key.

    A scoped key is checked against the experiment in the path, and refused if there is none.
    `scopes_itself` lets it in, for a handler that keeps to `call.caller.experiments`.
    """
    scoping = {_SCOPES_ITSELF: True} if scopes_itself else {}
    return {
        "openapi_extra": {_ROLES: sorted(roles), **scoping, "security": [{"key": []}]},
        "responses": documented([*problems, *_ANY_ROUTE, *_GUARDED_ROUTE]),
    }


def anyone(*problems: type[Problem]) -> dict[str, Any]:
    """Options for a route that takes no key."""
    return {"openapi_extra": {_ROLES: []}, "responses": documented(problems)}


def roles_of(route: APIRoute) -> frozenset[Role]:
    """Empty for an open route. A route that does not say is a fault, found at import."""
    return frozenset((route.openapi_extra or {})[_ROLES])


def scoping_of(route: APIRoute) -> Scoping:
    if f"{route.path}/".startswith(_OF_ONE_EXPERIMENT):
        return Scoping.BY_PATH
    return Scoping.BY_HANDLER if _SCOPES_ITSELF in (route.openapi_extra or {}) else Scoping.REFUSED


def check_query(query: bytes, known: Collection[str] = ()) -> None:
    """A filter that was silently dropped would widen what a request reads or destroys."""
    for name, _ in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        if name not in known and name not in _CREDENTIALS:
            raise InvalidRequest(
                f"Unknown query parameter {name[:128]!r}. "
                f"This route takes {', '.join(known) or 'none'}."
            )


def _parse(body: bytearray, route: APIRoute) -> Any:
    """The body as its route's model, which FastAPI then takes as it is."""
    document, field = parse_json(body) if body else None, route.body_field
    if field is None and document:
        name = f"{next(iter(document))[:128]}: Unknown field. " if type(document) is dict else ""
        raise InvalidRequest(f"{name}This route takes no body.")
    if field is None or document is None:
        return None
    model, errors = field.validate(document, loc=("body",))
    if errors:
        try:
            raise invalid_fields(errors)
        finally:
            # A validator's exception refers to this frame. If the frame held it in turn, the
            # body would stay in memory until the garbage collector came round.
            del errors
    return model


class _JsonRequest(Request):
    """Its body is JSON whatever its Content-Type says, since `curl -d` calls it a form."""

    def __init__(self, request: Request, document: Any) -> None:
        others = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        request.scope["headers"] = [*others, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._document = document

    async def body(self) -> bytes:
        """FastAPI only looks whether there is one."""
        return b"" if self._document is None else b"{}"

    async def json(self) -> Any:
        return self._document


class GuardedRoute(APIRoute):
    """Checks the key before it reads the body. With a key, nothing unknown is let through."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler, roles, scoping = super().get_route_handler(), roles_of(self), scoping_of(self)
        parameters = [
            name
            for query in self.dependant.query_params
            # A model stands for its fields.
            for name in getattr(query.field_info.annotation, "model_fields", [query.alias])
        ]

        async def with_body(request: Request) -> Response:
            bodies: Bodies = request.app.state.bodies
            limit = MAX_ADMIN_BODY if roles == ADMINS else MAX_VISITOR_BODY
            async with bodies.read(request.receive, limit) as body:
                parse = partial(_parse, body, self)
                document = await run_in_threadpool(parse) if len(body) > SMALL_BODY else parse()
                body.clear()
                return await handler(_JsonRequest(request, document))

        async def guarded(request: Request) -> Response:
            gate: Gate = request.app.state.gate
            with gate.engine.metrics.request_seconds.labels(self.path).time():
                if roles:
                    request.state.admitted = gate.admit(request.scope, roles, scoping)
                    check_query(request.scope["query_string"], parameters)
                try:
                    response = await (with_body if roles or self.body_field else handler)(request)
                except LayerOverlap as overlap:
                    raise overlap.for_key(request.state.admitted.caller.experiments) from None
            response.headers.setdefault("cache-control", "no-store")
            if roles in (ADMINS, ANALYSTS):
                # The route's template, because the address itself may hold a user id.
                by = request.state.admitted.caller.name
                logger.info("%s %s", request.method, self.path, extra={"by": by})
            return response

        return guarded


def json_answer(answer: dict[str, Any], status: int = 200) -> Response:
    """For an answer that has been made without its route's model."""
    options = orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY
    body = orjson.dumps(answer, default=vars, option=options)
    return Response(body, status, media_type="application/json")


def new_router(tag: str) -> APIRouter:
    return APIRouter(
        route_class=GuardedRoute, tags=[tag], generate_unique_id_function=lambda route: route.name
    )


async def _admitted(request: Request) -> Admitted:
    admitted: Admitted = request.state.admitted
    return admitted


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.gate.engine
    return engine


async def _gate(request: Request) -> Gate:
    gate: Gate = request.app.state.gate
    return gate


OurGate = Annotated[Gate, Depends(_gate)]
Call = Annotated[Admitted, Depends(_admitted)]
OpenEngine = Annotated[Engine, Depends(_engine)]
ExperimentKey = Annotated[Key, Path(examples=["home-ad"])]
