import asyncio
from contextlib import closing
from http.client import HTTPConnection
from unittest.mock import patch

import uvicorn

from manyarms.config import Config
from manyarms.server.app import create_app
from manyarms.server.ports import bind
from manyarms.server.running import UVICORN_OPTIONS, _Server


def test_a_request_that_waits_at_the_port_as_it_closes_is_answered(sqlite_url):
    statuses, shut_down = [], uvicorn.Server.shutdown

    async def arrive(_):
        """It never yields, so the event loop cannot accept the connection."""
        latecomer.request("GET", "/health")

    async def drain(server, sockets):
        try:
            statuses.append((await asyncio.to_thread(latecomer.getresponse)).status)
        finally:
            await shut_down(server, sockets)

    with (
        bind("127.0.0.1", 0) as listener,
        closing(HTTPConnection(*listener.getsockname(), timeout=60)) as latecomer,
        patch.multiple(uvicorn.Server, main_loop=arrive, shutdown=drain),
    ):
        app = create_app(Config(database_url=sqlite_url))
        _Server(uvicorn.Config(app, **UVICORN_OPTIONS)).run([listener])
    assert statuses == [200]
