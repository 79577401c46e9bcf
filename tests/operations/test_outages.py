"""The database goes away, and the service carries on and recovers by itself."""

import resource
from contextlib import closing, contextmanager

import pytest

from benchmarks.rig import faults
from benchmarks.rig.ledger import Traffic
from benchmarks.rig.postgres import Cluster
from benchmarks.rig.processes import Manyarms
from benchmarks.rig.relay import Relay
from manyarms.errors import DatabaseAway
from manyarms.store import database_at
from manyarms.store.postgres import database as postgres
from tests.operations.tools import (
    PATIENT,
    assert_exact,
    assert_verified,
    impatient,
    sql,
    until_counted,
)
from tests.site import ok, refused


@pytest.fixture(scope="module")
def victim(cluster):
    """A cluster of its own. Without fsync it still keeps all that it wrote through a kill."""
    with Cluster("fsync=off") as running:
        yield running


@pytest.fixture
def victim_url(victim):
    with victim.database() as url:
        yield url


@pytest.mark.parametrize("cause", [Cluster.killed, Cluster.stopped, Cluster.frozen])
def test_an_outage_of_postgres_loses_nothing_and_counts_nothing_twice(
    victim, victim_url, serve, cause
):
    sites = serve(victim_url), serve(victim_url)
    with Traffic([site.service.url for site in sites]) as traffic:
        with impatient(*sites):
            faults.outage(traffic, cause(victim))
        traffic.wait_for()
    assert "/choose 503" not in traffic.outcomes
    assert_exact(traffic)
    assert_verified(victim_url)


@pytest.mark.parametrize("cause", [Cluster.stopped, Cluster.frozen])
def test_every_route_answers_while_postgres_is_away(victim, victim_url, serve, cause):
    site = serve(victim_url)
    site.create(strategy={"type": "epsilon_greedy", "epsilon": 0})
    site.observe(("a", 0, 10), ("b", 1, 10))
    earlier = site.choose()
    with impatient(site), cause(victim):
        decision = site.choose()
        assert (decision["arm"], decision["counted"], decision["reason"]) == (
            "b",
            False,
            "degraded",
        )
        for response in (
            site.send_reward(earlier),
            site.post("/experiments/ad/reset"),
            site.http.delete("/users/u"),
            site.http.get("/experiments"),
            *(site.http.get(f"/experiments/ad/{each}") for each in ("results", "export")),
        ):
            refused(response, 503, "database_unavailable")
            assert response.headers["retry-after"] == "1"
        assert ok(site.http.get("/ready")) == {"status": "degraded"}
    until_counted(site)
    assert ok(site.http.get("/ready")) == {"status": "ready"}
    assert (site.reward(earlier), site.reward(decision)) == ("applied", "ignored")


@pytest.mark.parametrize(("half", "retried"), [("request", "applied"), ("answer", "duplicate")])
def test_a_reward_whose_commit_is_cut_counts_once(postgres_url, started, serve, half, retried):
    relay = started(Relay(postgres_url))
    site = serve(relay.url)
    site.create("a", reward={"type": "real"})
    decision = site.choose()
    relay.cut = half
    refused(site.send_reward(decision, 5), 503, "database_unavailable")
    assert site.reward(decision, 5) == retried
    assert site.counters() == {"a": (1, 5)}


def test_a_connection_that_goes_silent_is_replaced(postgres_url, started, serve, monkeypatch):
    relay = started(Relay(postgres_url))
    monkeypatch.setattr(postgres, "_TIME_LIMIT_SECONDS", 2)
    site = serve(relay.url)
    site.create()
    site.choose()
    relay.go_silent()
    until_counted(site)


def test_a_report_gives_up_on_a_database_that_freezes_under_it(
    victim, victim_url, started, monkeypatch
):
    monkeypatch.setattr(postgres, "_TIME_LIMIT_SECONDS", 0.3)
    database = started(closing(database_at(victim_url)))
    with pytest.raises(DatabaseAway), database.read() as snapshot, victim.frozen():
        snapshot.connection.exec_driver_sql("SELECT 1")


@contextmanager
def without_room(server):
    """A limit on the size of files, which unlike a small disk takes no root."""
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
    yield
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)


def test_sqlite_without_room_acknowledges_nothing_that_it_cannot_keep(tmp_path):
    with Manyarms(tmp_path, **PATIENT) as server:
        with Traffic([server.url]) as traffic:
            faults.outage(traffic, without_room(server))
        assert_exact(traffic)


def test_a_statement_that_cannot_work_is_no_outage(database_url, serve):
    site = serve(database_url)
    site.create()
    site.choose()
    sql(database_url, "ALTER TABLE decisions DROP COLUMN probability")
    refused(site.post("/choose", experiment="ad"), 500, "internal_error")
