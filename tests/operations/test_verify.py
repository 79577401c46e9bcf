import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from benchmarks.rig.ledger import Traffic
from manyarms.aggregates.breakdowns import BREAKDOWNS, COVARIATES_BY_CELL
from manyarms.aggregates.clusters import CLUSTERS_SINCE_PAUSES
from manyarms.aggregates.comparisons import COVARIATES, SINCE_PAUSES
from manyarms.aggregates.registry import AGGREGATES
from manyarms.aggregates.rollups import BY_SPAN, TOTALS
from manyarms.aggregates.volume import VOLUME
from manyarms.domain.basis import Basis
from manyarms.domain.exclusion import ExclusionCache
from manyarms.durations import DAY, HOUR, MINUTE
from manyarms.maintenance import verifying
from manyarms.operations.rebuild import Rebuild
from manyarms.store import database_at, experiments
from manyarms.sums import Sums
from tests.operations.tools import (
    assert_exact,
    assert_verified,
    count,
    damage,
    error_line,
    manyarms,
    sql,
    tidy,
)
from tests.site import ok

GREEDY = {"type": "epsilon_greedy", "epsilon": 0}
SHOP = {"strategy": "split", "reward": {"type": "real", "metric": "revenue"}}
# Only a sticky experiment has its users' past, and only another has repeat visitors.
FILLED_BY = dict.fromkeys(AGGREGATES, "ad")
FILLED_BY |= dict.fromkeys([COVARIATES, *COVARIATES_BY_CELL.values()], "shop")
FILLED_BY |= dict.fromkeys([SINCE_PAUSES, CLUSTERS_SINCE_PAUSES], "guarded")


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


def test_a_mistyped_order_and_its_refund_are_no_fault(site, database_url):
    site.create(["a"], reward={"type": "real"})
    site.play("a", 19.99)
    site.reward(site.play("a", 1e12), -1e12, event_id="refund")
    assert "1 checked, 0 wrong" in manyarms(database_url, "verify").stdout


def lost(sums):
    return -sums


def inflated(sums):
    return Sums(sums.keys, sums.values * [0, 0.5, 0, 0] + [0, 1, 0, 0])


def misplaced(sums):
    periods, places, values = sums.rows()
    return Sums.of(periods + DAY * (periods > 0), places + (periods == 0), values) - sums


def breach_and_resume(site):
    settings = {"sticky": False, "reward": {"guardrail": 0.1}, "verdict": {"wait_seconds": 0}}
    ok(site.post("/experiments", key="guarded", arms=["a", "b"], strategy="split", **settings), 201)
    decisions = site.batch("/choose", [{"experiment": "guarded"}] * 400)
    site.reward_many([each for each in decisions if each["arm"] == "a"])
    site.service.advance(2)
    assert ok(site.http.get("/experiments/guarded"))["arms"][1]["status"] == "paused"
    ok(site.http.patch("/experiments/guarded/arms/b", json={"status": "active"}))
    site.service.advance(2)
    site.reward_many(site.batch("/choose", [{"experiment": "guarded", "user_id": "fan"}] * 30))


def fill_every_aggregate(site):
    breach_and_resume(site)
    site.create(
        strategy="thompson",
        context=["country"],
        features=["basket"],
        reward={"type": "real", "window_seconds": DAY},
    )
    ok(site.post("/experiments", key="shop", arms=["a", "b"], **SHOP), 201)
    ok(site.post("/track", user_id="regular", metric="revenue", value=30))
    ok(site.post("/choose", experiment="shop", user_id="regular"))
    ok(site.post("/track", user_id="regular", metric="revenue", value=20))
    site.choose(user_id="bot")
    ok(site.post("/experiments/ad/exclusions", user_ids=["bot"]), 201)
    for day in range(4):
        site.service.advance(DAY)
        for country in ("DE", "FR"):
            context = {"country": country, "basket": 10 * day + 5}
            decisions = site.choose_many(20, context=context, user_id=country)
            site.reward_many(decisions[::3], 2.5 + day)
    site.choose(defer=True)
    # It takes two steps of compaction to drop what has expired.
    for plays in (1, 2):
        site.observe(("a", 1, plays))
        ok(site.post("/track", user_id=f"late {plays}", metric="revenue", value=30))
        ok(site.post("/choose", experiment="shop", user_id=f"late {plays}"))
        tidy(site)


def stored_sums(database_url):
    rows = sql(database_url, "SELECT run, aggregate, block, data FROM sums")
    blocks = {(run, name, block): Sums.from_bytes(data) for run, name, block, data in rows}
    return {
        (run, name, key, column): value
        for (run, name, _), sums in blocks.items()
        for key, values in zip(sums.keys.tolist(), sums.values.tolist(), strict=True)
        for column, value in enumerate(values)
        if abs(value) > 1e-6
    }


@pytest.mark.parametrize("past", ["whole", "pruned and erased"])
def test_damage_to_every_aggregate_is_named_and_repaired(database_url, serve, past):
    def charts():
        path = "/experiments/ad/timeseries"
        return [ok(site.http.get(path, params={"step": span})) for span in BY_SPAN]

    site = serve(database_url, retention_days=None if past == "whole" else 1)
    fill_every_aggregate(site)
    if past != "whole":
        ok(site.http.delete("/users/DE"), 204)
        of_ad = "decisions WHERE run = (SELECT run FROM experiments WHERE key = 'ad')"
        assert 0 < count(database_url, of_ad) < 160
    right_charts = charts()
    site.__exit__()
    assert_verified(database_url)
    right = stored_sums(database_url)
    for change in (lost, inflated, misplaced):
        for name, key in FILLED_BY.items():
            damage(database_url, name, change, key)
        found = manyarms(database_url, "verify")
        assert found.exit_code == 1
        for name, key in FILLED_BY.items():
            assert f"{key}: {AGGREGATES[name].title}: " in found.stdout
        assert manyarms(database_url, "verify", "--repair").exit_code == 0
        assert_verified(database_url)
        assert stored_sums(database_url) == pytest.approx(right)
    site.__enter__()
    assert charts() == right_charts


def test_a_booking_is_still_paced_on_counts_below_zero(database_url, serve):
    site = serve(database_url)
    booking = {"key": "paid", "deliver": 900, "ends_at": site.time(5 * DAY)}
    site.create(["house", booking], context=["country"])
    for _ in range(8):
        site.service.advance(DAY / 6)
        site.reward_many(site.choose_many(100, context={"country": "DE"})[::5])
    tidy(site)
    site.__exit__()
    damage(database_url, VOLUME, lambda sums: -sums - sums)
    site.__enter__()
    assert 0 < site.choose(context={"country": "DE"})["probability"] <= 1


def test_a_huge_reward_and_its_refund_leave_every_aggregate_as_it_was(database_url, serve):
    site = serve(database_url, seed=0)
    fill_every_aggregate(site)
    decision = site.choose(context={"country": "DE"})
    site.reward(decision, 2.5)
    tidy(site)
    sums, results = stored_sums(database_url), site.results()
    for reward, more in ((1e10, {}), (-1e10, {"refunds": "10000000000.0"})):
        assert site.reward(decision, reward, event_id=str(reward), **more) == "applied"
        tidy(site)
    assert stored_sums(database_url) == pytest.approx(sums, rel=1e-9)
    assert site.results()["verdict"] == results["verdict"]
    assert_verified(database_url)


def test_sqlite_is_not_repaired_under_a_running_service(sqlite_url, serve):
    serve(sqlite_url)
    assert "Stop it first" in error_line(manyarms(sqlite_url, "verify", "--repair"))


def test_a_mistyped_path_is_not_taken_for_an_empty_database(empty_sqlite_url, tmp_path):
    assert "There is no database" in error_line(manyarms(empty_sqlite_url, "verify"))
    assert not list(tmp_path.iterdir())


def test_a_running_replica_takes_up_a_repair(postgres_url, serve):
    first = serve(postgres_url)
    first.create(strategy=GREEDY)
    first.observe(("a", 1, 10), ("b", 0, 10))
    tidy(first)
    damage(postgres_url, TOTALS, lambda sums: Sums(sums.keys, sums.values[::-1]) - sums)
    misled = serve(postgres_url)
    assert misled.choose()["arm"] == "b"
    assert manyarms(postgres_url, "verify", "--repair").exit_code == 0
    assert misled.choose()["arm"] == "a"
    assert manyarms(postgres_url, "verify").exit_code == 0


def test_a_repair_under_traffic_is_exact(replicas, postgres_url):
    with Traffic([site.service.url for site in replicas]) as traffic:
        traffic.wait_for()
        sql(postgres_url, "INSERT INTO observations SELECT run, 1, '[[0,0,5]]' FROM experiments")
        assert "1 wrong, 1 repaired" in manyarms(postgres_url, "verify", "--repair").stdout
        traffic.wait_for()
        sql(postgres_url, "DELETE FROM observations")
        assert "1 wrong, 1 repaired" in manyarms(postgres_url, "verify", "--repair").stdout
        traffic.wait_for()
    assert_exact(traffic)


def test_every_aggregate_is_repaired_under_traffic_on_several_replicas(postgres_url, serve):
    first = serve(postgres_url, retention_days=1)
    fill_every_aggregate(first)
    ok(first.http.delete("/users/DE"), 204)
    second, done = serve(postgres_url), threading.Event()
    second.service.advance(first.service.now() - second.service.now())
    for name, key in FILLED_BY.items():
        damage(postgres_url, name, inflated, key)

    def visit(site):
        plays = 0
        while not done.is_set():
            site.reward_many(site.choose_many(5, context={"country": "FR"})[:2], 3)
            plays += 5
        return plays

    with ThreadPoolExecutor() as pool:
        visits = [pool.submit(visit, site) for site in (first, second)]
        try:
            found = manyarms(postgres_url, "verify", "--repair")
            assert_verified(postgres_url)
        finally:
            done.set()
    assert all(aggregate.title in found.stdout for aggregate in AGGREGATES.values())
    plays = sum(each.result() for each in visits)
    assert sum(n for n, _ in second.counters().values()) == 163 + plays > 163
    assert_verified(postgres_url)


def test_a_finding_is_not_applied_twice_or_across_a_reset(postgres_url, serve):
    site = serve(postgres_url)
    site.create("a")
    with closing(database_at(postgres_url)) as database:
        sql(postgres_url, "UPDATE arms SET n = 5")
        [finding] = verifying.check_all(database, advance=lambda _: None)
        assert [verifying.repair(database, finding) for _ in range(2)] == [True, False]
        sql(postgres_url, "UPDATE arms SET n = 5")
        [finding] = verifying.check_all(database, advance=lambda _: None)
        ok(site.post("/experiments/ad/reset"))
        assert not verifying.repair(database, finding)
    assert site.counters() == {"a": (0, 0)}


def test_large_sums_agree_whatever_batches_they_came_in(sqlite_site):
    sqlite_site.create(strategy="split", reward={"type": "real", "clip": 1000})
    for _ in range(4):
        sqlite_site.reward_many(sqlite_site.choose_many(20), 99.9)
        sqlite_site.service.advance(1)
    sqlite_site.verify()


def test_a_rebuild_holds_no_expired_sums_in_memory(sqlite_site):
    service = sqlite_site.service
    sqlite_site.create(strategy="split")
    sqlite_site.choose_many(20)
    service.advance(3 * DAY)
    with service.database.read() as snapshot:
        [record] = experiments.find(snapshot, ["ad"])
    rebuild = Rebuild(service.database, {record.run: Basis()}, ExclusionCache(), service.now)
    assert sum(rebuild.scan()) == 20
    held = rebuild.logged(record.run)
    assert held[BREAKDOWNS[HOUR]]
    assert not held[BREAKDOWNS[MINUTE]]
