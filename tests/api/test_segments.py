"""Results for each value of an attribute, and for a range of time."""

from collections import Counter
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from scipy.stats import binomtest

from manyarms.testing import Service
from tests.api.test_guardrails import every
from tests.api.test_history import DAY, HOUR, series, start_of_next_day
from tests.api.test_several_metrics import REVENUE, assert_verified, send
from tests.site import Site, ok, refused

FIGURES = "n", "q", "reward_sum", "lift", "lift_interval"


def results(site, **query):
    return ok(site.http.get("/experiments/ad/results", params=query))


def segments(site, **query):
    return {each["value"]: each for each in results(site, by="device", **query)["segments"]}


def counts(report):
    return {arm["key"]: (arm["n"], arm["reward_sum"]) for arm in report["arms"]}


def plays(report):
    return sum(arm["n"] for arm in report["arms"])


def visit(site, count, rates, **context):
    """Returns each arm's plays and rewards, and the rewarded decisions."""
    decisions = site.choose_many(count, context=context)
    shown = {arm: [each for each in decisions if each["arm"] == arm] for arm in rates}
    earned = {arm: every(shown[arm], rates[arm]) for arm in rates}
    rewarded = [each for some in earned.values() for each in some]
    site.reward_many(rewarded)
    return {arm: (len(shown[arm]), len(earned[arm])) for arm in rates}, rewarded


def test_each_value_has_its_counts_and_lifts_for_every_metric(site):
    site.create(strategy="split", context=["country", "device"], metrics=[REVENUE])
    phones, buyers = visit(site, 1500, {"a": 0.1, "b": 0.3}, device="phone", country="DE")
    desktops, _ = visit(site, 1000, {"a": 0.3, "b": 0.1}, device="desktop", country="DE")
    unknown, _ = visit(site, 20, {"a": 0, "b": 0}, country="AT")
    send(site, buyers, "revenue", 20)
    site.observe(("a", 1, 500))
    found = segments(site)
    assert list(found) == ["phone", "desktop", None]
    assert [counts(each) for each in found.values()] == [phones, desktops, unknown]
    for value, truth in ("phone", 2), ("desktop", -2 / 3):
        arm = found[value]["arms"][1]
        low, high = arm["lift_interval"]
        assert arm["lift"] == pytest.approx(truth, rel=0.05)
        assert low < truth < high
        assert low * high > 0
    [revenue] = found["phone"]["metrics"]
    assert counts(revenue) == {arm: (n, 20 * sold) for arm, (n, sold) in phones.items()}
    assert revenue["arms"][1]["lift"] == pytest.approx(2, rel=0.05)
    assert [plays(each) for each in results(site, by="country")["segments"]] == [2500, 20]
    assert (results(site)["exploratory"], results(site, by="device")["exploratory"]) == (
        False,
        True,
    )
    assert_verified(site)
    site.restart()
    assert segments(site) == found


@pytest.mark.parametrize("strategy", ["split", "thompson"])
def test_a_slice_that_holds_everything_has_the_figures_of_the_whole(sqlite_site, strategy):
    site = sqlite_site
    arms = ["a", "b", {"key": "c", "value": 2}]
    site.create(arms, strategy=strategy, context=["device"], metrics=[REVENUE])
    for _ in range(6):
        _, buyers = visit(site, 300, {"a": 0.3, "b": 0.33, "c": 0.16}, device="phone")
        send(site, buyers, "revenue", 20)
    whole = results(site)
    for part in results(site, **{"from": 0}), segments(site)["phone"]:
        for ours, theirs in (part, whole), (part["metrics"][0], whole["metrics"][0]):
            for arm, expected in zip(ours["arms"][1:], theirs["arms"][1:], strict=True):
                assert arm["lift_interval"]
                for name in FIGURES:
                    assert arm[name] == pytest.approx(expected[name], rel=1e-3, abs=1e-3)


def test_a_shift_of_traffic_makes_no_lift_in_a_segment(sqlite_site):
    site = sqlite_site
    site.create([{"key": "a", "weight": 9}, "b"], strategy="split", context=["device"])
    visit(site, 2000, {"a": 0.1, "b": 0.1}, device="phone")
    site.change_arm("b", weight=81)
    visit(site, 2000, {"a": 0.4, "b": 0.4}, device="phone")
    control, arm = segments(site)["phone"]["arms"]
    assert arm["q"] > 2 * control["q"]
    assert abs(arm["lift"]) < 0.15


def test_a_range_has_the_decisions_that_the_export_has(site):
    site.create(strategy="split", context=["device"], metrics=[REVENUE])
    start = start_of_next_day(site)
    for gap in 20, 20, 30, 600, HOUR, 5 * HOUR, DAY, DAY, 45:
        _, buyers = visit(site, 20, {"a": 0.2, "b": 0.5}, device="phone")
        send(site, buyers, "revenue", 3)
        site.service.advance(gap)
    moments = [1000 * (start + each) for each in (-DAY, 15, 35, 300, 2 * HOUR, 2 * DAY, 9 * DAY)]
    for first, last in [*pairwise(moments), moments[1::4], moments[::6]]:
        span = {"from": first, "to": last}
        expected = Counter()
        for row in site.export(**span):
            expected.update({(row["arm"], "n"): 1, (row["arm"], "sum"): row["reward"] or 0})
        wanted = {arm: (expected[arm, "n"], expected[arm, "sum"]) for arm in "ab"}
        found = results(site, by="device", **span)
        assert plays(found)
        assert counts(found) == counts(found["segments"][0]) == wanted
        assert counts(found["metrics"][0]) == {arm: (n, 3 * s) for arm, (n, s) in wanted.items()}
    assert_verified(site)


def test_a_range_leaves_the_verdict_alone(sqlite_site):
    site = sqlite_site
    site.create(strategy="split", verdict={"wait_seconds": 0})
    visit(site, 1000, {"a": 0.1, "b": 0.4})
    later = results(site, **{"from": site.time(60)})
    assert later["verdict"] == results(site)["verdict"]
    assert later["verdict"]["state"] == "winner"
    assert [(arm["n"], arm["lift"]) for arm in later["arms"]] == [(0, None)] * 2


def test_segments_follow_exclusions_erasure_retention_and_a_reset(database_url):
    with Site(Service(database_url=database_url, retention_days=1)) as site:
        site.create(strategy="split", context=["device"], reward={"window_seconds": HOUR})
        start = start_of_next_day(site)
        for user in "kept", "bot", "erased":
            site.reward(site.choose(user_id=user, context={"device": "phone"}))
        site.choose(user_id="unseen", context={"device": "tv"}, defer=True)
        ok(site.post("/experiments/ad/exclusions", user_ids=["bot"]), 201)
        site.service.advance(1)
        assert site.http.delete("/users/erased").is_success
        for days in 0, 3:
            site.service.advance(days * DAY)
            for span in {}, {"from": 1000 * start, "to": 1000 * (start + HOUR)}:
                assert {k: plays(v) for k, v in segments(site, **span).items()} == {"phone": 2}
            assert_verified(site)
        assert plays(results(site, to=1000 * (start + 90))) == 2
        site.post("/experiments/ad/reset")
        assert segments(site) == {}


def test_sixty_values_are_counted_from_their_first_play(sqlite_site):
    sqlite_site.create(context=["device"])
    asked = [{"experiment": "ad", "context": {"device": number % 60}} for number in range(120)]
    sqlite_site.batch("/choose", asked)
    assert [plays(each) for each in segments(sqlite_site).values()] == [2] * 60


def test_a_split_with_segments_keeps_its_shares_and_earnings(sqlite_site):
    sqlite_site.create(strategy="split", context=["device"])
    visit(sqlite_site, 501, {"a": 0.1, "b": 0.4}, device="phone")
    found = results(sqlite_site)
    assert [arm["share"] for arm in found["arms"]] == [0.5, 0.5]
    assert found["earnings"]["over_control"]["estimate"] == pytest.approx(75, rel=0.15)


def test_a_wrong_selection_is_named(sqlite_site):
    sqlite_site.create(context=["device"])
    for query, words in (
        ({"by": "country"}, "`by` should be an attribute of the experiment's `context`: 'device'"),
        ({"from": "yesterday"}, "from"),
        ({"from": sqlite_site.time(60), "to": sqlite_site.time(0)}, "`from`"),
    ):
        response = sqlite_site.http.get("/experiments/ad/results", params=query)
        assert words in refused(response, 422, "invalid_request")


def test_an_audience_shows_what_was_counted(sqlite_site):
    site = sqlite_site
    site.create(["old", "new"], strategy="split", context=["device"])
    visit(site, 3000, {"old": 0.05, "new": 0.15}, device="phone")
    desktops, _ = visit(site, 2000, {"old": 0.079, "new": 0.072}, device="desktop")
    desktop = results(site)["audiences"][1]
    n, sold = desktops["old"]
    assert (desktop["arm"], desktop["n"], desktop["q"]) == ("old", n, sold / n)
    wilson = binomtest(sold, n).proportion_ci(method="wilson")
    assert desktop["q_interval"] == pytest.approx(list(wilson))
    assert counts(desktop) == desktops


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/St_Johns"])
def test_days_follow_a_zones_clock_through_its_changes(sqlite_site, zone):
    site, clock = sqlite_site, ZoneInfo(zone)
    site.create(["a"])
    year = datetime.fromtimestamp(site.service.now(), clock).year + 1
    site.service.advance(datetime(year, 10, 23, tzinfo=clock).timestamp() - site.service.now())
    span = {"from": site.time(20 * HOUR)}
    for _ in range(24):
        site.service.advance(17.3 * HOUR)
        site.choose()
    days = Counter(
        datetime.fromisoformat(row["time"]).astimezone(clock).strftime("%F 00:00")
        for row in site.export(**span)
    )
    points = series(site, step=DAY, time_zone=zone, **span)["points"]
    starts = [datetime.fromisoformat(each["time"]).astimezone(clock) for each in points]
    assert {f"{a:%F %R}": b["n"] for a, b in zip(starts, points, strict=True)} == days
    assert sum(each["n"] for each in series(site, step=HOUR, time_zone=zone)["points"]) == 24
