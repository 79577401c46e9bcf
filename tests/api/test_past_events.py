"""What people did before their decision narrows the intervals, and changes nothing else."""

import numpy as np
import pytest
from msgspec import msgpack
from sqlalchemy import func, select

from manyarms.store import tables
from tests.site import AT_ONCE, ok, on_sqlite

DAY = 86_400
SHOP = {"strategy": "split", "reward": {"type": "real", "metric": "revenue"}}

pytestmark = pytest.mark.usefixtures("still_clock")


def order(user, value, **more):
    return {"user_id": str(user), "metric": "revenue", "value": float(value), **more}


def stored(site, query):
    with site.service.database.read() as snapshot:
        return snapshot.execute(query).scalars().all()


def frozen(site, user):
    """The total and the count that the user's decision holds."""
    site.choose(user_id=user)
    decisions = tables.decisions.c
    [past] = stored(site, select(decisions.past).where(decisions.user_id == user))
    return past and pytest.approx(msgpack.decode(past)[0], rel=1e-3)


def rows_kept(site):
    counts = (select(func.count()).select_from(t) for t in (tables.past_totals, tables.past_ids))
    return [stored(site, count)[0] for count in counts]


@on_sqlite
@pytest.mark.parametrize("strategy", ["split", "race"])
def test_regulars_show_a_lift_that_strangers_do_not(site, strategy):
    random, found = np.random.default_rng(1), {}
    habits = random.gamma(2, 25, 600)
    metrics = [{"key": "spend", "event": "revenue", "type": "real"}]
    for name in "known", "strangers":
        site.create(**SHOP | {"strategy": strategy}, metrics=metrics, verdict={"wait_seconds": DAY})
        users = [f"{name}{number}" for number in range(len(habits))]
        if name == "known":
            site.batch("/track", [order(*pair) for pair in zip(users, habits, strict=True)])
        decisions = site.batch("/choose", [{"experiment": "ad", "user_id": u} for u in users])
        lifts = [1.08 if decision["arm"] == "b" else 1 for decision in decisions]
        spent = habits * lifts * random.uniform(0.8, 1.2, len(habits))
        site.service.advance(DAY / 2)
        site.batch("/track", [order(*pair) for pair in zip(users, spent, strict=True)])
        assert site.results()["verdict"]["state"] == "collecting"
        site.service.advance(DAY)
        found[name] = site.results()
        assert sum(arm["reward_sum"] for arm in found[name]["arms"]) == pytest.approx(spent.sum())
        site.verify()
        ok(site.http.delete("/experiments/ad"), 204)
    for results in found["known"], found["known"]["metrics"][0]:
        low, high = results["arms"][1]["lift_interval"]
        assert 0 < low < 0.08 < high < 0.2
        assert results["variance_reduction"] > 0.9
    assert [each["verdict"]["state"] for each in found.values()] == ["winner", "collecting"]
    assert found["strangers"]["variance_reduction"] == 0


@on_sqlite
def test_segments_and_ranges_allow_for_earlier_orders_too(site):
    random = np.random.default_rng(1)
    habits = random.gamma(2, 25, 300)
    spend = {"key": "spend", "event": "revenue", "type": "real"}
    site.create(**SHOP, context=["country"], metrics=[spend])
    site.batch("/track", [order(*pair) for pair in enumerate(habits)])
    visit = {"experiment": "ad", "context": {"country": "DE"}}
    site.batch("/choose", [visit | {"user_id": str(user)} for user in range(300)])
    site.batch("/track", [order(*pair) for pair in enumerate(habits + random.normal(9, 2, 300))])
    site.service.advance(100)
    whole, ranged = site.results(by="country"), site.results(to=site.time(-1), by="country")
    low, high = interval = whole["arms"][1]["lift_interval"]
    assert -0.05 < low < 0 < high < 0.05
    for part in ranged, *whole["segments"], *ranged["segments"]:
        assert part["arms"][1]["lift_interval"] == pytest.approx(interval)
        assert part["metrics"][0]["arms"][1]["lift_interval"] == pytest.approx(interval)
    site.verify()


def test_a_persons_events_fade_add_once_and_are_frozen(site):
    site.create(**SHOP)
    old = order("account", 80, time=site.time(-60 * DAY))
    recent = order("phone", 10, event_id="1")
    site.batch("/track", [old, old, recent, order("account", 7, time=site.time(-181 * DAY))])
    ok(site.post("/identify", anonymous_id="phone", user_id="account"))
    site.batch("/track", [old, recent | {"user_id": "account"}])
    site.batch("/track", [order("account", -4, refunds="1")])
    assert frozen(site, "account") == [46, 1.5]
    site.batch("/track", [order("account", 500, time=site.time(-DAY))])
    assert frozen(site, "account") == [46, 1.5]


@on_sqlite
def test_an_event_that_is_sent_again_after_the_decision_is_no_reward(site):
    site.create(**SHOP, verdict=AT_ONCE)
    site.batch("/track", [order("u", 30, event_id="before")])
    assert frozen(site, "u") == [30, 1]
    after = order("u", 5, event_id="after")
    site.batch("/track", [order("u", 30, event_id="before"), after, after])
    assert sum(arm["reward_sum"] for arm in site.results()["arms"]) == 5


@on_sqlite
def test_only_what_an_unfinished_experiment_reads_is_kept(site):
    site.batch("/track", [order("u", 1)])
    site.create(**SHOP)
    site.batch("/track", [order("u", 1, metric="visit"), order("undefined", 1)])
    key = ok(site.post("/keys", name="team", role="server", experiments=["ad"]), 201)["key"]
    ok(site.http.post("/track", json=order("u", 1), headers={"Authorization": f"Bearer {key}"}))
    assert rows_kept(site) == [0, 0]
    site.change(metrics=[{"key": "visit"}])
    site.batch("/track", [order("u", 1, metric="visit")])
    site.change(status="finished", winner="a")
    site.batch("/track", [order("u", 1)])
    assert rows_kept(site) == [1, 0]


def test_it_is_erased_with_its_user_and_expires(site):
    site.create(**SHOP)
    site.batch("/track", [order(user, 9, event_id="1") for user in ("erased", "phone", "away")])
    ok(site.post("/identify", anonymous_id="phone", user_id="erased"))
    ok(site.http.delete("/users/erased"), 204)
    assert (rows_kept(site), frozen(site, "erased")) == ([1, 1], None)
    site.service.advance(181 * DAY)
    assert frozen(site, "away") is None
    site.service.advance(DAY)
    assert rows_kept(site) == [0, 0]


@on_sqlite
@pytest.mark.parametrize(("age", "is_suspect"), [(10 * DAY, False), (7_200, True)])
def test_uploading_old_orders_is_not_taken_for_a_wrong_time_zone(site, age, is_suspect):
    site.create(**SHOP)
    site.batch("/choose", [{"experiment": "ad", "user_id": str(user)} for user in range(100)])
    site.batch("/track", [order(user, 9, time=site.time(-age)) for user in range(100)])
    codes = [warning["code"] for warning in site.results()["warnings"]]
    assert ("unknown_rewards" in codes) == is_suspect


@on_sqlite
def test_one_huge_earlier_order_leaves_the_gain_from_the_others(site):
    random = np.random.default_rng(1)
    habits = random.gamma(2, 25, 400)
    site.create(**SHOP, metrics=[{"key": "spend", "event": "revenue", "type": "real"}])
    site.batch("/track", [order(0, 1e6), *(order(*pair) for pair in enumerate(habits))])
    site.batch("/choose", [{"experiment": "ad", "user_id": str(user)} for user in range(400)])
    spent = habits * random.uniform(0.8, 1.2, 400)
    site.batch("/track", [order(*pair) for pair in enumerate(spent)])
    results = site.results()
    assert results["variance_reduction"] > 0.5
    assert results["metrics"][0]["variance_reduction"] > 0.5
    site.verify()
