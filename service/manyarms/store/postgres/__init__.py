"""PostgreSQL, shared by any number of processes."""

from manyarms.store.postgres.database import Postgres

__all__ = ["Postgres"]
