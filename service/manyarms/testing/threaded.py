"""uvicorn on a thread of this process."""

import asyncio
import socket
import threading
from concurrent.futures import Future

import uvicorn


class ThreadedServer(uvicorn.Server):
    """Starts and stops when it is told to, where uvicorn's own would be polled."""

    def start(self, listener: socket.socket) -> asyncio.AbstractEventLoop:
        self._listening: Future[asyncio.AbstractEventLoop] = Future()
        self._stopping: Future[None] = Future()
        self._thread = threading.Thread(
            target=self._run, args=[listener], name="manyarms-service", daemon=True
        )
        self._thread.start()
        return self._listening.result()

    def stop(self) -> None:
        self._stopping.set_result(None)
        self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        try:
            self.run([listener])
        except (Exception, SystemExit) as error:
            if self._listening.done():
                raise
            self._listening.set_exception(RuntimeError(f"The service did not start: {error!r}"))

    async def main_loop(self) -> None:
        await self.on_tick(0)
        self._listening.set_result(asyncio.get_running_loop())
        await asyncio.wrap_future(self._stopping)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Hangs up on idle and busy connections alike, without uvicorn's pauses."""
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        if tasks := self.server_state.tasks:
            await asyncio.wait(tasks, timeout=self.config.timeout_graceful_shutdown)
        await self.lifespan.shutdown()
