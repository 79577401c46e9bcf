"""A database that release a6ade0a wrote opens whole, and is closed to that release afterwards."""

import subprocess
from pathlib import Path

import psycopg
import pytest

from benchmarks.rig.processes import Manyarms
from tests.operations.tools import PATIENT, error_line, manyarms
from tests.site import Site, ok

LINK = "https://shop.example/hats"


@pytest.fixture(scope="module")
def release_source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "archive", "a6ade0a", "service", "migrations"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder / "service"


@pytest.fixture
def release(release_source, tmp_path, started, monkeypatch):
    def start(url):
        monkeypatch.setenv("PYTHONPATH", str(release_source))
        site = Site(started(Manyarms(tmp_path, database_url=url, **PATIENT)))
        site.http = started(site.service.client())
        return site

    return start


def run(url, statements):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statements)
        return cursor.fetchall() if cursor.description else None


def tables_in(url, schema):
    rows = run(url, f"SELECT tablename FROM pg_tables WHERE schemaname = '{schema}'")
    return {name for (name,) in rows}


def with_path(url, schema):
    return f"{url}?options=-csearch_path%3D{schema}"


def test_what_the_release_wrote_serves_on(database_url, release, serve):
    old = release(database_url)
    arms = [{"key": "a", "payload": {"url": LINK, "title": "Hüte", "prices": [9.5, 1e22]}}]
    arms.append({"key": "paused", "status": "paused"})
    old.create(arms, strategy="split")
    old.add_arm("b", payload={"url": LINK})
    sticky, added = old.choose(user_id="u"), old.choose(arms=["b"])
    old.reward(sticky, event_id="order")
    key, counters, rows = old.issue_key("read"), old.counters(), old.export()
    old.service.stop()

    new = serve(database_url)
    assert new.counters() == counters
    assert [row["decision_id"] for row in new.export()] == [row["decision_id"] for row in rows]
    assert new.choose(user_id="u")["decision_id"] == sticky["decision_id"]
    assert new.reward(sticky, event_id="order") == "duplicate"
    assert new.http.get(f"/click/{added['decision_id']}").headers["location"] == LINK
    ok(new.service.client(key).get("/experiments"))
    new.create(key="another")
    ok(new.post("/experiments", key="ad", arms=arms, strategy="split"))
    assert manyarms(database_url, "verify").exit_code == 0


@pytest.mark.parametrize("path", ["public", "%22$user%22,public", "%22Our-Tests%22", "manyarms"])
def test_an_old_replica_fails_loudly(postgres_url, release, serve, path):
    run(postgres_url, 'CREATE SCHEMA "Our-Tests"')
    if path == "manyarms":
        run(postgres_url, "CREATE SCHEMA manyarms")
    url = with_path(postgres_url, path)
    old = release(url)
    old.create("a")
    decision = old.choose()

    new = serve(url)
    assert old.post("/choose", experiment="ad").status_code == 500
    assert old.send_reward(decision).status_code == 500
    assert new.reward(decision) == "applied"
    assert new.counters() == {"a": (1, 1)}
    assert tables_in(url, "public") | tables_in(url, "Our-Tests") <= {"manyarms_version"}
    old.service.stop()
    with pytest.raises(RuntimeError, match="a newer manyarms"):
        old.service.start()


def test_a_hosts_grants_do_not_follow_the_tables(postgres_url, release):
    run(postgres_url, "CREATE ROLE anon")
    for kind in ("TABLES", "SEQUENCES"):
        grant = f"ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON {kind} TO anon, PUBLIC"
        run(postgres_url, grant)
    release(postgres_url).service.stop()
    open_to_anon = """
        SELECT relname FROM pg_class
        WHERE relnamespace::regnamespace::text IN ('public', 'manyarms') AND relkind IN ('r', 'S')
            AND has_table_privilege('anon', oid, 'SELECT, UPDATE')
    """
    assert ("secrets",) in run(postgres_url, open_to_anon)
    assert manyarms(postgres_url, "migrate").exit_code == 0
    assert run(postgres_url, open_to_anon) == []


def test_two_services_in_one_database_are_not_merged(postgres_url, release):
    run(postgres_url, "CREATE SCHEMA staging")
    staging = with_path(postgres_url, "staging")
    release(staging).service.stop()
    assert manyarms(postgres_url, "migrate").exit_code == 0
    assert "a database of its own" in error_line(manyarms(staging, "migrate"))
    assert "decisions" in tables_in(postgres_url, "staging")


def test_an_applications_tables_are_left_alone(postgres_url, serve):
    run(postgres_url, "CREATE TABLE events AS SELECT 'theirs' AS name; CREATE TABLE arms ()")
    site = serve(postgres_url)
    site.create("a")
    assert site.reward(site.choose(), event_id="order") == "applied"
    assert tables_in(postgres_url, "public") == {"events", "arms"}
    assert run(postgres_url, "SELECT * FROM events") == [("theirs",)]


def test_a_role_that_may_not_create_schemas_is_told_the_cure(postgres_url):
    run(postgres_url, 'CREATE ROLE "Tenant" LOGIN')
    url = postgres_url.replace("manyarms@", "Tenant@")
    cure = error_line(manyarms(url, "migrate")).rpartition(": ")[2]
    run(postgres_url, cure)
    assert manyarms(url, "migrate").exit_code == 0
