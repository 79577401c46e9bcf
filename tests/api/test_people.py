"""A person is the same under every id that /identify has linked."""

import pytest

from tests.site import ok, on_sqlite, refused

MONEY = {"type": "real", "metric": "revenue"}


def identify(site, device, account="ann"):
    answer = ok(site.post("/identify", anonymous_id=device, user_id=account))
    return answer.get("reason", answer["status"])


def link_many(site, count):
    pairs = [{"anonymous_id": f"device{at}", "user_id": f"account{at}"} for at in range(count)]
    assert site.batch("/identify", pairs) == [{"status": "linked"}] * count


def choose_as(site, kind, count, experiment="ad"):
    requests = [{"experiment": experiment, "user_id": f"{kind}{at}"} for at in range(count)]
    return site.batch("/choose", requests)


def track(site, user, value, **more):
    [receipt] = ok(site.post("/track", user_id=user, metric="revenue", value=value, **more))[
        "results"
    ]
    return receipt["status"], receipt["arm"]


def plays(site):
    return {arm["key"]: (arm["n"], arm["reward_sum"]) for arm in site.results()["arms"]}


@pytest.mark.parametrize("first", ["phone", "ann"])
def test_one_arm_serves_every_id(site, first):
    site.create(strategy="split", reward=MONEY)
    decision = site.choose(user_id=first, arms=["b"])
    assert [identify(site, id_) for id_ in ("phone", "phone", "laptop")] == [
        "linked",
        "duplicate",
        "linked",
    ]
    site.restart()
    for user in ("phone", "ann", "laptop"):
        assert site.choose(user_id=user) == decision | {"reason": "sticky"}
        assert track(site, user, 10, event_id=user) == ("applied", "b")
    assert plays(site) == {"a": (0, 0), "b": (1, 30)}
    site.verify()


def test_of_two_arms_the_accounts_is_served_and_the_other_keeps_what_it_earned(site):
    site.create(strategy="split", reward=MONEY)
    site.choose(user_id="laptop", arms=["a"])
    assert track(site, "laptop", 5, event_id="early") == ("applied", "a")
    site.choose(user_id="phone", arms=["b"])
    identify(site, "phone")
    identify(site, "laptop")
    assert {site.choose(user_id=user)["arm"] for user in ("ann", "phone", "laptop")} == {"b"}
    assert track(site, "laptop", 20, event_id="late") == ("applied", "b")
    assert track(site, "ann", 5, event_id="early") == ("duplicate", "a")
    assert track(site, "phone", -2, refunds="early") == ("applied", "a")
    assert plays(site) == {"a": (1, 3), "b": (1, 20)}
    site.verify()


@pytest.mark.parametrize("sticky", [True, False])
def test_an_order_may_come_just_before_its_link(site, sticky):
    site.create(strategy="split", sticky=sticky, reward=MONEY)
    site.create(key="other", reward=MONEY)
    site.choose(experiment="other", user_id="ann", arms=["a"])
    track(site, "ann", 100, event_id="before the decision")
    site.choose(user_id="phone", arms=["b"])
    track(site, "ann", 30, event_id="order")
    track(site, "ann", -5, refunds="order")
    site.restart()
    for device in ("phone", "phone", "laptop"):
        identify(site, device)
        assert plays(site) == {"a": (0, 0), "b": (1, 25)}
    again = site.post("/reward", experiment="ad", user_id="ann", reward=30, event_id="order")
    assert ok(again)["status"] == "duplicate"
    assert ok(site.http.get("/experiments/other/results"))["arms"][0]["reward_sum"] == 125
    site.verify()


@on_sqlite
def test_a_link_does_not_backdate_a_new_metric(site):
    site.create(strategy="split")
    site.create(key="other", reward=MONEY)
    site.choose(user_id="phone", arms=["a"])
    ok(site.post("/track", user_id="ann", metric="revenue", value=30, event_id="order"))
    site.service.advance(60)
    site.change(metrics=[{"key": "revenue", "type": "real"}])
    identify(site, "phone")
    assert site.export(table="rewards") == []


@pytest.mark.parametrize("decided", [["phone"], ["phone", "ann"]])
def test_an_order_that_both_ids_were_sent_counts_once(site, decided):
    site.create(strategy="split", reward=MONEY)
    for user in decided:
        site.reward(site.choose(user_id=user, arms=["a"]), 1, event_id="of its own decision")
    for user in ("phone", "ann"):
        ok(site.post("/track", user_id=user, metric="revenue", value=30, event_id="order"))
    for _ in range(2):
        identify(site, "phone")
        assert plays(site)["a"] == (len(decided), len(decided) + 30)
    assert track(site, "phone", -10, refunds="order") == ("applied", "a")
    assert plays(site)["a"] == (len(decided), len(decided) + 20)
    site.verify()


@on_sqlite
@pytest.mark.parametrize(
    ("naming", "refunded"),
    [
        ({"refunds": "order"}, ["phone", "ann"]),
        ({"event_id": "refund"}, ["phone", "ann"]),
        ({"refunds": "order"}, ["phone"]),
    ],
)
def test_a_copy_of_an_order_goes_even_if_it_is_partly_refunded(site, naming, refunded):
    site.create(strategy="split", reward=MONEY)
    for user, arm in (("phone", "a"), ("ann", "b")):
        site.choose(user_id=user, arms=[arm])
        track(site, user, 100, event_id="order")
    for user in refunded:
        track(site, user, -30, **naming)
    for _ in range(2):
        identify(site, "phone")
        assert plays(site) == {"a": (1, 0), "b": (1, 70)}
    site.verify()


@on_sqlite
def test_signing_in_again_adds_nothing_to_the_warnings(site):
    site.create(strategy="split", reward=MONEY | {"window_seconds": 60})
    site.choose(user_id="phone")
    site.service.advance(120)
    track(site, "phone", 30, event_id="late")
    track(site, "phone", -5, refunds="unknown")
    for _ in range(40):
        identify(site, "phone")
    assert site.results()["warnings"] == []


def test_links_that_would_merge_accounts_are_ignored(site):
    expected = [
        ("phone", "ann", "linked"),
        ("phone", "bob", "other_account"),
        ("ann", "bob", "chain"),
        ("ann", "phone", "chain"),
        ("tablet", "phone", "chain"),
        ("undefined", "ann", "placeholder"),
        ("tablet", "", "placeholder"),
        ("bob", "bob", "same_id"),
        *((f"device{at}", "ann", "linked") for at in range(19)),
        ("tablet", "ann", "too_many_devices"),
        ("device18", "ann", "duplicate"),
    ]
    requests = [{"anonymous_id": device, "user_id": user} for device, user, _ in expected]
    *answers, invalid = site.batch("/identify", [*requests, {"user_id": "ann"}])
    assert [one.get("reason", one["status"]) for one in answers] == [row[2] for row in expected]
    assert "anonymous_id" in invalid["error"]["detail"]
    for device, user, outcome in expected:
        assert identify(site, device, user) == outcome.replace("linked", "duplicate")


def test_a_scoped_key_cannot_link(sqlite_site):
    scoped = sqlite_site.service.client(sqlite_site.issue_key("server", experiments=["ad"]))
    refused(scoped.post("/identify", json={"anonymous_id": 1, "user_id": 2}), 403, "forbidden")


def test_an_export_gives_no_link_away(site):
    site.create(strategy="split")
    for device, account in [("phone", "ann"), ("tablet", "bob")]:
        identify(site, device, account)
    site.reward(site.choose(user_id="phone"))
    ok(site.post("/seen", decision_id=site.choose()["decision_id"], user_id="tablet"))
    assert [row["user_id"] for row in site.export()] == ["phone", "tablet"]
    assert [row["user_id"] for row in site.export(table="rewards")] == ["phone"]
    ok(site.http.delete("/users/ann"), 204)
    assert [row["user_id"] for row in site.export()] == [None, "tablet"]


@on_sqlite
def test_a_ranking_grows_from_any_device(site):
    site.create("abc", strategy="split")
    top = site.choose(user_id="phone")
    identify(site, "phone")
    identify(site, "laptop")
    two, three = site.rank(2, user_id="laptop"), site.rank(3, user_id="ann")
    assert two[0]["decision_id"] == top["decision_id"]
    assert [one["decision_id"] for one in three[:2]] == [one["decision_id"] for one in two]
    assert sum(n for n, _ in plays(site).values()) == 3


@on_sqlite
def test_a_new_person_gets_one_arm_however_they_ask(site):
    site.create(strategy="auto", sticky=True)
    identify(site, "phone")
    identify(site, "laptop")
    requests = [{"experiment": "ad", "user_id": user} for user in ("phone", "laptop", "ann")]
    [decision_id] = {one["decision_id"] for one in site.batch("/choose", requests)}
    flag = ok(site.post("/ofrep/v1/evaluate/flags/ad", context={"targetingKey": "laptop"}))
    assert flag["metadata"]["decision_id"] == decision_id
    anonymous = site.choose()["decision_id"]
    assert ok(site.post("/seen", decision_id=anonymous, user_id="phone"))["status"] == "duplicate"


@on_sqlite
def test_an_arm_that_was_never_shown_gives_way(site):
    site.create(strategy="split")
    site.choose(user_id="ann", arms=["a"], defer=True)
    site.choose(user_id="phone", arms=["b"])
    identify(site, "phone")
    assert site.choose(user_id="ann")["arm"] == "b"


def test_without_sticky_a_reward_goes_to_the_persons_newest_decision(site):
    site.create(reward=MONEY)
    site.choose(user_id="ann", arms=["a"])
    newest = site.choose(user_id="phone", arms=["b"])
    identify(site, "phone")
    assert track(site, "ann", 7, event_id="order") == ("applied", "b")
    newer = site.choose(user_id="ann", arms=["a"])
    assert track(site, "phone", 7, event_id="order") == ("duplicate", "b")
    assert site.reward(newest, 7, event_id="order") == "duplicate"
    assert site.reward(newer, -7, refunds="order") == "applied"
    assert plays(site) == {"a": (2, 0), "b": (1, 0)}


def test_a_frequency_cap_counts_every_device(site):
    site.create([{"key": "a", "max_per_user": {"count": 4, "seconds": 600}}])
    for user in ("phone", "ann"):
        site.choose(user_id=user)
    identify(site, "phone")
    identify(site, "laptop")
    for user in ("laptop", "phone"):
        site.choose(user_id=user)
    for user in ("phone", "ann", "laptop"):
        refused(site.post("/choose", experiment="ad", user_id=user), 409, "no_eligible_arm")


@on_sqlite
@pytest.mark.parametrize("share", [{"traffic": 0.5}, {"layer": {"key": "l", "from": 0, "to": 0.5}}])
def test_a_new_account_takes_its_devices_place(site, share):
    site.create(**share)
    before = [one["counted"] for one in choose_as(site, "device", 60)]
    link_many(site, 60)
    assert [one["counted"] for one in choose_as(site, "account", 60)] == before
    assert 0 < sum(before) < 60


@on_sqlite
def test_a_known_account_keeps_its_place_and_the_layer_comes_first(site):
    site.create(strategy="split", layer={"key": "page", "from": 0, "to": 0.5})
    site.create(key="other", strategy="split", layer={"key": "page", "from": 0.5, "to": 1})
    inside = [one["counted"] for one in choose_as(site, "account", 60)]
    choose_as(site, "account", 60, "other")
    choose_as(site, "device", 60)
    played = plays(site)
    link_many(site, 60)
    assert [one["counted"] for one in choose_as(site, "device", 60)] == inside
    assert [not one["counted"] for one in choose_as(site, "device", 60, "other")] == inside
    assert plays(site) == played


@pytest.mark.parametrize("link_first", [True, False])
@pytest.mark.parametrize("listed", ["phone", "ann"])
def test_an_exclusion_takes_out_the_whole_person(site, link_first, listed):
    site.create()
    for user in ("phone", "ann", "bob"):
        site.reward(site.choose(user_id=user, arms=["a"]))
    if link_first:
        identify(site, "phone")
    ok(site.post("/experiments/ad/exclusions", user_ids=[listed]), 201)
    identify(site, "phone")
    identify(site, "laptop")
    site.choose(user_id="laptop")
    assert plays(site) == {"a": (1, 1), "b": (0, 0)}
    # A scoped key reads these too, and must not learn a person's other ids.
    [shown] = ok(site.http.get("/experiments/ad/exclusions"))["exclusions"]
    assert ok(site.post("/experiments/ad/exclusions", user_ids=[listed]), 201) == shown
    assert shown["user_ids"] == [listed]
    site.verify()
    ok(site.http.delete("/experiments/ad/exclusions/1"), 204)
    assert sum(n for n, _ in plays(site).values()) == 4


def test_results_count_who_is_linked_and_who_saw_two_arms(site):
    site.create(strategy="split")
    shown = {"ann": "a", "ann-1": "b", "ann-2": "b", "bob": "a", "bob-1": "a", "cy": "b", "di": "a"}
    for user, arm in shown.items():
        site.choose(user_id=user, arms=[arm])
    site.choose(user_id="cy-1", arms=["a"], defer=True)
    for device in ("ann-1", "ann-2", "bob-1", "cy-1", "ed-1"):
        identify(site, device, device[:-2])
    site.choose(user_id="ed-1", arms=["b"])

    def counts():
        results = site.results()
        return [(arm["n"], arm["linked"]) for arm in results["arms"]], results["saw_two_arms"]

    assert counts() == ([(4, 2), (4, 3)], 1)
    ok(site.post("/experiments/ad/exclusions", user_ids=["ann"]), 201)
    assert counts() == ([(3, 1), (2, 2)], 0)


@on_sqlite
def test_a_visit_before_signing_in_opens_the_persons_window_anew(site):
    site.create(strategy="split", reward=MONEY)
    site.choose(user_id="ann", arms=["a"])
    site.service.advance(40 * 86_400)
    site.choose(user_id="phone", arms=["b"])
    identify(site, "phone")
    assert track(site, "ann", 5, time=site.time(-86_400)) == ("ignored", "a")
    assert track(site, "ann", 7) == ("applied", "a")
    site.service.advance(31 * 86_400)
    assert track(site, "ann", 9) == ("ignored", "a")


def test_a_repeat_visitor_is_as_uncertain_on_many_devices_as_on_one(site):
    devices, intervals = [f"device{at}" for at in range(20)], []
    for device in devices:
        identify(site, device)
    for ids in devices[:1] * 20, devices:
        site.create(strategy="split", sticky=False)
        others = choose_as(site, "other", 400)
        site.reward_many([d for arm in "ab" for d in [o for o in others if o["arm"] == arm][:20]])
        visits = site.batch("/choose", [{"experiment": "ad", "user_id": id_} for id_ in ids * 8])
        site.reward_many([visit for visit in visits if visit["arm"] == "b"][:60])
        intervals.append(site.results()["arms"][1]["lift_interval"])
        if ids is devices:
            ok(site.http.delete("/users/ann"), 204)
        site.verify()
        ok(site.http.delete("/experiments/ad"), 204)
    assert [low < 0 for low, _ in intervals] == [True, True]
