"""SQLite: one process, one writing connection, and a sync to disk at every commit."""

import sqlite3
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine

from manyarms.errors import StartupError
from manyarms.store.bulk import Bulk
from manyarms.store.database import Database, Rows, Session, Stopwatch

_OLDEST_VERSION = (3, 35)
# Every request waits for a checkpoint, so they are kept short.
_WRITER_SETTINGS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -32000;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA wal_autocheckpoint = 500;
    PRAGMA journal_size_limit = 67108864;
"""
# It gives up at once if a report or a backup is reading: waiting would hold up choices.
_EMPTY_WAL = "PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 5000"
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


@cache
def _statement(bulk: Bulk, row_count: int) -> str:
    names = ", ".join(f'"{column.name}"' for column in bulk.columns)
    row = f"({','.join('?' * len(bulk.columns))})"
    return f"WITH given({names}) AS (VALUES {','.join([row] * row_count)}) {bulk.sql}"


class _Session(Session):
    def __init__(self, connection: Connection, waiting: Stopwatch) -> None:
        super().__init__(connection, waiting)
        self._empties_wal = False
        with waiting:
            self._driver.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        with self._waiting:
            self._driver.execute("COMMIT")
            if self._empties_wal:
                self._driver.executescript(_EMPTY_WAL)

    def leave_no_copies(self) -> None:
        self._empties_wal = True

    def _flush(self) -> None:
        """Nothing is held back."""

    def _write(self, bulk: Bulk, rows: Rows) -> None:
        self._look_up(bulk, rows)

    def _look_up(self, bulk: Bulk, rows: Rows) -> Rows:
        found: list[Any] = []
        start = 0
        while left := len(rows) - start:
            # Each row count is a prepared statement of its own, so keep to a few.
            count = 512 if left >= 512 else min(left, 64)
            values = list(chain.from_iterable(rows[start : start + count]))
            with self._waiting:
                found += self._driver.execute(_statement(bulk, count), values)
            start += count
        return found


class SQLite(Database):
    shared = False
    schema = None
    _session = _Session
    _begin_snapshot = "BEGIN"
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

    def close(self) -> None:
        super().close()
        self._claim.release()
