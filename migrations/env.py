"""Runs migrations on the service's connection or, from the `alembic` command, on its own."""

from contextlib import closing

from alembic import context
from sqlalchemy import Connection

from manyarms.config import Config
from manyarms.store import database_at
from manyarms.store.migrate import VERSION_TABLE
from manyarms.store.tables import metadata


def run(connection: Connection) -> None:
    context.configure(
        connection, target_metadata=metadata, version_table=VERSION_TABLE, render_as_batch=True
    )
    context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    with closing(database_at(Config().database_url)) as database:
        database.claim()
        with database.alter() as own:
            run(own)
