"""What is deleted in the background: old decisions if asked for, and discarded runs always."""

import math
import random
from collections import Counter
from collections.abc import Sized

import pytest

from benchmarks.rig.processes import wait_until
from manyarms.durations import DAY, HOUR, MINUTE
from manyarms.maintenance import housekeeping
from manyarms.maintenance.retention import STEP, Retention
from manyarms.models.strategies.periods import HALF_LIVES_KEPT
from manyarms.reports.export import Export
from manyarms.reports.formats import as_ndjson
from manyarms.store.tables import metadata
from tests.api.test_guardrails import ERROR, pauses, statuses, visit
from tests.api.test_several_metrics import metric, send
from tests.operations.tools import count, manyarms, on_the_loop, sql, tidy
from tests.site import ok, refused

WINDOW = {"window_seconds": DAY}


@pytest.fixture(autouse=True)
def eager_housekeeping(monkeypatch):
    monkeypatch.setattr(housekeeping, "TIDY_SECONDS", 0.05)


def tidy_fully(site, retention_days):
    tidy(site)
    retention = Retention(site.service.app.engine, retention_days)
    while on_the_loop(site, retention.step()):
        pass


def chart(site, step, **query):
    return ok(site.http.get("/experiments/ad/timeseries", params={"step": step, **query}))


def bytes_stored(database_url):
    """In the log and the sums, with a number taken as four bytes."""
    tables = "decisions", "outcomes", "sums", "opening_sums"
    rows = (row for table in tables for row in sql(database_url, f"SELECT * FROM {table}"))
    values = (value for row in rows for value in row if value is not None)
    return sum(len(value) if isinstance(value, Sized) else 4 for value in values)


def sums_of_export(site):
    sums = Counter()
    for row in site.export():
        sums[row["arm"], "n"] += row["plays"]
        sums[row["arm"], "total"] += row["plays"] * (row["reward"] or 0)
        sums[row["arm"], "successes"] += row["plays"] * ((row["reward"] or 0) > 0)
    return dict(+sums)


@pytest.mark.parametrize("missing", ["zero", "ignore"])
def test_pruning_changes_no_counter_verdict_or_sum(database_url, serve, missing):
    site = serve(database_url, retention_days=1)
    site.create(strategy="split", sticky=False, reward={**WINDOW, "missing": missing})
    site.choose(defer=True)
    old = site.run_traffic({"a": 0.1, "b": 0.4}, 3, random.Random(0), size=STEP)[0]
    site.reward(old, event_id="order")

    def reports():
        return (
            site.counters("n", "q", "alpha", "beta"),
            site.results()["verdict"],
            chart(site, HOUR),
        )

    site.service.advance(1.5 * DAY)
    before, sums = reports(), sums_of_export(site)
    site.service.advance(1.5 * DAY + 1)
    wait_until(lambda: count(database_url, "decisions") == 0, "the pruning")
    assert count(database_url, "events") == 0
    site.restart()
    assert reports() == before
    assert sums_of_export(site) == pytest.approx(sums)
    assert manyarms(database_url, "verify").exit_code == 0
    assert ok(site.send_reward(old))["reason"] == "late"
    refused(site.http.get("/experiments/ad/timeseries?step=1"), 422, "invalid_request")


@pytest.mark.parametrize("sticky", [False, True])
def test_pruned_sums_shrink_to_hours_and_then_days(database_url, serve, sticky):
    site = serve(database_url, retention_days=1)
    verdict = {"min_duration_seconds": 30 * DAY}
    site.create(strategy="split", sticky=sticky, reward=WINDOW, verdict=verdict)
    for visitor in range(6):
        site.service.advance(50 * MINUTE)
        site.choose(user_id=visitor)
        site.reward_many(site.choose_many(10)[:3])
    middle = site.time(-2 * HOUR)
    site.service.advance(1.5 * DAY)

    def figures():
        halves = (site.results(**{end: middle})["arms"] for end in ("from", "to"))
        assert sum(arm["n"] for half in halves for arm in half) >= 66
        zones = (chart(site, DAY, time_zone=zone) for zone in ("Asia/Kolkata", "America/Lima"))
        assert [sum(point["n"] for point in zone["points"]) for zone in zones] == [66, 66]
        return site.counters(), site.results()["verdict"], sums_of_export(site)

    before, size = figures(), bytes_stored(database_url)
    charts = {step: chart(site, step) for step in (HOUR, DAY)}
    for days, step in (3, HOUR), (8, DAY):
        site.service.advance(days * DAY)
        assert chart(site, MINUTE) == charts[step]
        assert figures() == before
        assert size > (size := bytes_stored(database_url))
        site.verify()
    assert count(database_url, "decisions") == 6 * sticky
    assert bool(count(database_url, "opening_sums")) == sticky


def test_an_experiment_goes_on_after_all_its_decisions_were_pruned(database_url, serve):
    site = serve(database_url, retention_days=1)
    site.create("a", reward=WINDOW, context=["country"])
    for rounds in (1, 2):
        since = site.time(0)
        for user in ("erased", "excluded", "kept"):
            site.reward(site.choose(user_id=user, context={"country": "DE"}))
        ok(site.http.delete("/users/erased"), 204)
        ok(site.post("/experiments/ad/exclusions", user_ids=["excluded"], **{"from": since}), 201)
        for days in (0, 12):
            site.service.advance(days * DAY)
            site.verify()
            assert site.counters() == {"a": (2 * rounds, 1)}
        assert count(database_url, "decisions") == count(database_url, "opening_sums") == 0
        assert sums_of_export(site)["a", "n"] == 2 * rounds
    sql(database_url, "INSERT INTO observations SELECT run, 1, '[[0,0,5]]' FROM experiments")
    site.__exit__()
    assert "1 wrong, 1 repaired" in manyarms(database_url, "verify", "--repair").stdout
    assert manyarms(database_url, "verify").exit_code == 0
    site.__enter__()


def test_many_small_experiments_shrink_at_every_stage(tmp_path, serve):
    site = serve(url := f"sqlite:///{tmp_path}/small.db", retention_days=1)
    for key in map(str, range(5)):
        site.create(key=key, reward={"window_seconds": HOUR})
        for user in range(3):
            site.reward(site.choose(experiment=key, user_id=user), int(user == 0))
    tidy(site)
    size = bytes_stored(url)
    for days in (3, 8):
        site.service.advance(days * DAY)
        assert size > (size := bytes_stored(url))
        assert count(url, "decisions") == count(url, "opening_sums") == 0


def test_a_slow_and_steady_experiment_shrinks_too(tmp_path, serve):
    site = serve(url := f"sqlite:///{tmp_path}/steady.db")
    site.create(reward={"window_seconds": HOUR})
    for user in range(40):
        site.service.advance(3 * HOUR)
        site.reward(site.choose(user_id=user), int(user % 10 == 0))
    tidy(site)
    size, hours = bytes_stored(url), chart(site, HOUR)
    tidy_fully(site, retention_days=1)
    assert 0 < count(url, "decisions") < 20
    assert bytes_stored(url) < size
    assert chart(site, HOUR) == hours
    site.verify()


def test_an_exclusion_reaches_the_rest_of_an_hour_that_is_half_pruned(database_url, serve):
    site = serve(database_url)
    site.service.advance(2 * DAY - 50 * MINUTE - site.service.now() % DAY)
    site.create("a", reward={"window_seconds": 30 * MINUTE})
    site.choose_many(3)
    site.service.advance(30 * MINUTE)
    rest = {"from": site.time(-MINUTE), "to": site.time(MINUTE)}
    site.choose_many(2)
    site.service.advance(DAY + HOUR)
    tidy_fully(site, retention_days=1)
    assert count(database_url, "decisions") == 2
    ok(site.post("/experiments/ad/exclusions", **rest), 201)
    tidy(site)
    assert [point["n"] for point in chart(site, HOUR)["points"]] == [3]
    site.verify()


def test_the_hours_of_sticky_users_are_still_verified(database_url, serve):
    site = serve(database_url, retention_days=1)
    site.create("a", strategy="split", reward=WINDOW)
    for user in "regular", None:
        site.choose(user_id=user)
        site.service.advance(2 * HOUR)
    site.service.advance(3 * DAY)
    assert count(database_url, "decisions") == 1
    site.verify()
    sql(database_url, "UPDATE decisions SET number = number + 3600000000")
    with pytest.raises(AssertionError, match="the time series by hours: 4 wrong"):
        site.verify()


def test_a_pruned_experiment_keeps_its_results_in_a_few_rows(database_url, serve):
    site = serve(database_url, retention_days=1)
    site.create(strategy="split", sticky=False, reward={"window_seconds": HOUR})
    for _ in range(2):
        visits = [{"experiment": "ad", "user_id": user % 30} for user in range(90)]
        site.reward_many(site.batch("/choose", visits)[::3])
        site.service.advance(3 * HOUR)
        before = site.results()["arms"]
        site.service.advance(12 * DAY)
        assert site.results()["arms"] == before
        assert count(database_url, "sums WHERE aggregate != 'volume'") == 2
        site.verify()


def test_a_metric_that_nobody_has_read_gets_its_clip_before_it_is_pruned(tmp_path, serve):
    lifts = []
    for days in (None, 1):
        site = serve(f"sqlite:///{tmp_path}/{days}.db", seed=0, retention_days=days)
        metrics = [{"key": "spend", "type": "real"}]
        site.create(strategy="split", sticky=False, reward=WINDOW, metrics=metrics)
        decisions = site.choose_many(300)
        site.service.advance(1)
        send(site, decisions[1:], "spend", 10)
        send(site, decisions[:1], "spend", 1e6)
        site.service.advance(3 * DAY)
        lifts.append(metric(site, "spend")["b"]["lift"])
    assert lifts[1] == pytest.approx(lifts[0])
    assert abs(lifts[1]) < 0.1


def test_pruned_plays_do_not_pause_a_resumed_arm_again(tmp_path, serve):
    site = serve(f"sqlite:///{tmp_path}/guarded.db", seed=0, retention_days=1)
    site.create(strategy="split", reward=WINDOW, metrics=[ERROR])
    visit(site, {"a": 0.1, "b": 0.5}, count=400)
    assert statuses(site) == ["active", "paused"]
    site.change_arm("b", status="active")
    site.change(metrics=[{"key": "error", "guardrail": 20}])
    visit(site, {"a": 0.1, "b": 0.5}, count=400)
    site.service.advance(3 * DAY)
    site.change(metrics=[ERROR])
    site.service.advance(1)
    assert (statuses(site), len(pauses(site))) == (["active", "paused"], 2)
    site.change_arm("b", status="active")
    visit(site, {"a": 0.1, "b": 0.1}, count=100)
    assert statuses(site) == ["active", "active"]
    site.verify()


def test_an_order_that_is_tracked_again_after_pruning_counts_once(tmp_path, serve):
    site = serve(f"sqlite:///{tmp_path}/shop.db", retention_days=1)
    site.create("a", reward=WINDOW)
    for _ in range(2):
        site.choose(user_id="regular")
        ok(site.post("/track", user_id="regular", metric="reward", event_id="order"))
        site.service.advance(3 * DAY)
    assert site.counters() == {"a": (2, 0.5)}


def test_opening_sums_expire_with_the_half_life(tmp_path, serve):
    site = serve(url := f"sqlite:///{tmp_path}/fading.db", retention_days=1)
    strategy = {"type": "auto", "half_life_seconds": DAY}
    site.create(strategy=strategy, reward=WINDOW, context=["country"])
    # An observation stays in the log, so the run always needs opening sums.
    site.observe(("a", 1, 1))
    for days in (3, HALF_LIVES_KEPT):
        site.choose(context={"country": "DE"})
        site.service.advance(days * DAY)
    site.choose(context={"country": "DE"})
    site.service.advance(3 * DAY)
    assert count(url, "opening_sums WHERE aggregate = 'context'") == 1
    site.verify()


def test_only_what_is_past_both_its_window_and_the_retention_goes(site, database_url):
    site.create("a", key="patient", reward={"window_seconds": 30 * DAY})
    site.create("a", reward=WINDOW)
    waiting = site.choose(experiment="patient")
    site.choose(user_id="old")
    site.service.advance(4 * DAY)
    site.choose(user_id="recent")
    site.service.advance(3 * DAY - 60)
    tidy_fully(site, retention_days=None)
    assert count(database_url, "decisions") == 3
    tidy_fully(site, retention_days=2)
    assert [row["user_id"] for row in site.export()] == [None, "recent"]
    assert site.reward(waiting) == "applied"


def test_sticky_users_keep_their_arms(site, database_url):
    site.create(strategy="split", reward=WINDOW)
    users = [{"experiment": "ad", "user_id": number} for number in range(STEP + 1)]
    first = [each["decision_id"] for each in site.batch("/choose", users)]
    site.choose_many(10)
    site.service.advance(5 * DAY)
    tidy_fully(site, retention_days=1)
    assert count(database_url, "decisions") == len(users)
    assert [each["decision_id"] for each in site.batch("/choose", users)] == first
    assert manyarms(database_url, "verify").exit_code == 0


def test_an_export_that_pruning_overtakes_fails_rather_than_fall_short(sqlite_site):
    site, running = sqlite_site, sqlite_site.service.app.engine
    site.create(reward=WINDOW)
    site.choose_many(10)
    export = running.read(lambda reader: Export(reader, running, "ad").decisions(0, math.inf))
    pages = as_ndjson(on_the_loop(site, export))
    next(pages)
    site.service.advance(5 * DAY)
    tidy_fully(site, retention_days=1)
    with pytest.raises(RuntimeError, match="pruned"):
        next(pages)


@pytest.mark.parametrize("request_", ["POST /experiments/ad/reset", "DELETE /experiments/ad"])
def test_a_discarded_run_is_swept_in_steps_and_leaves_nothing(
    database_url, serve, monkeypatch, request_
):
    monkeypatch.setattr(housekeeping, "TIDY_SECONDS", 3600)
    site = serve(database_url)
    site.create(context=["country"])
    site.create(key="other")
    site.choose(experiment="other")
    site.reward(site.choose_many(2 * STEP + 1, context={"country": "DE"})[-1], event_id="order")
    site.observe(("a", 1, 1))
    tidy(site)
    [(run,)] = sql(database_url, "SELECT run FROM experiments WHERE key = 'ad'")
    assert site.http.request(*request_.split()).is_success
    assert count(database_url, f"decisions WHERE run = {run}") == 2 * STEP + 1
    on_the_loop(site, Retention(site.service.app.engine, None).step())
    assert count(database_url, f"decisions WHERE run = {run}") == STEP + 1
    tidy(site)
    for table in (table for table in metadata.sorted_tables if "run" in table.c):
        assert count(database_url, f"{table.name} WHERE run = {run}") == 0
    assert count(database_url, f"runs WHERE id = {run}") == 0
    assert count(database_url, "arms") == (4 if "reset" in request_ else 2)
    assert len(site.export("other")) == 1
