"""What could not have a commit of its own, and waits in memory for `flush`, through any outage.

Clicks and returns are also kept in the spool, since nobody will send them again.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from manyarms.errors import DatabaseAway, InternalError, Overloaded
from manyarms.writer.spool import Entry, Spool

Kind = Literal["clicks", "returns", "diagnostics"]

_MOST_OF_A_KIND = 100_000
"""It keeps the memory that an outage takes to some tens of megabytes."""
_WRITTEN_AT_ONCE = 500
"""A quarter of the largest commit, so that traffic goes on while the backlog is written."""
_GRACE_SECONDS = 3.0
"""How long a stop waits for the database. Docker kills a container ten seconds after asking."""
_RETRY_SECONDS = 0.5

logger = logging.getLogger(__name__)


class Waiting(NamedTuple):
    key: Any
    since: float
    """When it was first added."""
    times: int


class Backlog:
    """It lives on the event loop. A click's key is its decision id."""

    def __init__(
        self,
        writers: Mapping[Kind, Callable[[list[Waiting]], Awaitable[object]]],
        folder: Path,
        secret: bytes,
    ) -> None:
        self._writers = writers
        self._waiting: dict[Kind, dict[Hashable, tuple[float, int]]] = {k: {} for k in writers}
        self._dropped: Counter[Kind] = Counter()
        self._flushing = {kind: asyncio.Lock() for kind in writers}
        self._spool = Spool(folder, secret)
        self._is_spooled = False

    def add(self, kind: Kind, key: Hashable, now: float = 0.0) -> None:
        waiting = self._waiting[kind]
        since, times = waiting.get(key, (now, 0))
        if not times and len(waiting) >= _MOST_OF_A_KIND:
            self._dropped[kind] += 1
            return
        waiting[key] = since, times + 1
        if not times and kind != "diagnostics":
            self._spool.append((kind, key, now))
            self._is_spooled = True

    async def flush(self) -> None:
        """Writes all that was waiting when it began. If that fails, the rest goes on waiting."""
        for kind in self._waiting:
            await self.write(kind)
        self._report_dropped()
        if self._is_spooled:
            await self._rewrite_spool()

    async def write(self, kind: Kind) -> None:
        async with self._flushing[kind]:
            keys = list(waiting := self._waiting[kind])
            for start in range(0, len(keys), _WRITTEN_AT_ONCE):
                items = [Waiting(k, *waiting[k]) for k in keys[start : start + _WRITTEN_AT_ONCE]]
                # The writer has logged the fault, and another try would only repeat it.
                with suppress(InternalError):
                    await self._writers[kind](items)
                for key, since, written in items:
                    if added_meanwhile := waiting.pop(key)[1] - written:
                        waiting[key] = since, added_meanwhile

    async def take_over(self) -> None:
        """Adds all that other processes have waiting in this folder, even past the limit."""
        for kind, key, since in await self._spool.take_over():
            self._waiting[kind].setdefault(key, (since, 1))
            self._is_spooled = True

    async def close(self) -> None:
        self._report_dropped()
        if self._is_spooled:
            await self._flush_for_the_last_time()
        self._spool.close()

    async def _flush_for_the_last_time(self) -> None:
        """Tries the database a little longer, since the folder may not outlast the process."""
        saved = await self._rewrite_spool()
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                while self._is_spooled:
                    try:
                        await self.flush()
                    except (DatabaseAway, Overloaded):
                        await asyncio.sleep(_RETRY_SECONDS)
        for kind, count in Counter(kind for kind, _, _ in self._to_spool()).items():
            if saved:
                logger.warning("%d %s wait in %s for the next start", count, kind, saved.parent)
            else:
                logger.error("%d %s are lost: the database is still away", count, kind)

    async def _rewrite_spool(self) -> Path | None:
        entries = self._to_spool()
        self._is_spooled = bool(entries)
        return await self._spool.replace(entries)

    def _to_spool(self) -> list[Entry]:
        return [
            (kind, key, since)
            for kind, waiting in self._waiting.items()
            if kind != "diagnostics"
            for key, (since, _) in waiting.items()
        ]

    def _report_dropped(self) -> None:
        for kind, count in self._dropped.items():
            logger.error("%d %s are lost: too many were waiting", count, kind)
        self._dropped.clear()
