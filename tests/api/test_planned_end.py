"""A planned end, harm to the reward, and a reward that is better when it is lower."""

import numpy as np
import pytest

from benchmarks.verdict import planned
from tests.api.test_guardrails import every, pauses, states, statuses, visit
from tests.api.test_several_metrics import DAY, send
from tests.site import AT_ONCE, ok, refused

PLAN = {"planned_visitors": 1000, **AT_ONCE}


def sell(site, count, reward=1, **rates):
    """Each arm's share of the visitors buys. Returns the decisions, by arm."""
    site.service.advance(2)
    decisions = site.choose_many(count)
    by_arm = {arm: [each for each in decisions if each["arm"] == arm] for arm in rates}
    buyers = {each["decision_id"] for arm in rates for each in every(by_arm[arm], rates[arm])}
    site.reward_many([each for each in decisions if each["decision_id"] in buyers], reward)
    return by_arm


def verdict(site):
    found = site.results()["verdict"]
    return found["state"], found["arm"]


def warnings(site):
    return {each["code"]: each["message"] for each in site.results()["warnings"]}


@pytest.mark.parametrize(
    ("plan", "outcome"), [(1000, ("winner", "b")), (None, ("collecting", None))]
)
def test_a_plan_finds_a_gain_that_the_open_ended_test_does_not(sqlite_site, plan, outcome):
    site = sqlite_site
    site.create(strategy="split", verdict={"planned_visitors": plan, "wait_seconds": 60})
    sell(site, 1000, a=0.3, b=0.374)
    assert verdict(site) == ("collecting", None)
    site.service.advance(70)
    assert verdict(site) == outcome
    site.change(verdict={"wait_seconds": 30})
    assert verdict(site) == outcome


def test_a_plan_ends_once_and_a_win_can_still_follow(site):
    site.create(strategy="split", verdict={**PLAN, "margin": 0.001})
    start = site.time(0)
    sell(site, 600, a=0.3, b=0.3)
    assert "has become unlikely" in site.results()["verdict"]["next_step"]
    middle = site.time(1)
    sell(site, 400, a=0.3, b=0.3)
    assert verdict(site) == ("inconclusive", None)
    assert site.results()["verdict"]["next_step"].startswith("Finish the experiment on “a”")
    assert site.post("/experiments/ad/exclusions", **{"from": start, "to": middle}).is_success
    site.restart()
    sell(site, 600, a=0.3, b=0.425)
    assert verdict(site) == ("inconclusive", None)
    sell(site, 600, a=0.3, b=0.6)
    assert verdict(site) == ("winner", "b")
    ok(site.post("/experiments/ad/reset"))
    assert verdict(site) == ("collecting", None)


@pytest.mark.parametrize(("rates", "kept"), [((0.3, 0.33, 0.33), "a"), ((0.1, 0.4, 0.43), "c")])
def test_an_inconclusive_test_finishes_on_its_control_unless_beaten(sqlite_site, rates, kept):
    site = sqlite_site
    site.create("abc", strategy="split", finish_when="winner", verdict={**PLAN, "wait_seconds": 60})
    sell(site, 1000, **dict(zip("abc", rates, strict=True)))
    site.service.advance(70)
    assert (site.read()["status"], site.read()["winner"]) == ("finished", kept)
    assert verdict(site) == ("inconclusive", None)


def test_good_enough_waits_for_the_planned_end(sqlite_site):
    site = sqlite_site
    site.create(strategy="split", verdict={**PLAN, "margin": 0.5})
    sell(site, 900, a=0.6, b=0.6)
    assert verdict(site) == ("collecting", None)
    sell(site, 100, a=0.6, b=0.6)
    assert verdict(site) == ("good_enough", "a")


def test_the_plan_is_for_a_split_and_fixed_from_the_first_play(sqlite_site):
    def patch(**change):
        return refused(site.http.patch("/experiments/ad", json=change), 422, "invalid_request")

    site = sqlite_site
    site.create(strategy="split")
    assert site.change(verdict=PLAN)["verdict"]["planned_visitors"] == 1000
    assert "split" in patch(strategy="auto")
    site.choose()
    assert "fixed at 1000" in patch(verdict={"planned_visitors": 900})
    assert "fixed at 1000" in patch(clear=["verdict"])
    declared = site.http.put("/experiments/ad", json={"arms": ["a", "b"], "strategy": "split"})
    assert "fixed at 1000" in refused(declared, 422, "invalid_request")
    ok(site.post("/experiments/ad/reset"))
    site.change(verdict={"planned_visitors": 900})


def test_simulated_plans_have_their_power_and_error_rate():
    random = np.random.default_rng(23)
    gain = planned.with_a_gain(planned.World(), 1000, random)
    assert (gain.power, gain.planned < 1.2) == (pytest.approx(0.8, abs=0.04), True)
    late_arm = planned.World((1, 1), (1, 0), 0.8)
    assert planned.among_equals(late_arm, 2, 1000, random)[1] < 0.05


def test_an_arm_with_rare_large_orders_is_not_beaten_before_it_sells(sqlite_site):
    site = sqlite_site
    site.create(strategy="split", reward={"type": "real"}, verdict=AT_ONCE)
    sell(site, 800, reward=10, a=0.1, b=0)
    results = site.results()
    assert (results["verdict"]["leader"], results["arms"][1]["lift_interval"]) == (None, None)
    sell(site, 800, reward=10, a=0.5, b=0)
    assert verdict(site) == ("winner", "a")


def test_an_arm_that_sells_nothing_is_warned_of_and_a_guardrail_pauses_it(site):
    site.create("abc", strategy="split", sticky=False, reward={"type": "real"})
    sell(site, 900, reward=20, a=0.4, b=0, c=0.3)
    assert list(warnings(site)) == ["failing_arm"]
    assert warnings(site)["failing_arm"].startswith("“b”")
    assert site.results()["verdict"]["next_step"].startswith("Check that “b” works")
    assert site.change(reward={"guardrail": 0.1})["reward"]["guardrail"] == 0.1
    # So far its orders could be rare and large.
    assert [arm["guardrail"] for arm in site.results()["arms"]] == [None, "open", "open"]
    sell(site, 900, reward=20, a=0.4, b=0, c=0.3)
    results = site.results()
    assert [arm["guardrail"] for arm in results["arms"]] == [None, "breached", "open"]
    assert (statuses(site), warnings(site)) == (["active", "paused", "active"], {})
    assert pauses(site)[0]["reason"]["metric"] == "reward"
    site.change_arm("b", status="active")
    sell(site, 300, reward=20, a=0.4, b=0.4, c=0.4)
    assert statuses(site) == ["active"] * 3
    assert site.change(reward={"clear": ["guardrail"]})["reward"]["guardrail"] is None
    site.verify()


def test_slower_buyers_pause_no_arm_but_fewer_do(sqlite_site):
    site = sqlite_site
    buy = {"key": "buy", "guardrail": 0.05}
    site.create("abc", strategy="split", metrics=[buy], verdict={"wait_seconds": DAY})
    by_arm = visit(site, {"a": 0.8, "b": 0.5, "c": 0.5}, "buy", count=1200)
    assert states(site, "buy") == [None, "open", "open"]
    site.service.advance(DAY / 2)
    send(site, every(by_arm["b"][::2], 0.6), "buy")
    site.service.advance(DAY)
    assert statuses(site) == ["active", "active", "paused"]


def test_a_grave_harm_waits_while_rewards_are_still_coming(sqlite_site):
    site = sqlite_site
    site.create("abc", strategy="split", metrics=[{"key": "buy", "guardrail": 0.05}])
    by_arm = visit(site, {"a": 0, "b": 0, "c": 0}, "buy", count=1200)
    send(site, by_arm["c"][:20], "buy")
    site.service.advance(600)
    send(site, by_arm["a"][:240], "buy")
    for hour in range(5):
        send(site, by_arm["b"][6 * hour : 6 * hour + 6], "buy")
        site.service.advance(3600)
    assert states(site, "buy") == [None, "open", "breached"]
    site.service.advance(3 * DAY)
    assert states(site, "buy") == [None, "breached", "breached"]
    assert statuses(site) == ["active", "paused", "paused"]
    site.verify()


def test_where_lower_is_better_the_lowest_arm_wins_the_race(sqlite_site):
    site = sqlite_site
    site.create("abc", strategy="race", reward={"better": "lower"}, verdict=AT_ONCE)
    sell(site, 900, a=0.4, b=0.1, c=0.6)
    assert len(sell(site, 220, b=0.1)["b"]) == 220
    results = site.results()
    assert (verdict(site), results["best"]["arm"]) == (("winner", "b"), "b")
    low, high = results["arms"][1]["lift_interval"]
    assert low < -0.75 < high == -results["verdict"]["least_lift"]
    assert "below that of “a”" in results["verdict"]["summary"]
    avoided = results["earnings"]["over_even_split"]
    assert 0 < avoided["interval"][0] < 220 * (1.1 / 3 - 0.1) < avoided["interval"][1]
    change = site.http.patch("/experiments/ad", json={"strategy": "auto"})
    assert "reward.better" in refused(change, 422, "invalid_request")


def test_where_lower_is_better_an_arm_fails_by_rising(sqlite_site):
    site = sqlite_site
    site.create("abc", strategy="split", reward={"better": "lower"})
    sell(site, 900, a=0.15, b=0, c=0.8)
    assert warnings(site)["failing_arm"].startswith("“c” is shown to get over twice")
    plans = [ok(site.http.get(f"/plan?{q}")) for q in ("rate=0.1&lift=-0.2", "rate=0.08&lift=0.25")]
    assert plans[0]["planned_visitors"] == plans[1]["planned_visitors"]
    assert plans[0]["visitors"] == pytest.approx(plans[1]["visitors"], rel=0.1)


def test_a_wait_of_an_hour_is_advised_only_after_a_whole_wait(sqlite_site):
    site = sqlite_site
    site.create(strategy="split")
    decisions = site.choose_many(100)
    site.service.advance(1800)
    site.reward_many(decisions)
    site.service.advance(DAY)
    assert site.results()["verdict"]["suggested_wait_seconds"] is None
    site.service.advance(6 * DAY)
    assert site.results()["verdict"]["suggested_wait_seconds"] == 3600


def test_rewards_are_not_missed_where_every_play_is_excluded(sqlite_site):
    site = sqlite_site
    site.create(strategy="split", sticky=False)
    sell(site, 20, a=0.5, b=0.5)
    site.service.advance(DAY)
    ok(site.http.post("/experiments/ad/exclusions", json={"to": site.time(0)}), 201)
    site.service.advance(60)
    assert (site.results()["arms"][0]["n"], warnings(site)) == (0, {})


def test_no_shorter_wait_is_advised_once_slow_rewards_begin_to_show(sqlite_site):
    site = sqlite_site
    site.create(strategy="split")
    by_arm = sell(site, 600, a=0.5, b=0.5)
    site.service.advance(DAY / 2)
    [note] = site.results()["notes"]
    assert "12 hours old, so rewards that take longer cannot have shown" in note["message"]
    site.service.advance(0.6 * DAY)
    site.reward(by_arm["a"][0])
    assert site.results()["notes"] == []
