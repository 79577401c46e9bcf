"""Features of requests and of arms, through the service."""

import random

import pytest

from tests.site import ok, refused

pytestmark = pytest.mark.usefixtures("still_clock")


def visitor(dice):
    cents = round(dice.lognormvariate(8, 2))
    return {"spend": cents, "coin": dice.choice("ht"), "unnamed": 1}


def by_spend(context, arm):
    return 0.5 if (context["spend"] > 2981) == (arm == "b") else 0.1


def teach(site, rounds, rate_of=by_spend, make=visitor, reward=1, size=100, **more):
    dice = random.Random(0)
    for _ in range(rounds):
        contexts = [make(dice) for _ in range(size)]
        made = site.batch("/choose", [{"experiment": "ad", "context": c, **more} for c in contexts])
        pairs = zip(contexts, made, strict=True)
        site.reward_many([d for c, d in pairs if dice.random() < rate_of(c, d["arm"])], reward)


def follows_spend(site):
    low, high = (site.tally(50, context={"spend": x}, defer=True) for x in (200, 60_000))
    return low["a"] > 42 and high["b"] > 42


def affected(site):
    return {each["name"]: each["affects"] for each in site.results()["features"]}


def test_a_heavy_tailed_number_is_learned_and_survives_a_restart(site):
    site.create(features=["spend", "coin"])
    teach(site, 12)
    assert follows_spend(site)
    site.restart()
    assert follows_spend(site)
    assert affected(site) == {"spend": "choice", "coin": "nothing"}
    assert "“spend” changes which arm is best" in site.results()["features"][0]["summary"]
    site.verify()


@pytest.mark.parametrize(
    ("settings", "more", "reward"),
    [
        ({"reward": {"type": "real"}}, {}, 4_990_000),
        ({"strategy": {"type": "auto", "half_life_seconds": 3600}}, {}, 1),
        ({"context": ["coin"]}, {}, 1),
        ({"arms": ["a", "b", "c"]}, {"exclude": ["c"]}, 1),
    ],
)
def test_features_work_beside_other_settings(sqlite_site, settings, more, reward):
    site = sqlite_site
    site.create(features=["spend"], **settings)
    teach(site, 12, reward=reward, **more)
    assert site.tally(50, context={"spend": 200}, defer=True, **more)["a"] > 42
    assert site.tally(50, context={"spend": 60_000}, defer=True, **more)["b"] > 42
    assert len(site.rank(2, context={"spend": 5}, **more)) == 2
    site.verify()


def test_lists_of_categories_missing_values_and_ids_are_ordinary(sqlite_site):
    def make(dice):
        likes = dice.sample(["cats", "dogs", "fish", "tea"], dice.randrange(3))
        odd = dice.choice([None, -1e300, 10**30, 0, True, "n/a", 2.5])
        return {"likes": likes, "odd": odd, "session": str(dice.random())}

    site = sqlite_site
    site.create(features=["likes", "odd", "session"])
    teach(site, 15, lambda c, arm: 0.5 if ("cats" in c["likes"]) == (arm == "b") else 0.1, make)
    assert site.tally(50, context={"likes": ["new", "cats"]}, defer=True)["b"] > 42
    assert site.tally(50, defer=True)["a"] > 42
    assert affected(site) == {"likes": "choice", "odd": "nothing", "session": "nothing"}
    site.verify()


def test_a_new_arm_starts_from_similar_ones_even_if_they_are_archived(site):
    kinds = ["boots", "hats", "bags", "socks"]
    old = [{"key": f"{kinds[n % 4]}{n}", "features": {"kind": kinds[n % 4]}} for n in range(160)]
    site.create([{"key": str(n), "status": "paused"} for n in range(100)] + old)
    site.observe(*((arm["key"], 0, 90) for arm in old))
    site.observe(*((arm["key"], 1, 20 if "boots" in arm["key"] else 4) for arm in old))
    gone = [arm | {"status": "archived"} for arm in old]
    new = [{"key": kind, "features": {"kind": kind}} for kind in kinds]
    ok(site.http.put("/experiments/ad/arms", json={"arms": gone + new}))
    for _ in range(2):
        assert site.tally(100, defer=True)["boots"] > 85
        site.restart()
    assert affected(site) == {"kind": "reward"}
    site.change_arm("hats", features={"kind": "boots"})
    assert site.tally(100, defer=True)["hats"] > 25


def test_erasure_forgets_a_users_features_and_keeps_what_was_learned(site):
    site.create(features=["spend"])
    teach(site, 8, user_id="u1")
    assert site.http.delete("/users/u1").is_success
    assert {row["context.spend"] for row in site.export()} <= {None, ""}
    site.restart()
    assert follows_spend(site)
    site.verify()


def test_an_exclusion_and_a_reset_take_back_what_was_learned(sqlite_site):
    site = sqlite_site
    site.create(features=["spend"])
    teach(site, 8, user_id="tester")
    site.post("/experiments/ad/exclusions", user_ids=["tester"])
    assert affected(site) == {"spend": "nothing"}
    teach(site, 8)
    assert affected(site) == {"spend": "choice"}
    site.verify()
    site.post("/experiments/ad/reset")
    assert affected(site) == {"spend": "nothing"}


def test_no_arm_wins_while_some_visitors_prefer_another(sqlite_site):
    site = sqlite_site
    site.create(strategy="split", sticky=False, features=["spend"], verdict={"wait_seconds": 0})
    teach(site, 25, lambda c, arm: 0.5 if (c["spend"] > 12_000) == (arm == "b") else 0.1)
    assert site.results()["verdict"]["arm"] == "a"
    site.change(strategy="auto")
    verdict = site.results()["verdict"]
    assert verdict["state"] == "collecting"
    assert "prefer “b”" in verdict["summary"]


def test_a_number_in_context_raises_a_warning_that_points_to_features(sqlite_site):
    site = sqlite_site
    site.create(context=["spend", "coin"])
    teach(site, 1)
    [warning] = site.results()["warnings"]
    assert warning["code"] == "numeric_context"
    assert "“spend”" in warning["message"]
    assert "`features`" in warning["message"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"features": ["a"], "context": ["a"]}, "both"),
        ({"features": list(map(str, range(65)))}, "at most 64"),
        ({"arms": [{"key": "a", "features": {"size": {"eu": 42}}}]}, "finite number"),
    ],
)
def test_bad_features_are_refused(sqlite_site, settings, cause):
    response = sqlite_site.post("/experiments", **{"key": "ad", "arms": ["a"], **settings})
    refused(response, 422, "invalid_request")
    assert cause in response.text


def test_new_items_alone_are_chosen_by_their_features_beside_context(sqlite_site):
    site = sqlite_site
    sizes = {**{str(number): number for number in range(40)}, "small": 2, "large": 38}
    arms = [{"key": key, "features": {"size": size}} for key, size in sizes.items()]
    site.create(arms, context=["section"])
    request = {"context": {"section": "home"}}
    for _ in range(4):
        shown = site.choose_many(200, exclude=["small", "large"], **request)
        site.reward_many([each for each in shown if sizes[each["arm"]] >= 20])
    assert site.tally(100, arms=["small", "large"], **request)["large"] > 70


def test_numbers_sent_as_text_are_warned_of_by_name(sqlite_site):
    arms = [{"key": n, "features": {"price": f"{n}.99", "aisle": "12"}} for n in range(4)]
    sqlite_site.create(arms, features=["spend", "zip", "tier", "age"])
    sqlite_site.choose_many(20, context={"spend": "1999", "zip": "01067", "tier": "2", "age": 34})
    found = sqlite_site.results()["warnings"]
    assert [each["code"] for each in found] == ["numbers_as_text"] * 2
    assert "20 choices had a number in quotes for the feature “spend”" in found[0]["message"]
    assert "4 arms had a number in quotes for the feature “price”" in found[1]["message"]
    sqlite_site.verify()


def test_a_feature_that_multiplies_every_items_rate_does_not_change_the_choice(sqlite_site):
    def make(dice):
        return {"browsed": dice.choice("abcde"), "desk": dice.random() < 0.5}

    def rate(context, arm):
        suits, is_cheap = context["browsed"] == items[arm]["kind"], items[arm]["cents"] < 8000
        return (0.25 if suits else 0.04) * (1.5 if context["desk"] else 0.6) * (1 + is_cheap)

    items = {str(n): {"kind": "abcde"[n % 5], "cents": 67 * n} for n in range(300)}
    arms = [{"key": key, "features": features} for key, features in items.items()]
    sqlite_site.create(arms, features=["browsed", "desk"])
    teach(sqlite_site, 10, rate, make, size=400)
    expected = {"browsed": "choice", "kind": "choice", "desk": "reward", "cents": "reward"}
    assert affected(sqlite_site) == expected
