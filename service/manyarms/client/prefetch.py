"""Choosing with no I/O. A thread, or a task, fetches decisions and reports their sightings."""

import asyncio
import threading
from typing import Any, Self, Unpack

from .answers import Decision
from .arguments import ChoiceOptions, Name, NewArm
from .base import finish
from .stock import Stock, stock_of


class _BasePrefetcher:
    def __init__(self, client: Any, experiment: Name, fallback: Name | NewArm | None) -> None:
        self._client, self._experiment, self._fallback = client, str(experiment), fallback


class Prefetcher(_BasePrefetcher):
    """Make one and share it, among threads and forked workers too."""

    def choose(self, **options: Unpack[ChoiceOptions]) -> Decision:
        """As `Client.choose`, which it calls if it has no decision in hand for this request."""
        stock = stock_of(self._client)
        if (decision := stock.take(self._experiment, **options)) is None:
            with stock.lock:
                if not (stock.worker and stock.worker.is_alive()):
                    # Python waits for such a thread at its exit, even where it runs no `atexit`.
                    stock.worker = threading.Thread(target=self._work, args=[stock], daemon=False)
                    stock.worker.start()
            decision = self._client.choose(self._experiment, fallback=self._fallback, **options)
            stock.note_agent(options.get("user_agent"), decision)
        return decision

    def close(self) -> None:
        """Drops the unused decisions, and reports the sightings that are left."""
        finish(stock_of(self._client).drop(self._client, self._experiment))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _work(self, stock: Stock) -> None:
        finish(stock.work(self._client, threading.main_thread()))


class AsyncPrefetcher(_BasePrefetcher):
    """The methods of `Prefetcher`, as coroutines. It needs asyncio."""

    async def choose(self, **options: Unpack[ChoiceOptions]) -> Decision:
        client, stock = self._client, stock_of(self._client)
        if (decision := stock.take(self._experiment, **options)) is None:
            with stock.lock:
                if not stock.worker or stock.worker.done() or stock.worker.get_loop().is_closed():
                    work = stock.work(client, threading.current_thread())
                    stock.worker = asyncio.create_task(work)
            decision = await client.choose(self._experiment, fallback=self._fallback, **options)
            stock.note_agent(options.get("user_agent"), decision)
        return decision

    async def aclose(self) -> None:
        await stock_of(self._client).drop(self._client, self._experiment)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
