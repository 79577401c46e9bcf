import random

import pytest

from tests.operations.tools import assert_verified
from tests.site import ok

RATES = {"phone": {"a": 0.6, "b": 0.2}, "desktop": {"a": 0.2, "b": 0.6}}


def visit(site, rounds, rng):
    """Returns the rewards that the visitors could be expected to bring."""
    expected = 0
    for _ in range(rounds):
        for device, rates in RATES.items():
            decisions = site.choose_many(50, context={"device": device})
            site.reward_many([each for each in decisions if rng.random() < rates[each["arm"]]])
            expected += sum(rates[each["arm"]] for each in decisions)
    return expected


@pytest.mark.usefixtures("still_clock")
def test_earnings_count_what_each_audiences_own_arm_gains(sqlite_site):
    site = sqlite_site
    site.create(context=["device"])
    assert site.results()["earnings"] == {"over_even_split": None, "over_control": None}
    truth = visit(site, 40, random.Random(0)) - 0.4 * 4_000
    assert truth > 600
    for gain in site.results()["earnings"].values():
        low, high = gain["interval"]
        assert low < truth < high


def test_values_lists_erasure_and_exclusions_are_allowed_for(site, database_url):
    arms = ["a", {"key": "b", "value": 2}]
    site.create(arms, features=["spend"], reward={"type": "real"})
    decisions = site.choose_many(400, context={"spend": 5})
    site.reward_many(decisions, 3)
    on_b = sum(each["arm"] == "b" for each in decisions)
    assert site.results()["earnings"]["over_control"]["estimate"] == pytest.approx(3 * on_b)

    before = site.results()["earnings"]
    for user in ("bot", "ann"):
        site.reward(site.choose(user_id=user, arms=["b"], context={"spend": 1}), 3)
    ok(site.http.delete("/users/ann"), 204)
    ok(site.post("/experiments/ad/exclusions", user_ids=["bot"]), 201)
    after = site.results()["earnings"]
    assert after != before
    for name, gain in after.items():
        assert gain["estimate"] == pytest.approx(before[name]["estimate"], rel=0.02)
    assert_verified(database_url)
