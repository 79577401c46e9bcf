"""What a connection offers the fast lane in place of ASGI's `receive` and `send`."""

import asyncio
import weakref

from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT

from manyarms.connections import Connection

SHORTCUT = "manyarms.shortcut"
"""Its key in the scope's state."""

_ANSWER = b"HTTP/1.1 200 OK\r\n%bcontent-length: %d\r\n\r\n%b"


class Shortcut(Connection):
    """Spares the commonest requests a second system call, a check of each header, and a timer."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Each scope gets a copy. A strong reference would keep closed connections for a while.
        self.app_state = {**self.app_state, SHORTCUT: weakref.proxy(self)}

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
