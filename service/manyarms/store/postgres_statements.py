"""Bulk statements as PostgreSQL's SQL, prepared wherever the connection can keep them."""

import time
from collections.abc import Iterator
from functools import cache
from typing import Any

import orjson
from psycopg.pq import Escaping
from sqlalchemy import Column, LargeBinary

from manyarms.store.bulk import DIALECT, Bulk
from manyarms.store.database import Rows
from manyarms.store.postgres_connection import PostgresConnection

PLAN_SECONDS = 1.0
"""A plan that suited a small table must not last until the table is large."""


class Statements:
    """Those of one connection. Planning them anew would take half of a small commit's time."""

    def __init__(self, connection: PostgresConnection) -> None:
        self._quote = Escaping(connection.pgconn).escape_literal
        # A pooler would lose prepared statements. It gives itself away by making up a process id.
        [(process_id,)] = connection.run(b"SELECT pg_backend_pid()")
        self._pooled = process_id != connection.info.backend_pid
        self._names: dict[Bulk, bytes] = {}
        self._planned_at = time.monotonic()

    def script(self, bulk: Bulk, rows: Rows) -> Iterator[bytes]:
        """The rows travel as one JSON literal, which is far quicker to build than parameters."""
        arguments = self._quote(orjson.dumps(rows, default=bytes.hex)), b"%d" % len(rows)
        if self._pooled:
            yield _template(bulk) % arguments
            return
        if time.monotonic() - self._planned_at > PLAN_SECONDS:
            self._planned_at = time.monotonic()
            yield b"DISCARD PLANS"
        if bulk not in self._names:
            verb, table = bulk.sql.split()[0], bulk.columns[0].table.name
            self._names[bulk] = f"{verb}_{table}_{len(self._names)}".encode()
            yield b"PREPARE %b AS %b" % (self._names[bulk], _template(bulk) % (b"$1", b"$2"))
        yield b"EXECUTE %b(%b, %b)" % (self._names[bulk], *arguments)


@cache
def _template(bulk: Bulk) -> bytes:
    fields = ", ".join(
        f'{_from_json(position, column)} AS "{column.name}"'
        for position, column in enumerate(bulk.columns)
    )
    # The LIMIT changes nothing but the planner's guess at the number of rows.
    given = f"SELECT {fields} FROM jsonb_array_elements(%b) AS fields LIMIT %b"
    lock = " FOR UPDATE" if bulk.locking else ""
    return f"WITH given AS ({given}) {bulk.qualified_sql}{lock}".encode()


def _from_json(position: int, column: Column[Any]) -> str:
    if isinstance(column.type, LargeBinary):
        return f"decode(fields->>{position}, 'hex')"
    return f"(fields->>{position})::{column.type.compile(DIALECT)}"
