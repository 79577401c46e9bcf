"""What the rest of the service asks of a database."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote

from sqlalchemy import URL, Connection, CursorResult, Engine, Executable
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from manyarms.errors import DatabaseAway
from manyarms.store.bulk import Bulk

Rows = Sequence[Sequence[Any]]


class Stopwatch:
    """Tells any thread for how long the `with` block now running has run."""

    def __init__(self) -> None:
        self._since: float | None = None

    def __enter__(self) -> None:
        self._since = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._since = None

    @property
    def seconds(self) -> float:
        since = self._since
        return 0.0 if since is None else time.monotonic() - since


class Session(ABC):
    """One writing transaction. `waiting` times its calls to the database."""

    def __init__(self, connection: Connection, waiting: Stopwatch) -> None:
        self._connection = connection
        self._driver: Any = connection.connection.driver_connection
        self._waiting = waiting

    def execute(self, statement: Executable) -> CursorResult[Any]:
        with self._waiting:
            self._flush()
            return self._connection.execute(statement)

    def write(self, bulk: Bulk, records: Iterable[object]) -> None:
        if rows := list(map(bulk.row_of, records)):
            self._write(bulk, rows)

    def look_up(self, bulk: Bulk, keys: Iterable[Sequence[Any]]) -> Rows:
        rows = list(keys)
        return self._look_up(bulk, rows) if rows else []

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def leave_no_copies(self) -> None:
        """Has the commit clear old versions of rows out of the files, as far as that is cheap."""

    @abstractmethod
    def _flush(self) -> None:
        """Sends whatever has been held back."""

    @abstractmethod
    def _write(self, bulk: Bulk, rows: Rows) -> None: ...

    @abstractmethod
    def _look_up(self, bulk: Bulk, rows: Rows) -> Rows: ...


class Database(ABC):
    """One connection that writes, for one thread at a time, and a pool that reads."""

    shared: ClassVar[bool]
    """Whether other processes may be writing too."""
    schema: ClassVar[str | None]
    _session: ClassVar[type[Session]]
    _begin_snapshot: ClassVar[str]
    _begin_exclusive: ClassVar[str]

    def __init__(self, url: URL) -> None:
        self.url = url
        self.waiting = Stopwatch()
        self._writers = self._create_engine(writing=True)
        self._readers = self._create_engine(writing=False)
        self._writer: Connection | None = None

    def __str__(self) -> str:
        """Without a password, which the URL's query may hold too."""
        place = {name: self.url.query[name] for name in ("host", "port") if name in self.url.query}
        return unquote(str(self.url.set(query=place)))

    @property
    def folder(self) -> Path:
        """Where the service may keep files of its own."""
        return Path()

    @abstractmethod
    def _create_engine(self, *, writing: bool) -> Engine:
        """An engine in autocommit mode: the transactions here are begun by hand."""

    @abstractmethod
    def _is_outage(self, error: BaseException | None) -> bool:
        """Whether the driver's error is the database's trouble, rather than the statement's."""

    @abstractmethod
    def claim(self) -> None:
        """Makes sure that this process may write, until `close`."""

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction that is on disk when the block ends."""
        try:
            with self._naming_outages():
                if self._writer is None:
                    with self.waiting:
                        self._writer = self._writers.connect()
                session = self._session(self._writer, self.waiting)
                yield session
                session.commit()
        except BaseException:
            # Hanging up rolls back whatever state the connection is in.
            self._hang_up()
            raise

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A consistent snapshot. Keep it short: it stops SQLite from recycling its WAL."""
        with self._transaction(self._readers, self._begin_snapshot) as connection:
            yield connection

    @contextmanager
    def alter(self) -> Iterator[Connection]:
        """A transaction for changing the schema, which one process gets at a time."""
        with self._transaction(self._writers, self._begin_exclusive) as connection:
            yield connection

    def close(self) -> None:
        # The writer goes last, so that it is the one to fold SQLite's WAL into the file.
        self._readers.dispose()
        self._hang_up()
        self._writers.dispose()

    @contextmanager
    def _transaction(self, engine: Engine, begin: str) -> Iterator[Connection]:
        with self._naming_outages(), engine.connect() as connection:
            connection.exec_driver_sql(begin)
            yield connection
            connection.exec_driver_sql("COMMIT")

    def _hang_up(self) -> None:
        if self._writer is not None:
            self._writer.invalidate()
            self._writer.close()
            self._writer = None

    @contextmanager
    def _naming_outages(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            if isinstance(cause, PoolTimeout) or self._is_outage(cause):
                raise away() from cause
            raise


def away() -> DatabaseAway:
    return DatabaseAway("The database is not answering or cannot write. Try again shortly.")
