"""No statement of PostgreSQL's writer reads much more of a big table than it needs."""

import json
import re
from functools import partial

import pytest

from manyarms.durations import DAY
from manyarms.maintenance import housekeeping
from manyarms.store.postgres import sessions
from tests.operations.tools import count, sql, tidy
from tests.site import ok

ROWS = 20_000
TABLES = "decisions", "outcomes", "events"
# A run that is old and nobody's, so that retention and the purge leave it alone.
FILLINGS = (
    "INSERT INTO decisions (run, number, arm, slot, user_id, user_order, probability, seen) "
    "SELECT 1, i, 0, 0, 'user' || i, 0, 0.5, true FROM {numbers}",
    "INSERT INTO outcomes (run, number, ordinal, attribution, user_id, earlier_gains) "
    "SELECT 1, i, 0, 'id', 'user' || i, 0 FROM {numbers}",
    "INSERT INTO events SELECT 1, sha256(i::text::bytea), i, 0, 1, true FROM {numbers}",
)


def scans(plan, tables):
    if plan.get("Relation Name") in tables and "Scan" in plan["Node Type"]:
        yield plan
    for child in plan.get("Plans", ()):
        yield from scans(child, tables)


def log_plans(site, postgres_url):
    for setting in (
        "session_preload_libraries = auto_explain",
        *(f"auto_explain.log_{each}" for each in ("min_duration = 0", "format = json")),
        *(f"auto_explain.log_{each} = on" for each in ("analyze", "buffers")),
    ):
        sql(postgres_url, f"ALTER DATABASE {postgres_url.rpartition('/')[2]} SET {setting}")
    site.restart()


def scans_in(cluster, tables, action):
    logged_before = cluster.log.stat().st_size
    action()
    log = cluster.log.read_bytes()[logged_before:].decode()
    plans = [json.loads(text) for text in re.findall(r"plan:\n(\t{.*?\n\t})\n", log, re.DOTALL)]
    # Only the writer prepares its statements. Reports and chores read ranges beside it.
    return [
        (plan["Query Text"][-300:], scan)
        for plan in plans
        if plan["Query Text"].startswith("PREPARE")
        for scan in scans(plan["Plan"], tables)
    ]


def exercise(site):
    site.batch("/choose", [{"experiment": "ad", "user_id": user} for user in range(300)])
    site.reward_many(site.choose_many(300))
    for name in ({"user_id": 7}, {"arm": "a"}):
        ok(site.post("/reward", experiment="ad", reward=1, event_id=str(name), **name))
    ok(site.http.delete("/users/7"), 204)
    site.service.advance(40 * DAY)
    ok(site.post("/experiments/ad/reset"))
    tidy(site)


@pytest.mark.parametrize("analysed", ["never", "when nearly empty", "when full"])
def test_the_writer_never_scans_the_log(cluster, postgres_url, serve, monkeypatch, analysed):
    monkeypatch.setattr(housekeeping, "TIDY_SECONDS", 3600)
    site = serve(postgres_url, retention_days=1)
    for table in TABLES:
        sql(postgres_url, f"ALTER TABLE {table} SET (autovacuum_enabled = false)")
    log_plans(site, postgres_url)
    site.create("a", strategy="split")
    site.reward(site.choose(user_id="first"), event_id="first")
    if analysed == "when nearly empty":
        sql(postgres_url, "ANALYZE")
    # The writer's connection now holds plans that were made for small tables.
    site.reward(site.choose(user_id="second"), event_id="second")
    monkeypatch.setattr(sessions, "PLAN_SECONDS", 0)
    for filling in FILLINGS:
        sql(postgres_url, filling.format(numbers=f"generate_series(1, {ROWS}) AS i"))
    if analysed == "when full":
        sql(postgres_url, "ANALYZE")
    found = scans_in(cluster, TABLES, lambda: exercise(site))
    assert len(found) > 15
    for query, scan in found:
        rows = scan["Actual Rows"] + scan.get("Rows Removed by Filter", 0)
        pages = (scan["Shared Hit Blocks"] + scan["Shared Read Blocks"]) / (
            scan["Actual Loops"] or 1
        )
        assert scan["Node Type"].startswith("Index"), query
        assert rows * scan["Actual Loops"] <= 1000, query
        assert pages <= 10 + 3 * rows, query


def test_tracking_reads_no_finished_experiment(cluster, postgres_url, serve):
    site = serve(postgres_url)
    log_plans(site, postgres_url)
    for number in range(5):
        site.create(key=f"old-{number}")
    sql(postgres_url, "UPDATE experiments SET status = 'finished'")
    site.create(reward={"metric": "order"})
    site.change(status="paused")
    tracking = partial(site.post, "/track", user_id="u", metric="order", value=1)
    found = scans_in(cluster, ["experiments"], tracking)
    assert len(found) >= 2
    assert {scan.get("Rows Removed by Filter", 0) for _, scan in found} == {0}
    assert count(postgres_url, "past_totals") == 1
