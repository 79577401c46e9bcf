"""Lets one description of a call be a blocking method here and a coroutine there."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, overload

from .call import Call, Result

Arguments = ParamSpec("Arguments")


class _Blocking(Protocol):
    def _perform(self, call: Call[Result]) -> Result: ...


class _Awaiting(Protocol):
    async def _perform(self, call: Call[Result]) -> Result: ...


class operation(Generic[Arguments, Result]):
    """Decorates a method that returns a `Call`. Calling the method then makes that call."""

    def __init__(self, describe: Callable[Concatenate[Any, Arguments], Call[Result]]) -> None:
        @wraps(describe)
        def blocking(client: _Blocking, *args: Any, **kwargs: Any) -> Result:
            return client._perform(describe(client, *args, **kwargs))

        @wraps(describe)
        async def awaitable(client: _Awaiting, *args: Any, **kwargs: Any) -> Result:
            return await client._perform(describe(client, *args, **kwargs))

        self._blocking, self._awaitable = blocking, awaitable

    @overload
    def __get__(self, client: _Blocking, owner: Any) -> Callable[Arguments, Result]: ...

    @overload
    def __get__(
        self, client: _Awaiting, owner: Any
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...

    def __get__(self, client: Any, owner: Any) -> Any:
        method = self._awaitable if hasattr(owner, "__aenter__") else self._blocking
        return method.__get__(client, owner)
