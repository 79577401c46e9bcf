import sqlite3
from contextlib import closing

import pytest

from manyarms.store import database_at, links
from manyarms.store.bulk import Conflict, Writes
from tests.operations.tools import assert_verified, manyarms
from tests.site import ok


def test_only_the_connection_that_commits_takes_checkpoints(
    sqlite_url, serve, tmp_path, monkeypatch
):
    """On another, one could corrupt the file. Any commit may take one, so commits count too."""
    connect, checkpointers = sqlite3.connect, set()

    def watched(*arguments, **options):
        def note(action, name, _value, database, _trigger):
            is_write = action == sqlite3.SQLITE_INSERT and database == "main"
            if is_write or (action, name) == (sqlite3.SQLITE_PRAGMA, "wal_checkpoint"):
                checkpointers.add(connection)
            return sqlite3.SQLITE_OK

        connection = connect(*arguments, **options)
        connection.set_authorizer(note)
        return connection

    monkeypatch.setattr(sqlite3, "connect", watched)
    site = serve(sqlite_url)
    site.create()
    site.choose(user_id="ann")
    site.choose_many(3000)
    ok(site.http.delete("/users/ann"), 204)
    site.choose()
    assert_verified(sqlite_url)
    assert manyarms(sqlite_url, "backup", tmp_path / "copy.db").exit_code == 0
    for command in (["migrate"], ["verify", "--repair"]):
        assert "Another manyarms process" in manyarms(sqlite_url, *command).stderr
    assert len(checkpointers) == 1
    # A command that had checkpointed as it closed would have removed the WAL.
    assert (tmp_path / "manyarms.db-wal").stat().st_size > 0


@pytest.mark.parametrize(
    "row", [("0", "[]", "0", 1), ("null", None, "0", 1), ("big", "", "", 2**70)]
)
def test_a_statement_that_fails_midway_leaves_none_of_its_rows(sqlite_url, row):
    """`INSERT OR FAIL` keeps the rows before the fault, until the commit is rolled back."""
    rows = [(str(user), "[]", "0", 1) for user in range(520)]
    with closing(database_at(sqlite_url)) as database:
        with pytest.raises((Conflict, sqlite3.Error, OverflowError)), database.write() as session:
            session.commit(Writes.of(links.ADD, *rows, row))
        with database.write() as session:
            session.commit(Writes.of(links.ADD, rows[-1]))
        with database.read() as snapshot:
            assert [link.user_id for link in links.after(snapshot, "", 10)] == ["519"]
