"""Tables and SQL. Only this package knows SQLite from PostgreSQL."""

from sqlalchemy import Connection, make_url
from sqlalchemy.exc import ArgumentError

from manyarms.errors import StartupError
from manyarms.store.database import Database, Session
from manyarms.store.postgres import Postgres
from manyarms.store.sqlite import SQLite

__all__ = ["Connection", "Database", "Postgres", "SQLite", "Session", "database_at"]

_KINDS: dict[str, type[Database]] = {"sqlite": SQLite, "postgresql": Postgres, "postgres": Postgres}


def database_at(url: str) -> Database:
    """Nothing is opened until it is used."""
    try:
        parsed = make_url(url)
        if "@" in (parsed.host or ""):
            raise StartupError("In MANYARMS_DATABASE_URL, write an @ in the password as %40.")
        return _KINDS[parsed.get_backend_name()](parsed)
    except (ArgumentError, KeyError, ValueError):
        raise StartupError(
            "MANYARMS_DATABASE_URL should look like sqlite:///manyarms.db "
            "or postgresql://user:password@host/database"
        ) from None
