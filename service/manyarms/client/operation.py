"""Lets one description of a call be a blocking method here and a coroutine there."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, overload

from manyarms.client.call import Call, Result

if TYPE_CHECKING:
    from manyarms.client.clients import AsyncClient, Client

Arguments = ParamSpec("Arguments")


class operation(Generic[Arguments, Result]):
    """Decorates a method that returns a `Call`. Calling the method then makes that call."""

    def __init__(self, describe: Callable[Concatenate[Any, Arguments], Call[Result]]) -> None:
        @wraps(describe)
        def blocking(client: "Client", *args: Any, **kwargs: Any) -> Result:
            return client._perform(describe(client, *args, **kwargs))

        @wraps(describe)
        async def awaitable(client: "AsyncClient", *args: Any, **kwargs: Any) -> Result:
            return await client._perform(describe(client, *args, **kwargs))

        self._blocking, self._awaitable = blocking, awaitable

    @overload
    def __get__(self, client: "Client", owner: Any) -> Callable[Arguments, Result]: ...

    @overload
    def __get__(
        self, client: "AsyncClient", owner: Any
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...

    def __get__(self, client: Any, owner: Any) -> Any:
        method = self._awaitable if hasattr(owner, "__aenter__") else self._blocking
        return method.__get__(client, owner)
