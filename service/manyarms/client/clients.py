"""The two clients. They differ only in how they wait."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Self

import anyio
import anyio.lowlevel
import httpx
from httpx import AsyncBaseTransport, BaseTransport

from .arguments import Name, NewArm
from .management import ManagementMethods
from .prefetch import AsyncPrefetcher, Prefetcher
from .traffic import TrafficMethods


class Client(TrafficMethods[BaseTransport], ManagementMethods[BaseTransport]):
    """Keeps its connections open, so make one and share it among threads."""

    _pools: dict[int, httpx.Client]

    def prefetch(self, experiment: Name, *, fallback: Name | NewArm | None = None) -> Prefetcher:
        """Makes this experiment's choices with no I/O, from decisions that it fetches ahead."""
        return Prefetcher(self, experiment, fallback)

    async def _send(self, request: dict[str, Any], file: Path | None) -> httpx.Response:
        with self._pool().stream(**request) as response:
            if file and response.is_success:
                with _whole_or_not_at_all(file) as draft:
                    draft.writelines(response.iter_bytes())
            else:
                response.read()
        return response

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def _pool(self) -> httpx.Client:
        """Forked workers that shared their parent's connections would read each other's answers."""
        pools, process = self._pools, os.getpid()
        return pools.get(process) or pools.setdefault(process, httpx.Client(**self._pool_options))

    def close(self) -> None:
        if (stock := self._stocks.pop(os.getpid(), None)) and stock.worker:
            stock.is_closed = True
            stock.worker.join()
        if http := self._pools.pop(os.getpid(), None):
            http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(TrafficMethods[AsyncBaseTransport], ManagementMethods[AsyncBaseTransport]):
    """The methods of `Client`, as coroutines. It may be used from any number of event loops."""

    _pools: dict[object, tuple[httpx.AsyncClient, AsyncGenerator[None]]]

    def prefetch(
        self, experiment: Name, *, fallback: Name | NewArm | None = None
    ) -> AsyncPrefetcher:
        return AsyncPrefetcher(self, experiment, fallback)

    async def _send(self, request: dict[str, Any], file: Path | None) -> httpx.Response:
        async with (await self._pool()).stream(**request) as response:
            if file and response.is_success:
                with _whole_or_not_at_all(file) as draft:
                    async for chunk in response.aiter_bytes():
                        draft.write(chunk)
            else:
                await response.aread()
        return response

    async def _sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def _pool(self) -> httpx.AsyncClient:
        """A connection works only on the event loop that opened it."""
        loop = _running_loop()
        if loop not in self._pools:
            for other in list(self._pools):
                if isinstance(other, asyncio.AbstractEventLoop) and other.is_closed():
                    self._pools.pop(other, None)
            http = httpx.AsyncClient(**self._pool_options)
            closer = self._close_with_loop(loop, http)
            self._pools[loop] = http, closer
            await anext(closer)
        return self._pools[loop][0]

    async def _close_with_loop(self, loop: object, http: httpx.AsyncClient) -> AsyncGenerator[None]:
        """A loop has no hook for its end, but `asyncio.run` then closes the open generators."""
        try:
            yield
        finally:
            self._pools.pop(loop, None)
            await http.aclose()

    async def aclose(self) -> None:
        if (stock := self._stocks.pop(os.getpid(), None)) and stock.worker:
            stock.is_closed = True
            if stock.worker.get_loop() is _running_loop():
                await asyncio.wait([stock.worker])
            else:
                await stock.drop(self)
        if pool := self._pools.get(_running_loop()):
            _, closer = pool
            await closer.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _running_loop() -> object:
    return anyio.lowlevel.current_token().native_token


@contextmanager
def _whole_or_not_at_all(path: Path) -> Iterator[BinaryIO]:
    with TemporaryDirectory(dir=path.parent) as folder:
        with (draft := Path(folder, path.name)).open("wb") as file:
            yield file
        draft.replace(path)
