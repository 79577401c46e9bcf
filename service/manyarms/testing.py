"""The real service on a thread of this process, for tests. Pytest has it as `manyarms_service`."""

import asyncio
import secrets
import socket
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import httpx
import uvicorn
from anyio.from_thread import BlockingPortal, start_blocking_portal

from manyarms.api import Api
from manyarms.config import Config
from manyarms.errors import DatabaseAway
from manyarms.server.app import create_app
from manyarms.server.ports import bind, url_of
from manyarms.server.protocol import Connection
from manyarms.server.running import UVICORN_OPTIONS

# A busy test machine, or a debugger, must not be taken for a hung database.
_PATIENCE_SECONDS = 3600


class InProcessTransport(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """Reaches the service without a socket, for `httpx.Client` and `httpx.AsyncClient` alike."""

    def __init__(self, app: Api, portal: BlockingPortal) -> None:
        self._transport = httpx.ASGITransport(app, raise_app_exceptions=False)
        self._portal = portal

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        request.read()
        return self._portal.call(self._exchange, request)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        await request.aread()
        return await asyncio.wrap_future(self._portal.start_task_soon(self._exchange, request))

    async def _exchange(self, request: httpx.Request) -> httpx.Response:
        response = await self._transport.handle_async_request(request)
        stream = httpx.ByteStream(b"".join([chunk async for chunk in response.aiter_raw()]))
        return httpx.Response(response.status_code, headers=response.headers, stream=stream)


class Service:
    """Use it in a `with` block. It starts empty, on a temporary SQLite file and a free port.

    `settings` are those of the environment, in lower case and without `MANYARMS_`. The
    environment itself is not read, so a test cannot reach a production database by accident.
    """

    def __init__(self, *, seed: int | None = 0, port: int = 0, **settings: Any) -> None:
        self.admin_key: str = settings.pop("admin_key", f"ma_admin_{secrets.token_hex(24)}")
        self._settings = {"seed": seed, "patience_seconds": _PATIENCE_SECONDS, **settings}
        self._port = port
        self._advanced = 0.0
        self._portal: BlockingPortal | None = None
        self._cleanup = ExitStack()

    def now(self) -> float:
        """The service's time, in epoch seconds."""
        return time.time() + self._advanced

    def advance(self, seconds: float) -> None:
        """Moves the service's clock forward, and waits for whatever that makes due."""
        if not seconds >= 0:
            raise ValueError(f"The clock only moves forward, not by {seconds} seconds")
        self._advanced += seconds
        if self._portal:
            # Time passes during an outage too.
            with suppress(DatabaseAway):
                self._portal.call(self.app.housekeeper.catch_up)

    def client(self, key: str | None = None) -> httpx.Client:
        """An in-process client with the admin key, or with `key`."""
        headers = {"authorization": f"Bearer {key or self.admin_key}"}
        return httpx.Client(base_url=self.url, headers=headers, transport=self.transport)

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            listener = cleanup.enter_context(bind("127.0.0.1", self._port))
            folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="manyarms-")))
            settings = {
                **{name: field.default for name, field in Config.model_fields.items()},
                "database_url": f"sqlite:///{folder / 'manyarms.db'}",
                "admin_key": self.admin_key,
                **self._settings,
            }
            self.app = create_app(Config(**settings), self.now)
            options = uvicorn.Config(self.app, **UVICORN_OPTIONS)
            loop = {"loop_factory": options.get_loop_factory()}
            portal = cleanup.enter_context(start_blocking_portal(backend_options=loop))
            # A request whose caller was interrupted must not hold up the end.
            cleanup.callback(portal.call, partial(portal.stop, cancel_remaining=True))
            for part in self.app.housekeeper.running(), _listening(options, listener):
                cleanup.enter_context(portal.wrap_async_context_manager(part))
            self.url, self.database = url_of(listener), self.app.engine.database
            self.transport = InProcessTransport(self.app, portal)
            self._cleanup, self._portal = cleanup.pop_all(), portal
        return self

    def __exit__(self, *_: object) -> None:
        self._portal = None
        self._cleanup.close()


@asynccontextmanager
async def _listening(options: uvicorn.Config, listener: socket.socket) -> AsyncIterator[None]:
    """At the end it hangs up on idle and busy connections alike, without uvicorn's pauses."""
    server = uvicorn.Server(options)
    options.load()
    await server.on_tick(0)
    state = server.server_state
    protocol = partial(Connection, options, state, {})
    loop = asyncio.get_running_loop()
    with closing(await loop.create_server(protocol, sock=listener, backlog=options.backlog)):
        yield
    for connection in list(state.connections):
        connection.transport.abort()
    if state.tasks:
        await asyncio.wait(state.tasks, timeout=options.timeout_graceful_shutdown)
