"""A copy of a SQLite database that may be in use."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from manyarms.errors import StartupError
from manyarms.store.database import Database
from manyarms.store.migrate import require_schema
from manyarms.store.sqlite import SQLite


def back_up(database: Database, target: Path) -> None:
    """The target appears only once it is whole and on disk."""
    if not isinstance(database, SQLite):
        raise StartupError("This command copies SQLite. For PostgreSQL, use pg_dump.")
    require_schema(database)
    if target.exists():
        raise StartupError(f"{target} exists already. Name a new file.")
    try:
        with TemporaryDirectory(prefix=".manyarms-backup-", dir=target.parent) as folder:
            copy = Path(folder, target.name).resolve()
            copy.touch(mode=0o600)
            with closing(sqlite3.connect(f"{database.path.as_uri()}?mode=ro", uri=True)) as source:
                # One snapshot. The page-by-page backup API would carry over free pages too.
                source.execute("VACUUM INTO ?", [str(copy)])
            with copy.open("r+b") as file:
                os.fsync(file.fileno())
            copy.rename(target)
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise StartupError(f"Cannot back up to {target}: {cause}.") from None
