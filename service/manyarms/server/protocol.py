"""uvicorn's HTTP protocol, made proof against slow and idle clients.

uvicorn times out only the pause between two requests. Left at that, a client could hold a
connection for ever by sending nothing, sending slowly, or not reading its answer.
"""

import asyncio
import sys
import weakref
from functools import cache
from itertools import islice
from typing import Any, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from manyarms.api.shortcut import SHORTCUT

MAX_HEAD_BYTES = 64 * 1024
MAX_CONNECTIONS = 10_000
STALL_SECONDS = 30.0
"""A request has this long to arrive, and its answer as long to be read, or up to twice that."""

_FILES_KEPT_FREE = 100
_ANSWER = b"HTTP/1.1 200 OK\r\n%bcontent-length: %d\r\n\r\n%b"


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


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._progress = 0
        """Goes up whenever the client has taken an answer, or a part of one."""
        self._resting = False
        """Whether it is idle after an answer that did not start uvicorn's timer."""
        self._answering: RequestResponseCycle | None = None
        self._head_bytes = 0
        self._opened = self.loop.time()
        self._check = self.loop.call_later(STALL_SECONDS, self._end_if_stalled, 0)
        # Each scope gets a copy. A strong reference would keep closed connections for a while.
        self.app_state = {**self.app_state, SHORTCUT: weakref.proxy(self)}
        if len(self.connections) > connection_limit():
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._check.cancel()
        # uvicorn tells only the last request, which may be waiting behind the one being answered.
        if self._answering:
            self._answering.disconnected = True
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        cycle, self._resting = self.cycle, False
        self._unset_keepalive_if_required()
        unparsed = data
        while unparsed:
            try:
                self.parser.feed_data(unparsed)
            except HttpParserUpgrade as offer:
                unparsed = self._decline_upgrade(unparsed[offer.args[0] :])
                continue
            except HttpParserError:
                self.send_400_response("This is not a valid HTTP request.")
            break
        if self.cycle is not cycle:
            self._head_bytes = 0
        elif cycle is None or cycle.scope is not self.scope:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(f"The headers may take {MAX_HEAD_BYTES} bytes at most.")

    def small_body(self) -> bytearray | None:
        """The request's body, if it is small and has arrived whole."""
        cycle = self.cycle
        unfit = self.pipeline or cycle.more_body or len(cycle.body) > HIGH_WATER_LIMIT
        return None if unfit else cycle.body

    def answer(self, headers: bytes, body: bytes) -> bool:
        """Sends a 200. False if it has to go through `send`."""
        cycle, flow = self.cycle, self.flow
        if self.pipeline or flow.read_paused or flow.write_paused or not cycle.keep_alive:
            return False
        if self.transport.is_closing():
            return False
        for name, value in self.server_state.default_headers:
            headers += b"%b: %b\r\n" % (name, value)
        self.transport.write(_ANSWER % (headers, len(body), body))
        cycle.response_started = cycle.response_complete = self._resting = True
        self._progress += 1
        return True

    def on_response_complete(self) -> None:
        self._progress += 1
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._progress += 1
        super().resume_writing()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    def _should_upgrade(self) -> bool:
        """Has uvicorn leave alone a request that offers another protocol."""
        return True

    def _decline_upgrade(self, rest: bytes) -> bytes:
        """The request without its offer, to be parsed again: the parser has skipped its body.

        Clients such as `curl --http2` make this offer on every new connection.
        """
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        kept = [header for header in self.headers if header[0] != b"upgrade"]
        if len(kept) == len(self.headers):
            self.send_400_response("This service speaks only HTTP/1.1, and opens no tunnel.")
            return b""
        lines = [b"%b %b HTTP/%b" % (method, self.url, version), *(b"%b: %b" % h for h in kept)]
        self.parser = HttpRequestParser(self)
        return b"\r\n".join([*lines, b"", rest])

    def _waits_for_client(self) -> bool:
        cycle = self.cycle
        return cycle is None or cycle.response_complete or cycle.more_body or self.flow.write_paused

    def _end_if_stalled(self, stuck_at: int | None) -> None:
        """Ends a connection that two checks running find waiting, with nothing sent in between.

        One that is merely idle between two requests is left to uvicorn's own timer.
        """
        if self._resting:
            self._resting = False
            super().on_response_complete()
        idle = self.timeout_keep_alive_task is not None and not self.transport.is_closing()
        progress = self._progress if self._waits_for_client() and not idle else None
        if progress is not None and progress == stuck_at:
            self.transport.abort()
        else:
            self._check = self.loop.call_later(STALL_SECONDS, self._end_if_stalled, progress)

    def _make_room(self) -> None:
        """Ends the least useful of a few connections, so that newcomers always get in."""
        some = cast(list[Connection], list(islice(self.connections, 32)))
        waiting = [each for each in some if each is not self and each._waits_for_client()]
        victim = min(waiting, key=lambda c: (c._progress > 0, c._opened), default=self)
        self.connections.discard(victim)
        victim.transport.abort()
