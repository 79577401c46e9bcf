"""PostgreSQL, shared by any number of processes.

Behind a pooler a connection carries no state between transactions (no prepared statements, session
settings or session locks), so PgBouncer's transaction mode works.
"""

from typing import Any

import psycopg
from sqlalchemy import Connection, Engine, NullPool, create_engine, event

from manyarms.store.bulk import Bulk
from manyarms.store.database import Database, Rows, Session, Stopwatch
from manyarms.store.postgres_connection import PostgresConnection
from manyarms.store.postgres_statements import Statements
from manyarms.store.tables import IN_SCHEMA, SCHEMA

_BEGIN = b";".join(
    [
        b"BEGIN ISOLATION LEVEL READ COMMITTED",
        b"SET LOCAL synchronous_commit = on",
        # This frees the experiments that a frozen replica has locked.
        b"SET LOCAL idle_in_transaction_session_timeout = '10s'",
        # The writer looks rows up by an index, whatever the statistics make of a big batch.
        b"SET LOCAL enable_seqscan = off",
        b"SET LOCAL enable_bitmapscan = off",
        b"SET LOCAL enable_hashjoin = off",
        b"SET LOCAL enable_mergejoin = off",
        # A plan that cannot obey those looks so costly that it would be compiled.
        b"SET LOCAL jit = off",
        b"SET LOCAL plan_cache_mode = force_generic_plan",
    ]
)
_TIME_LIMIT_SECONDS = 15.0
_OUTAGES = (psycopg.OperationalError, psycopg.InterfaceError, psycopg.InternalError)
_MIGRATION_LOCK = int.from_bytes(b"manyarms")
# A peer that vanished without a word is given up on within about 15 seconds.
_CONNECTION_DEFAULTS = {
    "application_name": "manyarms",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}


class _Session(Session):
    """Holds writes back and sends them with the next read or the commit, in one round trip."""

    def __init__(self, connection: Connection, waiting: Stopwatch) -> None:
        super().__init__(connection, waiting)
        self._driver.time_limit = _TIME_LIMIT_SECONDS
        if "statements" not in connection.info:
            with waiting:
                connection.info["statements"] = Statements(self._driver)
        self._statements: Statements = connection.info["statements"]
        self._unsent = [_BEGIN]

    def commit(self) -> None:
        self._unsent.append(b"COMMIT")
        with self._waiting:
            self._send()

    def leave_no_copies(self) -> None:
        """That is up to autovacuum, and to whoever keeps the WAL."""

    def _flush(self) -> None:
        if self._unsent:
            self._send()

    def _send(self) -> Rows:
        script, self._unsent = b";".join(self._unsent), []
        found: Rows = self._driver.run(script)
        return found

    def _write(self, bulk: Bulk, rows: Rows) -> None:
        self._unsent += self._statements.script(bulk, rows)

    def _look_up(self, bulk: Bulk, rows: Rows) -> Rows:
        self._write(bulk, rows)
        with self._waiting:
            return self._send()


class Postgres(Database):
    shared = True
    schema = SCHEMA
    _session = _Session
    _begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    # Migrations name no schema. The rest of the path leads to tables that have yet to be moved.
    _begin_exclusive = f"""
        BEGIN ISOLATION LEVEL READ COMMITTED;
        SELECT pg_advisory_xact_lock({_MIGRATION_LOCK});
        SELECT set_config('search_path',
            concat_ws(',', '{SCHEMA}', nullif(current_setting('search_path'), '')), true)
    """

    def _create_engine(self, *, writing: bool) -> Engine:
        url = self.url.set(
            drivername="postgresql+psycopg", query={**_CONNECTION_DEFAULTS, **self.url.query}
        )
        pool: dict[str, Any] = (
            {"poolclass": NullPool}
            if writing
            else {"pool_size": 2, "max_overflow": 4, "pool_timeout": 5, "pool_pre_ping": True}
        )
        engine = create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            connect_args={"prepare_threshold": None},
            execution_options={"schema_translate_map": IN_SCHEMA},
            hide_parameters=True,
            **pool,
        )

        @event.listens_for(engine, "do_connect")
        def connect(_dialect: Any, _record: Any, arguments: Any, options: Any) -> Any:
            connection = PostgresConnection.connect(*arguments, **options)
            # A migration may take any time, so a writing connection gets its limit with a session.
            if not writing:
                connection.time_limit = _TIME_LIMIT_SECONDS
            return connection

        return engine

    def _is_outage(self, error: BaseException | None) -> bool:
        return isinstance(error, _OUTAGES)

    def claim(self) -> None:
        """Every process may write: row locks keep them apart."""
