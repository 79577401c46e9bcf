"""Runs migrations on the service's connection or, from the `alembic` command, on its own."""

from contextlib import closing

from alembic import context
from sqlalchemy import Connection

from manyarms.config import Config
from manyarms.store import database_at
from manyarms.store.tables import VERSION_TABLE, metadata


def run(connection: Connection, schema: str | None) -> None:
    context.configure(
        connection,
        target_metadata=metadata,
        version_table=VERSION_TABLE,
        version_table_schema=schema,
        render_as_batch=True,
    )
    context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given, context.config.attributes["schema"])
else:
    with closing(database_at(Config().database_url)) as database:
        database.claim()
        with database.alter() as own:
            run(own, database.schema)
