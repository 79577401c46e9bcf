"""Runs the app under uvicorn."""

import gc
import os
import socket
import sys
from contextlib import closing, suppress
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn

from manyarms.admin_key import admin_key
from manyarms.api import Api
from manyarms.app import create_app
from manyarms.config import Config
from manyarms.connections import Connection
from manyarms.errors import StartupError
from manyarms.logs import set_up_logs
from manyarms.metrics import WORKERS_FOLDER
from manyarms.store import database_at
from manyarms.store.migrate import migrate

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
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stops listening before it drains, so that a proxy takes new requests elsewhere.

        uvicorn's own listens to the end, and then drops requests that it has yet to read.
        """
        for listener in self.servers:
            listener.close()
        await super().shutdown(sockets)


def serve(config: Config, host: str, port: int, workers: int) -> None:
    options = {"host": host, "port": port, "workers": workers, **UVICORN_OPTIONS}
    options["timeout_lame_duck"] = config.drain_seconds
    if workers == 1:
        with suppress(KeyboardInterrupt):
            _Server(uvicorn.Config(load_app(config), **options)).run()
        return
    set_up_logs()
    # Fail here, once and clearly, rather than in each worker.
    with closing(database_at(config.database_url)) as database:
        if not database.shared:
            raise StartupError("More than one worker needs PostgreSQL: set MANYARMS_DATABASE_URL.")
        admin_key(config, database)
        migrate(database)
    if config.seed is not None:
        raise StartupError("A seed needs a single worker: several would repeat each other's draws.")
    target = f"{__name__}:{load_app.__name__}"
    with TemporaryDirectory(prefix="manyarms-metrics-") as os.environ[WORKERS_FOLDER]:
        uvicorn.run(target, factory=True, **options)


def load_app(config: Config | None = None) -> Api:
    """The app, in a process that is tuned to do nothing else."""
    set_up_logs()
    app = create_app(config or Config())
    # Nearly all that a request allocates is freed by its reference count.
    gc.freeze()
    gc.set_threshold(50_000)
    # The writer needs the GIL back after each statement, and every request waits for the writer.
    sys.setswitchinterval(0.0002)
    return app
