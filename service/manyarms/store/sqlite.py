"""SQLite: one process, one writing connection, and a sync to disk at every commit.

Only that connection may checkpoint. In most versions before 3.51.3, a checkpoint on one connection
during a commit on another can corrupt the file (the "WAL-reset bug"). The checkpoint that SQLite
takes on closing is safe, since it is skipped while any other connection is open.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine

from manyarms.errors import StartupError
from manyarms.store.bulk import Bulk, Conflict, Rows, Writes
from manyarms.store.database import Database, Snapshot, Stopwatch, WritingSession

_OLDEST_VERSION = (3, 35)
# A cache of 32 MB, a checkpoint every 4,000 pages (16 MB), and a WAL cut back to 64 MB after one.
_WRITER_SETTINGS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -32000;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 67108864;
"""
_KEY_IS_TAKEN = sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, sqlite3.SQLITE_CONSTRAINT_UNIQUE
# The driver raises the same class for these and for a mistake in a statement.
_OUTAGES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}

# These change no value. Without one, the driver spends longer on a search for an adapter than on
# all the rest of binding the value.
sqlite3.register_adapter(type(None), lambda _: None)
sqlite3.register_adapter(bytes, bytes)
sqlite3.register_adapter(bool, int)


@cache
def _statement(bulk: Bulk, row_count: int) -> str:
    names = ", ".join(f'"{column.name}"' for column in bulk.columns)
    row = f"({','.join('?' * len(bulk.columns))})"
    return f"WITH given({names}) AS (VALUES {','.join([row] * row_count)}) {_sql(bulk)}"


@cache
def _sql(bulk: Bulk) -> str:
    # SQLite knows PostgreSQL's name for this function only from 3.44 on.
    sql = bulk.sql(qualified=False).replace("string_agg(", "group_concat(")
    # A failure rolls the whole commit back, so SQLite need not keep what would undo one statement.
    return sql.replace("INSERT INTO", "INSERT OR FAIL INTO")


def _run(driver: Any, bulk: Bulk, rows: Rows) -> Rows:
    found: list[Any] = []
    start = 0
    while left := len(rows) - start:
        # Each row count is a prepared statement of its own, so keep to a few.
        count = 512 if left >= 512 else min(left, 64)
        values = list(chain.from_iterable(rows[start : start + count]))
        found += driver.execute(_statement(bulk, count), values)
        start += count
    return found


def _empty_wal(driver: Any) -> None:
    """It gives up at once if anything is reading: waiting would hold up choices."""
    driver.execute("PRAGMA busy_timeout = 0")
    [(is_busy, *_)] = driver.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    driver.execute("PRAGMA busy_timeout = 5000")
    if is_busy:
        raise Conflict


class _Snapshot(Snapshot):
    def _begin(self) -> None:
        self.connection.exec_driver_sql("BEGIN")

    def _look_up(self, bulk: Bulk, rows: Rows) -> Rows:
        return _run(self.connection.connection.driver_connection, bulk, rows)


class _WritingSession(WritingSession):
    def __init__(self, driver: Any, waiting: Stopwatch) -> None:
        self._driver = driver
        self._waiting = waiting

    def commit(self, writes: Writes, before_sync: Callable[[], None] | None = None) -> None:
        driver = self._driver
        with self._waiting:
            driver.execute("BEGIN IMMEDIATE")
        try:
            for bulk, rows in writes.in_order():
                changes = driver.total_changes
                met = len(self._look_up(bulk, rows)) + driver.total_changes - changes
                if bulk.guarded and met != len(rows):
                    raise Conflict
        except (Conflict, sqlite3.IntegrityError) as error:
            if getattr(error, "sqlite_errorcode", None) not in (None, *_KEY_IS_TAKEN):
                raise
            driver.execute("ROLLBACK")
            raise Conflict from error
        if before_sync:
            before_sync()
        with self._waiting:
            driver.execute("COMMIT")
            if writes.erases:
                _empty_wal(driver)

    def _look_up(self, bulk: Bulk, rows: Rows) -> Rows:
        with self._waiting:
            return _run(self._driver, bulk, rows)


class SQLite(Database):
    shared = False
    schema = None
    _snapshot = _Snapshot
    _begin_exclusive = "BEGIN IMMEDIATE"

    def __init__(self, url: URL) -> None:
        if url.database in (None, "", ":memory:"):
            raise StartupError(
                "An in-memory database would lose acknowledged writes. "
                "Name a file, as in sqlite:///manyarms.db"
            )
        self.path = Path(str(url.database)).expanduser().resolve()
        self._claim = FileLock(f"{self.path}.lock", blocking=False, thread_local=False)
        super().__init__(url)

    @property
    def folder(self) -> Path:
        return self.path.parent

    def _create_engine(self, *, writing: bool) -> Engine:
        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(self.path, check_same_thread=False, cached_statements=512)
            connection.executescript(_WRITER_SETTINGS if writing else "PRAGMA query_only = ON")
            return connection

        return create_engine(
            f"sqlite:///{self.path.name}",
            creator=connect,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )

    def _writing_session(self, connection: Connection) -> WritingSession:
        return _WritingSession(connection.connection.driver_connection, self.waiting)

    def _is_outage(self, error: BaseException | None) -> bool:
        # The low byte of an extended result code is its primary one.
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _OUTAGES

    def claim(self) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise StartupError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and 3.35 or later is needed. "
                "Use a newer Python, or PostgreSQL."
            )
        try:
            self._claim.acquire()
            # Whoever can read the file can read user ids and forge decision ids.
            if not self.path.exists():
                self.path.touch(mode=0o600)
        except Timeout:
            raise StartupError(
                f"Another manyarms process is using {self.path}. Stop it first, "
                "or use PostgreSQL to run several."
            ) from None
        except OSError as error:
            raise StartupError(
                f"Cannot write {error.filename}: {error.strerror}. "
                "Set MANYARMS_DATABASE_URL to a file in a folder that you may write to."
            ) from None

    @contextmanager
    def alter(self) -> Iterator[Connection]:
        with super().alter() as connection:
            # Sorting or dropping a large table in memory takes gigabytes. The setting counts only
            # from the next transaction, and goes with this connection.
            connection.detach()
            for statement in ("COMMIT", "PRAGMA temp_store = FILE", self._begin_exclusive):
                connection.exec_driver_sql(statement)
            yield connection

    def close(self) -> None:
        super().close()
        self._claim.release()
