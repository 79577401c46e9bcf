import random
import time
from urllib.parse import quote

import pytest

from manyarms.maintenance import housekeeping
from manyarms.maintenance.retention import STEP
from manyarms.models.contextual import draw_records
from tests.operations.tools import count, manyarms, sql
from tests.site import ok


def erase(site, user_id):
    ok(site.http.delete(f"/users/{quote(user_id, safe='')}"), 204)


@pytest.mark.parametrize("user", ["7", "shop/eu/ann@example.com/", "ü ?#%2F"])
def test_a_user_goes_and_the_totals_stay(site, database_url, user):
    site.create(strategy="split", reward={"type": "real"})
    site.create(key="other")
    for each in (user, "someone else"):
        site.reward(site.choose(user_id=each), 5, event_id=f"order of {each}")
        site.choose(experiment="other", user_id=each)
    counters, events = site.counters(), count(database_url, "events")
    erase(site, user)
    erase(site, user)
    for key in ("ad", "other"):
        assert [row["user_id"] for row in site.export(key)] == [None, "someone else"]
    assert count(database_url, "events") == events / 2
    assert site.counters() == counters
    assert manyarms(database_url, "verify").exit_code == 0
    assert site.choose(user_id=user)["reason"] == "strategy"


def test_the_context_goes_and_the_decision_can_still_be_rewarded(site, database_url):
    site.create(context=["country"])
    ranking = site.rank(2, user_id="u", context={"country": "DE"})

    def noted(field):
        rows = sql(database_url, "SELECT features FROM decisions ORDER BY number")
        return draw_records.from_bytes([note for (note,) in rows])[field].tolist()

    assert all(noted("cell"))
    erase(site, "u")
    assert (noted("cell"), noted("slot")) == ([0, 0], [1, 2])
    assert count(database_url, "decisions WHERE context IS NOT NULL") == 0
    assert site.reward(ranking[0]) == "applied"
    assert manyarms(database_url, "verify").exit_code == 0


def test_many_decisions_and_discarded_runs_are_reached(database_url, serve, monkeypatch):
    monkeypatch.setattr(housekeeping, "TIDY_SECONDS", 3600)
    site = serve(database_url)
    site.create()
    site.choose_many(STEP, user_id="u")
    ok(site.post("/experiments/ad/reset"))
    site.choose_many(2 * STEP + 1, user_id="u")
    erase(site, "u")
    assert count(database_url, "decisions WHERE user_id IS NULL") == 3 * STEP + 1


def test_the_id_is_gone_from_sqlites_files(sqlite_url, serve, tmp_path):
    site, rng = serve(sqlite_url), random.Random(0)
    site.create()
    users = [f"user-{rng.randrange(400):03}@example.com" for _ in range(4000)]
    site.reward_many(site.batch("/choose", [{"experiment": "ad", "user_id": u} for u in users]))
    for user in users[:20]:
        erase(site, user)
    files = b"".join(path.read_bytes() for path in tmp_path.glob("manyarms.db*"))
    assert [user for user in users[:20] if user.encode() in files] == []
    assert users[-1].encode() in files


def test_an_erasure_ends_though_the_journal_is_reloaded_under_it(sqlite_site, monkeypatch):
    """As after a failover, which voids the writes that were worked out before it."""
    engine, tried = sqlite_site.service.app.engine, []
    commit = engine.commit

    async def reloading_once(writes, *more):
        if not tried:
            engine.state.journal.started_at = time.monotonic()
        tried.append(writes)
        assert len(tried) < 10
        return await commit(writes, *more)

    monkeypatch.setattr(engine, "commit", reloading_once)
    erase(sqlite_site, "u")
    assert len(tried) > 1


@pytest.mark.parametrize("sticky", [False, True])
def test_a_sighting_that_was_on_its_way_counts_as_nobodys(site, database_url, sticky):
    site.create(sticky=sticky)
    ok(site.post("/identify", anonymous_id="phone", user_id="u"))
    decisions = site.choose_many(3, defer=True)
    erase(site, "u")
    decisions.append(site.choose(defer=True))
    pairs = zip(decisions, ["u", "phone", "other", "u"], strict=True)
    site.batch("/seen", [{"decision_id": d["decision_id"], "user_id": user} for d, user in pairs])
    assert [row["user_id"] for row in site.export()] == [None, None, "other", "u"]
    for days in (181, 1):
        site.service.advance(days * 86_400)
    assert count(database_url, "erasures") == 0


def test_a_sighting_that_is_sent_again_does_not_bring_the_id_back(sqlite_site):
    sqlite_site.create()
    sighting = {"decision_id": sqlite_site.choose(defer=True)["decision_id"], "user_id": "u"}
    assert ok(sqlite_site.post("/seen", **sighting))["status"] == "applied"
    erase(sqlite_site, "u")
    assert ok(sqlite_site.post("/seen", **sighting))["status"] == "duplicate"
    assert [row["user_id"] for row in sqlite_site.export()] == [None]
