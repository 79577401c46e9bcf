"""The real service, on a thread of this process."""

import asyncio
import secrets
import socket
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import httpx
import uvicorn

from manyarms.app import create_app
from manyarms.config import Config
from manyarms.server import UVICORN_OPTIONS
from manyarms.testing.transport import InProcessTransport

# A busy test machine, or a debugger, must not be taken for a hung database.
_PATIENCE_SECONDS = 3600


class Service:
    """Use it in a `with` block. It starts empty, on a temporary SQLite file and a free port.

    `settings` are those of the environment, in lower case and without `MANYARMS_`. The
    environment itself is not read, so a test cannot reach a production database by accident.
    """

    url: str
    transport: InProcessTransport
    """Reaches the service without a socket."""

    def __init__(self, *, seed: int | None = 0, port: int = 0, **settings: Any) -> None:
        self.admin_key: str = settings.pop("admin_key", f"ma_admin_{secrets.token_hex(24)}")
        self._settings = {"seed": seed, "patience_seconds": _PATIENCE_SECONDS, **settings}
        self._port = port
        self._advanced = 0.0
        self._cleanup = ExitStack()

    def now(self) -> float:
        """The service's time, in epoch seconds."""
        return time.time() + self._advanced

    def advance(self, seconds: float) -> None:
        """Moves the service's clock forward."""
        if not seconds >= 0:
            raise ValueError(f"The clock only moves forward, not by {seconds} seconds")
        self._advanced += seconds

    def client(self, key: str | None = None) -> httpx.Client:
        """An in-process client with the admin key, or with `key`."""
        headers = {"authorization": f"Bearer {key or self.admin_key}"}
        return httpx.Client(base_url=self.url, headers=headers, transport=self.transport)

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="manyarms-")))
            settings = {
                **{name: field.default for name, field in Config.model_fields.items()},
                "database_url": f"sqlite:///{folder / 'manyarms.db'}",
                "admin_key": self.admin_key,
                **self._settings,
            }
            app = create_app(Config(**settings), self.now)
            server = _Server(uvicorn.Config(app, port=self._port, **UVICORN_OPTIONS))
            loop, port = server.start()
            cleanup.callback(server.stop)
            self.url, self.transport = f"http://127.0.0.1:{port}", InProcessTransport(app, loop)
            self.app, self.database = app, app.engine.database
            # FastAPI builds its routes at the first request, and parses their source as it does.
            # That must not meet another thread's parsing, which can fail on Python 3.11.
            with self.client() as client:
                client.get("/docs/assets/favicon-32x32.png")
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


class _Server(uvicorn.Server):
    """Starts and stops when it is told to, where uvicorn's own would be polled."""

    def start(self) -> tuple[asyncio.AbstractEventLoop, int]:
        self._listening: Future[tuple[asyncio.AbstractEventLoop, int]] = Future()
        self._stopping: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, name="manyarms-service", daemon=True)
        self._thread.start()
        return self._listening.result()

    def stop(self) -> None:
        self._stopping.set_result(None)
        self._thread.join()

    def _run(self) -> None:
        try:
            self.run()
        except (Exception, SystemExit) as error:
            if self._listening.done():
                raise
            cause = error.__context__ or error
            self._listening.set_exception(RuntimeError(f"The service did not start: {cause}"))

    async def main_loop(self) -> None:
        await self.on_tick(0)
        port = self.servers[0].sockets[0].getsockname()[1]
        self._listening.set_result((asyncio.get_running_loop(), port))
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
