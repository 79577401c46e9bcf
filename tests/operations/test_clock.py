"""A clock that is a year ahead for one request does no lasting harm."""

import time
from contextlib import contextmanager
from datetime import datetime
from types import SimpleNamespace

import pytest

from manyarms.clock import SteadyClock
from manyarms.durations import DAY, HOUR
from manyarms.maintenance import housekeeping
from manyarms.maintenance.retention import Retention
from manyarms.server.app import create_app
from manyarms.testing import Service
from tests.operations.test_retention import chart, tidy_fully
from tests.operations.tools import assert_verified, count, on_the_loop, tidy
from tests.site import Site, ok

YEAR = 365 * DAY


@contextmanager
def a_year_ahead(site):
    site.service._advanced += YEAR
    try:
        yield
    finally:
        site.service._advanced -= YEAR


@pytest.fixture(params=["runs on", "restarts"])
def mishap(request, site):
    """Makes one choice by the wrong clock."""
    site.service.advance(DAY + HOUR - site.service.now() % DAY)

    def happen(**choice):
        with a_year_ahead(site):
            site.choose(**choice)
        if request.param == "restarts":
            site.restart()

    return happen


@pytest.fixture(autouse=True)
def no_housekeeping(monkeypatch):
    """Else a slow machine would have the clock wrong for many steps of it."""
    monkeypatch.setattr(housekeeping, "TIDY_SECONDS", 3600)


def test_caps_dates_and_charts_follow_the_clock_back(site, database_url, mishap):
    arms = [
        "house",
        {"key": "paid", "max_decisions_per_day": 5},
        {"key": "ending", "ends_at": site.time(7 * DAY)},
        {"key": "coming", "starts_at": site.time(7 * DAY)},
    ]
    site.create(arms, strategy="split")
    site.choose_many(2, arms=["paid"])
    mishap(arms=["paid"])
    served = site.tally(200)
    assert (served["paid"], served["coming"]) == (3, 0)
    assert served["ending"] > 0
    times = sorted(datetime.fromisoformat(row["time"]).timestamp() for row in site.export())
    assert times[-2] <= site.service.now() < times[-1]
    chart = ok(site.http.get("/experiments/ad/timeseries"))
    assert (chart["step"], sum(point["n"] for point in chart["points"])) == (60, 202)
    site.service.advance(DAY)
    assert site.tally(200)["paid"] == 5
    assert_verified(database_url)


def test_rewards_reach_the_newest_decision_by_the_right_clock(site, database_url, mishap):
    site.create("a")
    mishap(user_id="u")
    for name in ({"user_id": "u"}, {"arm": "a"}):
        newest = site.choose(user_id="u")
        receipt = ok(site.post("/reward", experiment="ad", reward=1, **name))
        assert (receipt["status"], receipt["decision_id"]) == ("applied", newest["decision_id"])
    assert_verified(database_url)


def test_a_learner_that_forgets_keeps_what_it_knew_and_goes_on_learning(site, database_url, mishap):
    site.create(strategy={"type": "thompson", "half_life_seconds": HOUR}, context=["country"])

    def teach(liked, plays):
        for arm in "ab":
            decisions = site.choose_many(plays, arms=[arm], context={"country": "DE"})
            site.reward_many(decisions if arm == liked else [])

    teach("b", 100)
    tidy(site)
    mishap(context={"country": "DE"})
    assert site.tally(100, defer=True, context={"country": "DE"})["b"] > 80
    site.service.advance(10 * HOUR)
    teach("a", 100)
    assert site.tally(100, defer=True, context={"country": "DE"})["a"] > 80
    assert_verified(database_url)


def test_one_step_of_compaction_by_the_wrong_clock_expires_nothing(site, database_url):
    site.create(strategy={"type": "thompson", "half_life_seconds": HOUR}, context=["country"])
    site.reward_many(site.choose_many(50, context={"country": "DE"}))
    tidy(site)
    with a_year_ahead(site):
        site.choose()
        tidy(site)
    site.choose()
    tidy(site)
    assert_verified(database_url)


@pytest.fixture
def system(monkeypatch):
    """The machine's clocks, as a served process reads them."""
    system = SimpleNamespace(error=0.0, uptime=0.0)
    started = time.time()
    wall = SimpleNamespace(time=lambda: started + system.uptime + system.error)
    monkeypatch.setattr("manyarms.clock.time", wall)
    monkeypatch.setattr("manyarms.clock._uptime", lambda: system.uptime)
    return system


@pytest.mark.parametrize("error", [YEAR, -YEAR])
def test_a_jump_is_believed_only_once_it_has_lasted_a_minute(system, error):
    clock = SteadyClock()
    start = clock()
    readings = []
    for system.uptime, system.error in (1, 2), (2, error), (60, error), (61, error), (62, error):
        readings.append(clock() - start)
    assert readings == pytest.approx([3, 4, 62, 61 + error, 62 + error], abs=0.001)


def test_a_short_jump_finishes_no_experiment_and_expires_no_sums(system, monkeypatch, sqlite_url):
    monkeypatch.setattr("manyarms.testing.create_app", lambda config, _: create_app(config))
    with Site(Service(database_url=sqlite_url)) as site:
        strategy = {"type": "thompson", "half_life_seconds": HOUR}
        site.create(strategy=strategy, context=["country"], ends_at=site.time(DAY))
        site.reward_many(site.choose_many(50, context={"country": "DE"}))
        for system.error in 0, YEAR, YEAR, YEAR, 0:
            system.uptime += 15
            assert site.choose()["reason"] == "strategy"
            tidy(site)
        assert_verified(sqlite_url)
        system.uptime += DAY
        assert site.choose()["reason"] == "finished"


def test_one_look_at_the_wrong_clock_prunes_nothing(site, database_url):
    site.create()
    site.choose()
    engine = site.service.app.engine
    errors = iter([YEAR])
    engine.clock = lambda: site.service.now() + next(errors, 0)
    on_the_loop(site, Retention(engine, days=1).step())
    assert count(database_url, "decisions") == 1


def test_pruning_by_the_wrong_clock_leaves_the_coming_days_their_hours(site):
    site.create("a")
    site.choose()
    with a_year_ahead(site):
        tidy_fully(site, retention_days=1)
    site.service.advance(2 * DAY)
    since = site.time(-HOUR)
    for user in "bot", "person":
        site.choose(user_id=user)
    ok(site.post("/experiments/ad/exclusions", user_ids=["bot"], **{"from": since}), 201)
    tidy(site)
    hourly = chart(site, HOUR, **{"from": since})
    assert (hourly["step"], sum(point["n"] for point in hourly["points"])) == (HOUR, 1)
    site.verify()
