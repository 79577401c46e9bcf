"""The queue for what waits out an outage."""

import asyncio
import errno
import hmac
from unittest.mock import patch

import pytest

from manyarms.errors import DatabaseAway
from manyarms.writer.backlog import Backlog, Waiting
from manyarms.writer.spool import Spool

CLICK, RETURN = ("clicks", "one", 0.0), ("returns", (7, "ann lee\n"), 12.5)


def test_nothing_is_lost_or_doubled_by_a_failure_or_an_addition_during_a_write(tmp_path):
    written, failures = [], [DatabaseAway("Away.")]

    async def write(items):
        if failures:
            raise failures.pop()
        if not written:
            backlog.add("diagnostics", "a", 9)
        written.extend(items)

    backlog = Backlog({"diagnostics": write}, tmp_path, b"secret")
    for now in (1, 2):
        backlog.add("diagnostics", "a", now)
    with pytest.raises(DatabaseAway):
        asyncio.run(backlog.flush())
    for _ in range(3):
        asyncio.run(backlog.flush())
    assert written == [Waiting("a", 1, 2), Waiting("a", 1, 1)]


def test_a_released_file_of_clicks_is_read_and_then_removed(tmp_path):
    written = []

    async def write(items):
        written.extend(item.key for item in items)

    tag = hmac.digest(b"secret", b"clicks", "sha256").hex()[:8]
    (tmp_path / f"manyarms-clicks-{tag}-x.txt").write_text("one\ntwo\n")
    backlog = Backlog({"clicks": write}, tmp_path, b"secret")
    asyncio.run(backlog.take_over())
    asyncio.run(backlog.flush())
    assert (written, list(tmp_path.iterdir())) == (["one", "two"], [])


def test_one_process_takes_over_more_clicks_than_it_would_keep_itself(tmp_path, monkeypatch):
    written = set()

    async def write(items):
        written.update(item.key for item in items)

    monkeypatch.setattr("manyarms.writer.backlog._MOST_OF_A_KIND", 1)
    for click in ("one", "two"):
        saved(Spool(tmp_path, b"secret"), ("clicks", click, 0.0))
    backlog = Backlog({"clicks": write}, tmp_path, b"secret")
    asyncio.run(backlog.take_over())
    asyncio.run(backlog.flush())
    assert (written, list(tmp_path.iterdir())) == ({"one", "two"}, [])


def saved(spool, entry):
    spool.append(entry)
    spool._thread.submit(lambda: None).result()


def test_a_worker_that_starts_removes_nothing_that_another_appends_later(tmp_path):
    running, starting, successor = (Spool(tmp_path, b"secret") for _ in range(3))
    saved(running, CLICK)
    assert asyncio.run(starting.take_over()) == [CLICK]
    saved(running, RETURN)
    asyncio.run(starting.replace([]))
    assert asyncio.run(Spool(tmp_path, b"another database").take_over()) == []
    assert asyncio.run(successor.take_over()) == [RETURN]


def test_a_torn_line_spoils_no_other(tmp_path):
    spool = Spool(tmp_path, b"secret")
    saved(spool, RETURN)
    [file] = tmp_path.iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_bytes(file.read_bytes()[:-9] + b"\xff")
    saved(spool, RETURN)
    torn, whole = asyncio.run(Spool(tmp_path, b"secret").take_over())
    assert (torn[0], whole) == ("clicks", RETURN)


def test_a_full_disk_is_logged_once_and_costs_nothing_that_was_saved(tmp_path, caplog):
    spool = Spool(tmp_path, b"secret")
    saved(spool, CLICK)
    with patch("os.open", side_effect=OSError(errno.ENOSPC, "No room")):
        saved(spool, RETURN)
        assert asyncio.run(spool.replace([CLICK, RETURN])) is None
    assert caplog.text.count("No room") == 1
    assert asyncio.run(Spool(tmp_path, b"secret").take_over()) == [CLICK]
