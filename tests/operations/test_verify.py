from contextlib import closing

import pytest

from benchmarks.rig.ledger import Traffic
from manyarms.store import database_at
from manyarms.upkeep import verifying
from tests.operations.tools import assert_exact, error_line, manyarms, sql
from tests.site import ok

GREEDY = {"type": "epsilon_greedy", "epsilon": 0}


@pytest.mark.parametrize("missing", ["zero", "ignore"])
def test_honest_counters_pass(site, database_url, missing):
    site.create(reward={"type": "real", "missing": missing})
    site.choose()
    site.choose(defer=True)
    site.observe(("a", -2.5, 3), ("b", 0.1, 7))
    for reward in (0, 0.1, 1e-200, -7.3, 1e9):
        site.reward(site.play("a", reward), -0.1, event_id=f"refund of {reward}")
    result = manyarms(database_url, "verify")
    assert (result.exit_code, result.stdout) == (
        0,
        "Experiments: 1 checked, 0 wrong, 0 repaired.\n",
    )


def test_wrong_counters_are_named_and_repaired(site, database_url):
    site.create()
    site.play("a", 1)
    site.play("b", 0)
    right = site.counters("n", "q", "alpha", "beta")
    site.__exit__()
    sql(database_url, "UPDATE arms SET n = 9, total = 4, alpha = 0 WHERE key = 'a'")
    found = manyarms(database_url, "verify")
    assert found.exit_code == 1
    assert "ad/a: n is 9 and should be 1, total is 4.0 and should be 1.0, alpha" in found.stdout
    assert "ad/b" not in found.stdout
    assert manyarms(database_url, "verify", "--repair").exit_code == 0
    assert manyarms(database_url, "verify").exit_code == 0
    site.__enter__()
    assert site.counters("n", "q", "alpha", "beta") == right
    assert '"repair"' in site.http.get("/experiments/ad/changes").text


def test_sqlite_is_not_repaired_under_a_running_service(sqlite_url, serve):
    serve(sqlite_url)
    assert "Stop it first" in error_line(manyarms(sqlite_url, "verify", "--repair"))


def test_a_mistyped_path_is_not_taken_for_an_empty_database(sqlite_url, tmp_path):
    assert "There is no database" in error_line(manyarms(sqlite_url, "verify"))
    assert not list(tmp_path.iterdir())


def test_a_running_replica_takes_up_a_repair(postgres_url, serve):
    first = serve(postgres_url)
    first.create(strategy=GREEDY)
    first.observe(("a", 1, 10), ("b", 0, 10))
    sql(postgres_url, "UPDATE arms SET total = 10 - total, successes = 10 - successes")
    misled = serve(postgres_url)
    assert misled.choose()["arm"] == "b"
    assert manyarms(postgres_url, "verify", "--repair").exit_code == 0
    assert misled.choose()["arm"] == "a"
    assert manyarms(postgres_url, "verify").exit_code == 0


def test_a_repair_under_traffic_is_exact(replicas, postgres_url):
    with Traffic([site.service.url for site in replicas]) as traffic:
        traffic.wait_for()
        sql(postgres_url, "INSERT INTO observations SELECT run, 0, 0, 0, 5 FROM experiments")
        assert "1 wrong, 1 repaired" in manyarms(postgres_url, "verify", "--repair").stdout
        traffic.wait_for()
        sql(postgres_url, "DELETE FROM observations")
        assert "1 wrong, 1 repaired" in manyarms(postgres_url, "verify", "--repair").stdout
        traffic.wait_for()
    assert_exact(traffic)


def test_a_finding_is_not_applied_twice_or_across_a_reset(postgres_url, serve):
    site = serve(postgres_url)
    site.create("a")
    with closing(database_at(postgres_url)) as database:
        sql(postgres_url, "UPDATE arms SET n = 5")
        finding = verifying.check(database, 1, advance=lambda _: None)
        assert [verifying.repair(database, finding) for _ in range(2)] == [True, False]
        sql(postgres_url, "UPDATE arms SET n = 5")
        finding = verifying.check(database, 1, advance=lambda _: None)
        ok(site.post("/experiments/ad/reset"))
        assert not verifying.repair(database, finding)
    assert site.counters() == {"a": (0, 0)}
