"""What looks best, the next step, and a verdict that is asked for, through the service."""

import random

import pytest

from tests.api.test_audiences import teach_tastes, visit
from tests.site import ok, on_sqlite

pytestmark = [on_sqlite, pytest.mark.usefixtures("still_clock")]

AT_ONCE = {"wait_seconds": 0}
REAL = {"type": "real"}


def shares(site):
    return {arm["key"]: arm["share"] for arm in site.results()["arms"]}


@pytest.mark.parametrize(
    "strategy", ["auto", "thompson", "epsilon_greedy", "ucb1", "race", "split"]
)
def test_every_strategy_names_the_arm_that_looks_best(site, strategy):
    site.create(arms="abc", strategy=strategy, sticky=False)
    before = site.results()
    assert (before["best"], before["arms"][0]["chance_best"]) == (None, None)
    assert before["verdict"]["next_step"].startswith("Send visitors")
    site.run_traffic({"a": 0.2, "b": 0.2, "c": 0.5}, 6, random.Random(0), size=100)
    results = site.results()
    assert results["best"]["arm"] == "c"
    assert results["best"]["chance"] == results["arms"][2]["chance_best"] > 0.9
    a, _, c = (arm["reward_sum"] / arm["n"] for arm in results["arms"])
    assert 0.4 < results["best"]["lift"] < c / a - 1
    site.change_arm("c", status="paused")
    chances = [arm["chance_best"] for arm in site.results()["arms"]]
    assert (sum(chances), chances[2]) == (pytest.approx(1), 0)


def test_looking_best_is_not_being_shown_to_be(site):
    site.create(strategy="split", sticky=False)
    site.run_traffic({"a": 0.2, "b": 0.3}, 1, random.Random(0))
    results = site.results()
    assert (results["best"]["arm"], results["verdict"]["leader"]) == ("b", None)
    assert "“b” looks best so far" in results["verdict"]["summary"]
    assert results["best"]["lift"] < results["arms"][1]["lift"]


def test_a_won_split_asks_to_be_finished(site):
    site.create(strategy="split", sticky=False, verdict=AT_ONCE)
    site.run_traffic({"a": 0.1, "b": 0.5}, 2, random.Random(0))
    assert site.results()["verdict"]["next_step"] == (
        "Finish the experiment on “b”: until then, 50% of visitors still get a beaten arm."
    )
    site.change_arm("a", targeting={"country": ["DE"]})
    assert "some visitors still get a beaten arm" in site.results()["verdict"]["next_step"]


@pytest.mark.parametrize(
    ("arm", "wait", "step"),
    [
        ({"max_decisions": 100}, 0, "Lift the cap or booking of “b”"),
        ({"weight": 0}, 0, "Give a second arm traffic"),
        ({}, 86_400, "Put off `ends_at`"),
    ],
)
def test_the_next_step_asks_for_nothing_that_cannot_happen(site, arm, wait, step):
    settings = {"verdict": {"wait_seconds": wait}, "ends_at": site.time(3600)}
    site.create(["a", {"key": "b", **arm}], strategy="split", sticky=False, **settings)
    site.run_traffic({"a": 0.1, "b": 0.7}, 3, random.Random(0), size=100)
    assert site.results()["verdict"]["next_step"].startswith(step)


def test_a_ramp_while_all_rates_fall_does_not_favour_the_control(site):
    site.create(arms=[{"key": "a", "weight": 9}, "b"], strategy="split", sticky=False)
    dice = random.Random(0)
    site.run_traffic({"a": 0.6, "b": 0.8}, 4, dice)
    site.change_arm("b", weight=81)
    site.run_traffic({"a": 0.15, "b": 0.2}, 4, dice)
    results = site.results()
    assert results["arms"][0]["q"] > results["arms"][1]["q"]
    assert results["best"]["arm"] == "b"
    assert results["best"]["lift"] == pytest.approx(1 / 3, abs=0.15)


def test_the_best_arm_is_that_for_all_visitors_and_not_that_with_the_keenest(site):
    site.create(context=["country"])
    rates = {"DE": {"a": 0.05, "b": 0.35}, "FR": {"a": 0.9, "b": 0.6}}
    requests, dice = (
        [{"context": {"country": c}} for c in ["DE"] * 80 + ["FR"] * 20],
        random.Random(0),
    )
    for _ in range(20):
        visit(site, requests, lambda request, arm: rates[request["context"]["country"]][arm], dice)
    results = site.results()
    assert results["arms"][0]["q"] > results["arms"][1]["q"]
    assert results["best"]["arm"] == "b"


def test_one_huge_order_does_not_decide_where_a_split_ends(site):
    site.create(strategy="split", sticky=False, reward=REAL, ends_at=site.time(60))
    decisions, dice = site.choose_many(1000), random.Random(0)
    site.reward(next(d for d in decisions if d["arm"] == "a"), 25_000)
    site.reward_many([d for d in decisions if dice.random() < {"a": 0.25, "b": 0.5}[d["arm"]]], 50)
    assert site.results()["best"]["arm"] == "b"
    site.service.advance(61)
    assert site.read()["winner"] == "b"


@pytest.mark.parametrize(("strategy", "winner"), [("split", "a"), ("race", "b")])
def test_a_split_that_shows_nothing_ends_on_its_control(site, strategy, winner):
    site.create(strategy=strategy, sticky=False, ends_at=site.time(60))
    site.reward_many([d for d in site.choose_many(100) if d["arm"] == "b"][:3])
    assert site.results()["best"]["arm"] == "b"
    site.service.advance(61)
    assert site.read()["winner"] == winner


def test_a_split_does_not_end_on_a_leader_whose_buyers_are_merely_quicker(site):
    site.create(strategy="split", sticky=False, ends_at=site.time(7 * 3600))
    decisions = site.choose_many(1000)
    slow, quick = ([d for d in decisions if d["arm"] == arm] for arm in "ab")
    site.reward_many(quick[:200])
    site.service.advance(6 * 3600)
    site.reward_many(slow[:100])
    assert site.results()["verdict"]["leader"] == "b"
    site.service.advance(3601)
    assert site.read()["winner"] == "a"


@pytest.mark.parametrize("strategy", ["auto", "thompson"])
def test_finish_when_keeps_traffic_on_an_unbeaten_arm_until_there_is_a_verdict(site, strategy):
    site.create(strategy=strategy, verdict=AT_ONCE)
    site.observe(("a", 1, 500), ("a", 0, 4500), ("b", 1, 1500), ("b", 0, 3500))
    assert shares(site)["a"] < 0.01
    site.change(finish_when="winner")
    assert shares(site)["a"] == pytest.approx(1 / 8, abs=0.01)
    assert 25 < site.tally(400, defer=True, exclude=["none"])["a"] < 75
    dice = random.Random(0)
    for _ in range(10):
        if site.results()["status"] == "running":
            site.run_traffic({"a": 0.1, "b": 0.3}, 1, dice)
    assert (site.read()["winner"], site.read()["finished_by"]) == ("b", "verdict")


def test_no_verdict_is_sought_while_audiences_prefer_different_arms(site):
    site.create(context=["country"], finish_when="winner", verdict=AT_ONCE)
    teach_tastes(site, 20)
    assert "audiences prefer different arms" in site.results()["verdict"]["next_step"]
    assert site.tally(400, context={"country": "DE"}, defer=True)["b"] < 20


@pytest.mark.parametrize(("cheap", "dear"), [(250, 200), (20, 3000)])
def test_a_dear_arm_that_earns_the_same_does_not_look_far_better(site, cheap, dear):
    site.create([{"key": "a", "value": 10}, {"key": "b", "value": 100}])
    site.observe(("a", 1, cheap // 10), ("a", 0, cheap - cheap // 10))
    site.observe(("b", 1, dear // 100), ("b", 0, dear - dear // 100))
    best = site.results()["best"]
    assert (best["chance"], best["lift"]) == pytest.approx((0.5, 0), abs=0.15)


def test_the_list_gives_the_advice_of_the_results_when_asked(site):
    def listed(**query):
        [entry] = ok(site.http.get("/experiments", params=query))["experiments"]
        return entry["best"], entry["next_step"]

    site.create(strategy="split", sticky=False)
    assert listed(advice=True)[0] is None
    site.run_traffic({"a": 0.1, "b": 0.2}, 1, random.Random(0))
    results = site.results()
    assert listed() == (None, None)
    assert listed(advice=True) == (results["best"], results["verdict"]["next_step"])
    site.reward_many([d for d in site.choose_many(50) if d["arm"] == "a"])
    assert listed(advice=True)[0] == results["best"]
    site.service.advance(61)
    assert listed(advice=True)[0]["arm"] == "a"
    site.change_arm("a", status="paused")
    assert listed(advice=True)[0]["arm"] == "b"


def test_neither_a_booked_arm_nor_a_higher_rate_of_less_value_looks_best(site):
    booked = {"key": "sold", "deliver": 1000, "ends_at": site.time(86_400)}
    site.create(["a", {"key": "b", "value": 4}, booked])
    site.observe(*[(arm, 0, 800) for arm in ("a", "b", "sold")])
    site.observe(("a", 1, 200), ("b", 1, 89), ("sold", 1, 2000))
    results = site.results()
    assert results["best"]["arm"] == "b"
    assert results["best"]["lift"] == pytest.approx(1, abs=0.15)
    assert results["arms"][2]["chance_best"] == 0
    assert "“b” looks best of the unbooked arms" in results["verdict"]["summary"]


def test_an_arm_that_nobody_has_seen_is_not_finished_on(site):
    site.create(arms="abc", ends_at=site.time(60))
    site.observe(("a", 1, 60), ("a", 0, 940), ("b", 1, 40), ("b", 0, 960))
    site.change_arm("a", status="paused")
    assert site.results()["best"]["arm"] == "b"
    site.service.advance(61)
    assert site.read()["winner"] == "b"


def test_the_chance_of_an_unserved_arm_follows_its_features(site):
    clicks = {"quote": 120, "plain": 40}
    site.create([{"key": f"{s}{n}", "features": {"style": s}} for s in clicks for n in range(5)])
    for style, count in clicks.items():
        for n in range(4):
            site.observe((f"{style}{n}", 1, count), (f"{style}{n}", 0, 2000 - count))
    chances = {arm["key"]: arm["chance_best"] for arm in site.results()["arms"]}
    assert chances["plain4"] < 0.01 < 0.1 < chances["quote4"]
