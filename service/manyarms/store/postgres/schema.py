"""Makes PostgreSQL's schema ready for Alembic, which keeps its version table there."""

from sqlalchemy import Connection, text

from manyarms.errors import StartupError
from manyarms.store.tables import SCHEMA, VERSION_TABLE

_VERSIONS = f"{SCHEMA}.{VERSION_TABLE}"
_OTHER_ON_THE_PATH = f"""
    SELECT quote_ident(schemaname) FROM pg_tables
    WHERE tablename = '{VERSION_TABLE}' AND schemaname <> '{SCHEMA}'
        AND schemaname = ANY(current_schemas(false))
    ORDER BY array_position(current_schemas(false), schemaname)
"""


def prepare_schema(connection: Connection) -> None:
    if not connection.scalar(text(f"SELECT to_regnamespace('{SCHEMA}')")):
        _create_schema(connection)
    if not (source := schema_to_move_from(connection)):
        return
    if connection.scalar(text(f"SELECT to_regclass('{_VERSIONS}')")):
        raise StartupError(
            f"The schemas {source} and {SCHEMA} each hold the tables of a manyarms service. "
            "Give each service a database of its own."
        )
    old = f"{source}.{VERSION_TABLE}"
    connection.execute(text(f"CREATE TABLE {_VERSIONS} (LIKE {old} INCLUDING ALL)"))
    connection.execute(text(f"INSERT INTO {_VERSIONS} SELECT * FROM {old}"))


def schema_to_move_from(connection: Connection) -> str | None:
    """The quoted name of where revision 0001 put the tables, if they are still there."""
    if source := connection.scalar(text(_OTHER_ON_THE_PATH)):
        revision = connection.scalar(text(f"SELECT version_num FROM {source}.{VERSION_TABLE}"))
        if revision == "0001":
            return str(source)
    return None


def _create_schema(connection: Connection) -> None:
    ask = "SELECT quote_ident(current_user), has_database_privilege(current_database(), 'CREATE')"
    role, allowed = connection.execute(text(ask)).one()
    if not allowed:
        raise StartupError(
            f"The role {role} may not create the schema for the tables. Have an administrator "
            f"run this in the database: CREATE SCHEMA {SCHEMA} AUTHORIZATION {role}"
        )
    connection.execute(text(f"CREATE SCHEMA {SCHEMA}"))
