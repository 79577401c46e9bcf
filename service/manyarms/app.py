"""The one place where the parts are wired together."""

import time
from collections.abc import Callable

from manyarms import dashboard
from manyarms.admin_key import admin_key
from manyarms.api import Api
from manyarms.config import Config
from manyarms.engine import Engine
from manyarms.store import database_at
from manyarms.store.migrate import migrate


def create_app(config: Config, clock: Callable[[], float] = time.time) -> Api:
    """Migrates the database. The end of the app's lifespan closes it."""
    database = database_at(config.database_url)
    try:
        migrate(database)
        key = admin_key(config, database)
        engine = Engine(
            database,
            key,
            patience=config.patience_seconds,
            retention_days=config.retention_days,
            seed=config.seed,
            clock=clock,
        )
        return Api(engine, config, dashboard.ROUTERS)
    except BaseException:
        database.close()
        raise
