"""uvicorn's HTTP protocol, made proof against slow and idle clients.

uvicorn times out only the pause between two requests. Left at that, a client could hold a
connection for ever by sending nothing, sending slowly, or not reading its answer.
"""

import asyncio
import sys
from functools import cache
from itertools import islice
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024
MAX_CONNECTIONS = 10_000
STALL_SECONDS = 30.0
"""A request has this long to arrive, and its answer as long to be read, or up to twice that."""

_FILES_KEPT_FREE = 100


@cache
def connection_limit() -> int:
    """Also raises the process's limit on open files, as far as is useful and allowed."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS + _FILES_KEPT_FREE
    if 0 <= allowed < wanted:
        allowed = wanted if most == resource.RLIM_INFINITY else min(wanted, most)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, most))
        return allowed - _FILES_KEPT_FREE
    return MAX_CONNECTIONS


class _Joining:
    """A transport that sends an answer's head along with its body, in one system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.writes = 0
        self.is_closing = transport.is_closing
        self.abort = transport.abort

    def write(self, data: bytes) -> None:
        if not self._head and data.startswith(b"HTTP/1.1 200 "):
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""
            self.writes += 1

    def flush(self) -> None:
        if self._head:
            self.write(b"")

    def close(self) -> None:
        if not self.is_closing():
            self.flush()
        self._transport.close()


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._joining = _Joining(transport)
        self.transport = cast(asyncio.Transport, self._joining)
        self._head_bytes = 0
        self._opened = self.loop.time()
        self._check = self.loop.call_later(STALL_SECONDS, self._end_if_stalled, 0)
        if len(self.connections) > connection_limit():
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        cycle = self.cycle
        super().data_received(data)
        if self.cycle is not cycle:
            self._head_bytes = 0
        elif cycle is None or cycle.scope is not self.scope:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(f"The headers may take {MAX_HEAD_BYTES} bytes at most.")

    def on_response_complete(self) -> None:
        self._joining.flush()
        super().on_response_complete()

    def _waits_for_client(self) -> bool:
        cycle = self.cycle
        return cycle is None or cycle.response_complete or cycle.more_body or self.flow.write_paused

    def _end_if_stalled(self, stuck_at: int | None) -> None:
        """Ends a connection that two checks running find waiting, with nothing sent in between.

        One that is merely idle between two requests is left to uvicorn's own timer.
        """
        idle = self.timeout_keep_alive_task is not None and not self.transport.is_closing()
        writes = self._joining.writes if self._waits_for_client() and not idle else None
        if writes is not None and writes == stuck_at:
            self.transport.abort()
        else:
            self._check = self.loop.call_later(STALL_SECONDS, self._end_if_stalled, writes)

    def _make_room(self) -> None:
        """Ends the least useful of a few connections, so that newcomers always get in."""
        some = cast(list[Connection], list(islice(self.connections, 32)))
        waiting = [each for each in some if each is not self and each._waits_for_client()]
        victim = min(waiting, key=lambda c: (c._joining.writes > 0, c._opened), default=self)
        self.connections.discard(victim)
        victim.transport.abort()
