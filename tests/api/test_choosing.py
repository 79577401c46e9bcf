import random
from collections import Counter

import pytest
from scipy.stats import chisquare

from manyarms.testing import Service
from tests.site import Site, at_once, ok, refused


def test_a_decision_carries_its_arms_payload(site):
    payload = {"title": "Hüte \U0001f3a9 \x00 ' \\ %s", "n": [1, 2.5, None, 10**30]}
    site.create([{"key": "hats", "payload": payload}])
    site.restart()
    response = site.post("/choose", experiment="ad", user_id='o\'brien \\ %b "é"')
    assert response.headers["cache-control"] == "no-store"
    assert ok(response) | {"decision_id": None} == {
        "decision_id": None,
        "experiment": "ad",
        "arm": "hats",
        "payload": payload,
        "probability": 1,
        "counted": True,
        "reason": "strategy",
    }
    by_user = site.post("/reward", experiment="ad", user_id='o\'brien \\ %b "é"', reward=1)
    assert ok(by_user)["status"] == "applied"


@pytest.mark.parametrize(
    "strategy", ["auto", "thompson", "epsilon_greedy", "ucb1", "split", "race"]
)
def test_only_eligible_arms_are_served(sqlite_site, strategy):
    sqlite_site.create("abc", strategy=strategy)
    sqlite_site.observe(("a", 1, 900), ("b", 1, 500), ("b", 0, 500), ("c", 0, 900))
    for limits in (
        {"arms": ["c"]},
        {"exclude": ["a", "b"]},
        {"arms": ["a", "c"], "exclude": ["a"]},
    ):
        decision = sqlite_site.choose(**limits)
        assert (decision["arm"], decision["probability"]) == ("c", pytest.approx(1))


def test_with_the_leader_barred_the_next_best_leads(sqlite_site):
    sqlite_site.create("abc", strategy="epsilon_greedy")
    sqlite_site.observe(("a", 1, 900), ("b", 1, 500), ("b", 0, 500), ("c", 0, 900))
    odds = {(d["arm"], d["probability"]) for d in sqlite_site.choose_many(200, exclude=["a"])}
    assert dict(odds) == pytest.approx({"b": 0.95, "c": 0.05})


def test_an_unknown_arm_leaves_nothing_to_exclude(sqlite_site):
    sqlite_site.create()
    assert sqlite_site.tally(20, exclude=["z", "a"]) == {"b": 20}


def test_what_cannot_be_served_is_refused(sqlite_site):
    site = sqlite_site
    site.create()
    for limits in ({"arms": []}, {"exclude": ["a", "b"]}):
        refused(site.post("/choose", experiment="ad", **limits), 409, "no_eligible_arm")
    for typo in ({"arms": ["a", "z"]}, {"force": "z"}):
        assert "'z'" in refused(site.post("/choose", experiment="ad", **typo), 404, "unknown_arm")
    refused(site.post("/choose", experiment="AD"), 404, "unknown_experiment")
    assert site.counters() == {"a": (0, 0), "b": (0, 0)}


def test_the_fallback_is_the_winner_or_control_or_first_eligible_arm(site):
    def fallback(**request):
        decision = site.choose(**request)
        assert not decision["counted"]
        return decision["arm"], decision["reason"]

    site.create("abc")
    assert fallback(force="c") == ("c", "forced")
    assert fallback(user_agent="Googlebot/2.1 (+http://www.google.com/bot.html)") == ("a", "bot")
    site.change(status="paused")
    assert fallback() == ("a", "paused")
    assert fallback(exclude=["a"]) == ("b", "paused")
    site.change(status="finished", winner="c")
    assert fallback() == ("c", "finished")
    site.change_arm("c", status="paused")
    assert fallback() == ("a", "finished")
    assert site.counters("n") == {"a": (0,), "b": (0,), "c": (0,)}


def test_one_user_lands_in_one_arm(site):
    site.create("abcd", strategy="split")
    decisions = at_once(lambda _: site.choose(user_id=7), 20)
    assert len({(d["decision_id"], d["arm"], d["probability"]) for d in decisions}) == 1
    assert Counter(d["reason"] for d in decisions) == {"strategy": 1, "sticky": 19}
    assert sum(n for (n,) in site.counters("n").values()) == 1


def test_users_keep_their_arm_through_edits_and_restarts(site):
    site.create(strategy="split")
    users = [{"experiment": "ad", "user_id": user} for user in range(50)]
    before = site.batch("/choose", users)
    site.change_arm("a", weight=0)
    site.add_arm("c", weight=100)
    site.change(strategy="thompson")
    site.restart()
    assert site.batch("/choose", users) == [each | {"reason": "sticky"} for each in before]


def test_a_user_whose_arm_is_away_gets_the_fallback_until_it_is_back(site):
    site.create(sticky=True)
    first = site.choose(user_id="u", arms=["b"])
    site.change_arm("b", status="paused")
    away = site.choose(user_id="u")
    assert (away["arm"], away["counted"], away["reason"]) == ("a", False, "unavailable")
    site.change_arm("b", status="active")
    assert site.choose(user_id="u")["decision_id"] == first["decision_id"]


def test_a_deferred_sticky_decision_counts_when_it_is_served_outright(site):
    site.create(["a"], sticky=True)
    deferred, outright = ({"experiment": "ad", "user_id": "u", "defer": x} for x in (True, False))
    site.batch("/choose", [deferred, deferred])
    assert site.counters("n") == {"a": (0,)}
    site.batch("/choose", [outright, outright])
    site.choose(user_id="u")
    assert site.counters("n") == {"a": (1,)}


def test_experiments_are_not_correlated(sqlite_site):
    arms = []
    for key in ("one", "two"):
        sqlite_site.create(key=key, strategy="split")
        users = [{"experiment": key, "user_id": user} for user in range(10_000)]
        arms.append([each["arm"] for each in sqlite_site.batch("/choose", users)])
    cells = Counter(zip(*arms, strict=True))
    assert len(cells) == 4
    assert chisquare(list(cells.values()))[1] > 1e-3


def test_keys_that_look_alike_stay_apart(site):
    site.create([0, "01", "1"])
    site.choose(arms=[0])
    ok(site.post("/reward", experiment="ad", arm="0", reward=1))
    assert site.counters() == {"0": (1, 1), "01": (0, 0), "1": (0, 0)}


@pytest.mark.parametrize("strategy", ["auto", "thompson", "epsilon_greedy"])
def test_a_restart_keeps_the_counters_and_the_odds(site, strategy):
    def state():
        odds = {d["arm"]: d["probability"] for d in site.choose_many(300, defer=True)}
        return site.counters("n", "q", "alpha", "beta"), odds["b"]

    site.create(strategy=strategy)
    for _ in range(3):
        site.play("a", 0)
        site.play("b", 1)
    counters, odds = state()
    site.restart()
    assert state() == (counters, pytest.approx(odds))


def test_an_item_of_a_batch_fails_alone(site):
    site.create(["a"])
    good = {"experiment": "ad"}
    results = site.batch("/choose", [{"experimnet": "ad"}, good, {"experiment": "x"}, 5, good])
    codes = [each.get("error", {}).get("code") for each in results]
    assert codes == ["invalid_request", None, "unknown_experiment", "invalid_request", None]
    assert "experimnet" in results[0]["error"]["detail"]
    assert site.counters("n") == {"a": (2,)}
    assert ok(site.post("/choose/batch", requests=[])) == {"results": []}


def test_a_seed_makes_choices_repeatable():
    def arms(seed):
        with Site(Service(seed=seed)) as site:
            site.create("abc", strategy="thompson")
            last = site.run_traffic(dict.fromkeys("abc", 0.3), 8, random.Random(0))
            return [each["arm"] for each in last]

    assert arms(1) == arms(1) != arms(2)


def test_a_new_user_who_is_in_a_batch_twice_counts_once(sqlite_site):
    sqlite_site.create("abcdefgh", sticky=True)
    first, second = sqlite_site.choose_many(2, user_id="u")
    assert second == first | {"reason": "sticky"}
    assert sum(n for (n,) in sqlite_site.counters("n").values()) == 1
