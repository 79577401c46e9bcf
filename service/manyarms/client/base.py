"""Calling the service, written once for both clients.

Every method is written as a coroutine. `Client` blocks where `AsyncClient` awaits, so its
coroutines never suspend, and `finish` runs them without an event loop.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import wraps
from pathlib import Path
from random import SystemRandom
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast, get_origin, overload
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter, create_model
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from .errors import InvalidRequest, Unavailable, error_for

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Transport = TypeVar("Transport")
Pending = Coroutine[Any, Any, Result]

_API_NAMES = {"start": "from", "end": "to"}
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_PASSING_FAULTS = (None, 502, 503, 504)
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2.0


class BaseClient(ABC, Generic[Transport]):
    def __init__(
        self,
        url: str,
        key: str,
        *,
        timeout: float = 1.0,
        slow_timeout: float = 30.0,
        retries: int = 2,
        transport: Transport | None = None,
    ) -> None:
        """`timeout` is for single choices and rewards, and `slow_timeout` for all the rest."""
        if httpx.URL(url).scheme not in ("http", "https"):
            raise ValueError(f"The URL should start with http:// or https://, unlike {url!r}")
        # A key that was read from a file ends in a newline.
        headers = {"authorization": f"Bearer {key}".strip(), "content-type": "application/json"}
        # Loading the certificates takes longer than a call, so all pools share them. A transport
        # has its own.
        verify = transport is not None or httpx.create_ssl_context()
        self._pool_options: Any = {"headers": headers, "transport": transport, "verify": verify}
        self._pools: dict[Any, Any] = {}
        self._stocks: dict[int, Any] = {}
        self._url = url.rstrip("/")
        self._timeout = timeout
        self._slow_timeout = slow_timeout
        self._retries = retries

    @abstractmethod
    async def _send(self, request: dict[str, Any], file: Path | None) -> httpx.Response:
        """Given a `file`, a successful answer is streamed into it."""

    @abstractmethod
    async def _sleep(self, seconds: float) -> None: ...

    async def _call(
        self,
        method: str,
        path: str,
        read: Callable[[bytes], Result],
        fields: Mapping[str, Any],
        *,
        timeout: float | None = None,
        idempotent: bool = False,
        retry: bool = True,
        file: Path | None = None,
    ) -> Result:
        """`idempotent` says that a write may arrive twice without harm."""
        request = {"method": method, "url": self._url + path, **_encoded(method, fields)}
        request["timeout"] = timeout or self._slow_timeout
        retried = 0
        while True:
            try:
                return await self._attempt(request, read, file)
            except Unavailable as error:
                is_harmless = (idempotent or method == "GET") and error.status in _PASSING_FAULTS
                is_safe = is_harmless or isinstance(error.__cause__, _NEVER_SENT)
                if not (retry and is_safe and retried < self._retries):
                    raise
            longest = min(_FIRST_PAUSE_SECONDS * 2.0**retried, _LONGEST_PAUSE_SECONDS)
            await self._sleep(SystemRandom().uniform(longest / 2, longest))
            retried += 1

    async def _attempt(
        self, request: dict[str, Any], read: Callable[[bytes], Result], file: Path | None
    ) -> Result:
        try:
            response = await self._send(request, file)
        except httpx.RequestError as error:
            code = "timeout" if isinstance(error, httpx.TimeoutException) else "unreachable"
            raise Unavailable(code, f"The service did not answer: {error!r}") from error
        status = response.status_code
        try:
            if response.is_success:
                return read(b"" if file else response.content)
            problem = response.json()
            raise error_for(problem["code"], problem["detail"], status)
        except (ValueError, LookupError, TypeError) as error:
            detail = f"A {status} came that is not manyarms's. Check the URL and any proxy."
            raise Unavailable("bad_response", detail, status) from error


AnyClient = BaseClient[Any]


def _encoded(method: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    fields = {_API_NAMES.get(name, name): value for name, value in fields.items()}
    try:
        if method not in ("GET", "DELETE"):
            return {"content": to_json(fields)}
        given = {name: value for name, value in fields.items() if value is not None}
        return {"params": to_jsonable_python(given)}
    except PydanticSerializationError as error:
        raise _invalid(f"A value is not JSON: {error}") from error


def segment(name: object, *, slashes: bool = False) -> str:
    """A name as part of a path. Dots are escaped too, or "." and ".." would be resolved away."""
    text = str(name)
    # The server unescapes a path before it routes, so these would reach some other route.
    if not text or ("/" in text and not slashes):
        raise _invalid(f"{text!r} is no key: it is empty or has a '/'.")
    return quote(text, safe="").replace(".", "%2E")


def _invalid(detail: str) -> InvalidRequest:
    return InvalidRequest("invalid_request", detail, 422)


def reader(kind: Any, under: str | None = None) -> Callable[[bytes], Any]:
    """Reads an answer as this type, or only its field `under`."""
    if under:
        fields: Any = {under: kind}
        whole = create_model("Answer", **fields)
        return lambda content: getattr(whole.model_validate_json(content), under)
    if kind is None:
        return lambda _: None
    return bytes.decode if kind is str else TypeAdapter(kind).validator.validate_json


def finish(coroutine: Pending[Result]) -> Result:
    """Runs a coroutine of the blocking client."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return cast(Result, finished.value)
    raise RuntimeError("The blocking client has awaited something")


class operation(Generic[Arguments, Result]):
    """Decorates a method, which then blocks on `Client`, and is a coroutine on `AsyncClient`."""

    def __init__(self, method: Callable[Concatenate[Any, Arguments], Pending[Result]]) -> None:
        @wraps(method)
        def blocking(client: Any, /, *args: Any, **kwargs: Any) -> Result:
            return finish(method(client, *args, **kwargs))

        self._blocking, self._awaitable = blocking, method

    @overload
    def __get__(
        self, client: AbstractContextManager[Any], owner: Any
    ) -> Callable[Arguments, Result]: ...

    @overload
    def __get__(
        self, client: AbstractAsyncContextManager[Any], owner: Any
    ) -> Callable[Arguments, Pending[Result]]: ...

    def __get__(self, client: Any, owner: Any) -> Any:
        method = self._awaitable if hasattr(owner, "__aenter__") else self._blocking
        return method.__get__(client, owner)


def route(
    method: str,
    path: str,
    *,
    under: str | None = None,
    idempotent: bool = False,
    urgent: bool = False,
) -> Callable[[Callable[Concatenate[Any, Arguments], Result]], operation[Arguments, Result]]:
    """Makes an operation of a signature. An `urgent` one has the short timeout.

    The arguments that the path does not name are the query or the body, and the answer is read
    as the return type.
    """

    def decorate(declared: Callable[..., Any]) -> Any:
        signature = inspect.signature(declared)
        read = reader(signature.return_annotation, under)

        @wraps(declared)
        async def call(client: AnyClient, /, *args: Any, **kwargs: Any) -> Any:
            fields = _fields(signature.bind(client, *args, **kwargs))
            names = {name: segment(fields.pop(name)) for name in [*fields] if f"{{{name}}}" in path}
            timeout = client._timeout if urgent else None
            return await client._call(
                method, path.format_map(names), read, fields, timeout=timeout, idempotent=idempotent
            )

        return operation(call)

    return decorate


def _fields(bound: inspect.BoundArguments) -> dict[str, Any]:
    bound.apply_defaults()
    fields = {}
    for name, parameter in list(bound.signature.parameters.items())[1:]:
        value = bound.arguments[name]
        if parameter.kind is parameter.VAR_KEYWORD:
            fields.update(value)
        else:
            fields[name] = list(value) if get_origin(parameter.annotation) is Iterable else value
    return fields
