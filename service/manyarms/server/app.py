"""The one place where the parts are wired together."""

from collections.abc import Callable

from manyarms import dashboard
from manyarms.api import Api
from manyarms.auth.admin_key import admin_key
from manyarms.auth.keyring import Keyring
from manyarms.clock import SteadyClock
from manyarms.config import Config
from manyarms.maintenance.upgrading import upgrade
from manyarms.operations.engine import Engine
from manyarms.progress import Progress, no_progress
from manyarms.store import database_at


def create_app(
    config: Config, clock: Callable[[], float] | None = None, progress: Progress = no_progress
) -> Api:
    """Migrates the database. The end of the app's lifespan closes it."""
    database = database_at(config.database_url)
    try:
        upgrade(database, progress)
        key = admin_key(config, database)
        engine = Engine(
            database,
            timeout=config.patience_seconds,
            seed=config.seed,
            clock=clock or SteadyClock(),
            has_webhooks=bool(config.webhook_url),
        )
        return Api(engine, Keyring(engine, key), config, dashboard.ROUTERS)
    except BaseException:
        database.close()
        raise
