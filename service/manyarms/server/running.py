"""Runs the app under uvicorn."""

import asyncio
import ctypes
import gc
import logging
import os
import platform
import socket
import sys
from contextlib import suppress
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, cast

import uvicorn

from manyarms.api import Api
from manyarms.config import Config
from manyarms.errors import StartupError
from manyarms.progress import progress_bar
from manyarms.server.app import create_app
from manyarms.server.ports import bind, url_of, waiting_at
from manyarms.server.protocol import Connection
from manyarms.server.workers import supervise
from manyarms.store import database_at
from manyarms.telemetry.logs import set_up_logs
from manyarms.telemetry.metrics import WORKERS_FOLDER

logger = logging.getLogger(__name__)

_M_ARENA_MAX = -8
"""From glibc's `malloc.h`."""
UVICORN_OPTIONS: dict[str, Any] = {
    # An access log would hold browser keys, user ids and decision ids.
    "access_log": False,
    # The one place that needs a visitor's address reads the proxy's headers itself.
    "proxy_headers": False,
    "server_header": False,
    "http": Connection,
    "ws": "none",
    "log_config": None,
    "lifespan": "on",
    # Longer than a proxy keeps an idle connection, so that it never reuses one that is closing.
    "timeout_keep_alive": 75,
    "timeout_graceful_shutdown": 10,
}


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        database = cast(Api, self.config.app).engine.database
        for listener in sockets or ():
            logger.info("Serving %s from %s", url_of(listener), database)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stops listening before it drains, so that a proxy takes new requests elsewhere.

        uvicorn's own listens to the end, and then drops requests that it has yet to read.
        """
        # Closing a port resets the connections that wait there, so those are taken in first.
        latecomers = [late for listener in sockets or () for late in waiting_at(listener)]
        for server in self.servers:
            server.close()
        logger.info("Stopping")
        protocol = partial(Connection, self.config, self.server_state, self.lifespan.state)
        for latecomer in latecomers:
            await asyncio.get_running_loop().connect_accepted_socket(protocol, latecomer)
        await super().shutdown(sockets)


def serve(config: Config, host: str, port: int, workers: int) -> None:
    # The port comes first, so that a mistake there leaves no database behind.
    with bind(host, port) as listener, suppress(KeyboardInterrupt):
        if workers == 1:
            _run(config, listener)
            return
        set_up_logs()
        _try_for_workers(config)
        with TemporaryDirectory(prefix="manyarms-metrics-") as os.environ[WORKERS_FOLDER]:
            supervise(partial(_run_as_worker, config), listener, workers)


def _try_for_workers(config: Config) -> None:
    """What cannot work fails here, once, rather than in each worker again and again."""
    if not database_at(config.database_url).shared:
        raise StartupError("More than one worker needs PostgreSQL: set MANYARMS_DATABASE_URL.")
    if config.seed is not None:
        raise StartupError("A seed needs a single worker: several would repeat each other's draws.")
    create_app(config, progress=progress_bar).engine.database.close()


def _run_as_worker(config: Config, listener: socket.socket) -> None:
    with suppress(KeyboardInterrupt):
        try:
            _run(config, listener)
        except StartupError as error:
            logger.error("%s", error)


def _share_heaps() -> None:
    """By default glibc gives each thread a heap, and each keeps the memory that it has freed."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)


def _run(config: Config, listener: socket.socket) -> None:
    """Serves until a signal comes, in a process that is tuned to do nothing else."""
    set_up_logs()
    _share_heaps()
    app = create_app(config, progress=progress_bar)
    # Nearly all that a request allocates is freed by its reference count.
    gc.freeze()
    gc.set_threshold(50_000)
    # The writer needs the GIL back after each statement, and every request waits for the writer.
    sys.setswitchinterval(0.0002)
    options = uvicorn.Config(app, timeout_lame_duck=config.drain_seconds, **UVICORN_OPTIONS)
    _Server(options).run([listener])
