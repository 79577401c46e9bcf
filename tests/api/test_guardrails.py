"""Arms that do too much harm are paused."""

import time

import pytest

from tests.api.test_several_metrics import DAY, assert_verified, metric, send
from tests.site import ok, on_sqlite

ERROR = {"key": "error", "better": "lower", "guardrail": 0.1}


def visit(site, rates, name="error", count=2000):
    """Each arm's share of the visitors gets the metric. Returns the decisions, by arm."""
    site.service.advance(2)
    decisions = site.choose_many(count)
    by_arm = {arm: [each for each in decisions if each["arm"] == arm] for arm in rates}
    # Mixed, as they would come: one arm's all at once would be a breach of their own.
    places = {
        each["decision_id"] for arm, some in by_arm.items() for each in every(some, rates[arm])
    }
    send(site, [each for each in decisions if each["decision_id"] in places], name)
    return by_arm


def every(decisions, rate):
    return [each for at, each in enumerate(decisions) if int((at + 1) * rate) > int(at * rate)]


def statuses(site):
    return [arm["status"] for arm in site.read()["arms"]]


def states(site, name="error"):
    return [arm["guardrail"] for arm in metric(site, name).values()]


def pauses(site):
    changes = ok(site.http.get("/experiments/ad/changes"))["changes"]
    return [each["details"] for each in changes if each["by"] == "guardrail"]


def test_a_harmful_arm_is_paused_with_its_reason_and_does_not_win(site):
    site.create("abcd", strategy="split", metrics=[ERROR], verdict={"wait_seconds": 0})
    by_arm = visit(site, {"a": 0.1, "b": 0.4, "c": 0.1, "d": 0}, count=3000)
    assert set(site.tally(50)) == {"a", "c", "d"}
    assert states(site) == [None, "breached", "open", "safe"]
    [pause] = pauses(site)
    assert (pause["key"], pause["status"], pause["reason"]["metric"]) == ("b", "paused", "error")
    assert 0.1 < pause["reason"]["lift_interval"][0] < pause["reason"]["lift"]
    assert metric(site, "error")["b"]["paused_at"]
    site.reward_many(by_arm["b"])
    site.change_arm("b", status="active")
    verdict = site.results()["verdict"]
    assert (verdict["arm"], verdict["leader"]) == (None, None)
    assert "“b” breached the guardrail on “error”" in verdict["summary"]
    assert_verified(site)
    site.change(ends_at=site.time(60))
    site.service.advance(61)
    assert site.read()["winner"] in ("a", "c", "d")


def test_a_resumed_arm_is_paused_again_only_on_new_evidence(sqlite_site):
    site = sqlite_site
    site.create(strategy="split", metrics=[ERROR])
    old = visit(site, {"a": 0.1, "b": 0.3})
    site.change_arm("b", status="active")
    send(site, old["b"][:1], "error")
    visit(site, {"a": 0.1, "b": 0.1})
    site.change_arm("b", value=2)
    site.change(metrics=[{"key": "other"}])
    assert (states(site), statuses(site)) == ([None, "breached"], ["active", "active"])
    visit(site, {"a": 0.1, "b": 0.5})
    assert (statuses(site), len(pauses(site))) == (["active", "paused"], 2)
    site.change_arm("b", status="active")
    visit(site, {"a": 0.1, "b": 0})
    assert (states(site), statuses(site)) == ([None, "safe"], ["active", "active"])
    assert_verified(site)


def test_it_acts_though_nobody_reads_the_results(sqlite_site):
    site = sqlite_site
    site.service.app.engine.state.seeded = False
    site.create(strategy="split", metrics=[ERROR])
    visit(site, {"a": 0.03, "b": 0.3})
    deadline = time.monotonic() + 60
    while "b" in site.tally(30):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert len(pauses(site)) == 1


def test_the_control_and_the_last_arm_are_never_paused(sqlite_site):
    site = sqlite_site
    site.create(strategy="split", metrics=[ERROR, {**ERROR, "key": "crash"}])
    by_arm = visit(site, {"a": 0.5, "b": 0.01})
    assert (states(site), statuses(site)) == ([None, "safe"], ["active", "active"])
    site.change_arm("a", status="paused")
    send(site, by_arm["b"], "crash")
    assert (states(site, "crash"), statuses(site)) == ([None, "breached"], ["paused", "active"])
    site.change_arm("a", status="active")
    assert statuses(site) == ["active", "paused"]


def test_a_slow_metric_waits_for_its_own_time(sqlite_site):
    site = sqlite_site
    site.create(strategy="split", metrics=[{"key": "buy", "guardrail": 0.05, "wait_seconds": DAY}])
    by_arm = visit(site, {"a": 0.2, "b": 0}, "buy")
    site.service.advance(DAY / 2)
    assert states(site, "buy") == [None, "open"]
    send(site, every(by_arm["b"], 0.2), "buy")
    site.service.advance(DAY)
    assert statuses(site) == ["active", "active"]
    visit(site, {"a": 0.4, "b": 0.05}, "buy")
    assert statuses(site) == ["active", "active"]
    site.service.advance(1.1 * DAY)
    assert "b" not in site.tally(30)


@on_sqlite
def test_one_user_with_many_errors_pauses_nothing(site):
    site.create(strategy="split", sticky=False, metrics=[ERROR])
    site.choose_many(2000)
    theirs = [each for each in site.choose_many(600, user_id="u") if each["arm"] == "b"]
    for start in range(0, len(theirs), 100):
        send(site, theirs[start : start + 100], "error")
    assert (states(site), statuses(site)) == ([None, "open"], ["active", "active"])
    assert_verified(site)


def test_a_guardrail_that_can_compare_nothing_is_warned_of(sqlite_site):
    def warnings():
        return {each["code"]: each["message"] for each in site.results()["warnings"]}

    site = sqlite_site
    site.create("abc", strategy="split", sticky=False, metrics=[ERROR])
    assert warnings() == {}
    site.change_arm("a", status="archived")
    assert "the control" in warnings()["idle_guardrails"]
    site.change_arm("a", status="active")
    past = [{"key": f"old-{number}"} for number in range(98)]
    ok(site.http.put("/experiments/ad/arms", json={"arms": past}))
    visit(site, {"a": 0.1, "b": 0.9, "c": 0.1}, count=600)
    assert "100 arms" in warnings()["idle_guardrails"]
    assert pauses(site) == []
    site.change(status="finished", winner="a")
    assert warnings() == {}


def test_arms_past_the_hundredth_are_paused_and_win(sqlite_site):
    site, old = sqlite_site, [f"old-{number}" for number in range(120)]
    site.create(
        ["a", *old, "b", "c"], strategy="split", metrics=[ERROR], verdict={"wait_seconds": 0}
    )
    visit(site, {"a": 0.1}, count=100)
    assert "100 arms" in site.results()["verdict"]["summary"]
    archived = [{"key": key, "status": "archived"} for key in old]
    ok(site.http.put("/experiments/ad/arms", json={"arms": archived}))
    by_arm = visit(site, {"a": 0.1, "b": 1, "c": 0.1}, count=900)
    assert set(site.tally(50)) == {"a", "c"}
    site.reward_many(every(by_arm["a"], 0.1) + every(by_arm["c"], 0.6))
    results = site.results()
    assert (results["verdict"]["state"], results["verdict"]["arm"]) == ("winner", "c")
    in_range = ok(site.http.get("/experiments/ad/results", params={"from": site.time(-600)}))
    assert in_range["arms"][-1]["lift"] == pytest.approx(results["arms"][-1]["lift"])
    assert results["arms"][-1]["lift_interval"][0] > 0
    assert_verified(site)


@pytest.mark.parametrize(("per", "state"), [("event", "breached"), ("play", "open")])
def test_orders_still_to_come_excuse_a_low_total_but_not_a_low_average(sqlite_site, per, state):
    site, orders = sqlite_site, {"key": "order", "type": "real", "per": per, "guardrail": 0.1}
    site.create(strategy="split", metrics=[orders])
    buyers = site.choose_many(600)[::2]
    site.service.advance(DAY / 4)
    for arm, size in ("a", 50), ("b", 10):
        send(site, [buyer for buyer in buyers if buyer["arm"] == arm], "order", size)
    assert states(site, "order") == [None, state]
