"""What an operator does, in few words."""

import shutil
from contextlib import ExitStack, closing, contextmanager
from unittest.mock import patch

import psycopg
import pytest
from sqlalchemy import text
from typer.testing import CliRunner

from benchmarks.rig.processes import wait_until
from benchmarks.rig.proxies import find_program
from manyarms.aggregates.registry import AGGREGATES
from manyarms.aggregates.volume import VOLUME
from manyarms.cli import app
from manyarms.durations import HOUR
from manyarms.store import database_at, experiments, runs
from manyarms.store.bulk import Writes
from manyarms.store.records import MICROSECONDS
from manyarms.store.sums import CURRENT, Periods
from manyarms.sums import ALL_TIME

PATIENT = {"patience_seconds": 60}
"""For a real process, so that a busy test machine does not pass for a hung database."""


def manyarms(database_url, *arguments, **settings):
    """Runs a command in this process."""
    settings = {"database_url": database_url, "admin_key": None, **settings}
    env = {f"MANYARMS_{name.upper()}": value for name, value in settings.items()}
    # It would point this process's logs at a stream that is closed afterwards.
    with patch("logging.basicConfig"):
        return CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)


def error_line(result):
    assert result.exit_code == 1
    [line] = result.stderr.splitlines()
    return line


def sql(database_url, statement):
    """Behind the service's back."""
    with closing(database_at(database_url)) as database, database.alter() as connection:
        result = connection.execute(text(statement))
        return result.all() if result.returns_rows else None


@contextmanager
def copy_of(database_url, folder):
    """Of a database that nothing is using. A SQLite file is copied with all that lies beside it."""
    server, _, name = database_url.rpartition("/")
    if server.startswith("sqlite"):
        shutil.copytree(server.removeprefix("sqlite:///"), folder, dirs_exist_ok=True)
        yield f"sqlite:///{folder / name}"
        return
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}_copy TEMPLATE {name}")
        yield f"{server}/{name}_copy"
        connection.execute(f"DROP DATABASE {name}_copy WITH (FORCE)")


def count(database_url, rows):
    return sql(database_url, f"SELECT count(*) FROM {rows}")[0][0]


def assert_exact(traffic):
    audit = traffic.audit()
    assert audit.rewards > 0
    assert (audit.lost, audit.counted_twice, audit.degraded_yet_counted) == (0, 0, 0), audit
    assert not {each for each in traffic.outcomes if each.endswith((" 500", " 404", " 409"))}
    return audit


def needs(program):
    reason = f"needs {program} (Debian: apt install {program})"
    return pytest.mark.skipif(find_program(program) is None, reason=reason)


def on_the_loop(site, work):
    """Awaits it where the service does its own chores."""
    return site.service._portal.call(lambda: work)


def tidy(site):
    """Does all the housekeeping that is due."""
    site.service.advance(0)


def assert_verified(database_url):
    result = manyarms(database_url, "verify")
    assert result.exit_code == 0, result.stdout


def damage(database_url, aggregate, change, key="ad"):
    """Adds `change(sums)` to the experiment's stored sums. Only while none are compacted."""
    with closing(database_at(database_url)) as database:
        writes = Writes()
        with database.read() as snapshot:
            [record] = experiments.find(snapshot, [key])
            stored = CURRENT.read(snapshot, record.run, [Periods(aggregate)])[aggregate]
            pruned_to = runs.find(snapshot, [record.run])[record.run].pruned_to // MICROSECONDS
            # Hours that are wholly pruned have no log and no opening sums to be checked against.
            if pruned_to and (aggregate == VOLUME or AGGREGATES[aggregate].span == HOUR):
                stored = stored.without(ALL_TIME + 1, pruned_to // HOUR * HOUR)
            assert stored, aggregate
            CURRENT.add(snapshot, writes, {record.run: {aggregate: change(stored)}})
        with database.write() as session:
            session.commit(writes)


@contextmanager
def impatient(*sites, seconds=0.05):
    """Only around an outage: at any other time, a busy test machine would pass for one."""
    with ExitStack() as stack:
        for site in sites:
            stack.enter_context(patch.object(site.service.app.engine, "timeout", seconds))
        yield


def until_counted(site):
    wait_until(lambda: site.post("/choose", experiment="ad").json().get("counted"), "recovery")
