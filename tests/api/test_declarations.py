"""PUT of a whole experiment, and the tags and filters that go with it."""

import pytest

from tests.api.test_guardrails import ERROR, statuses, visit
from tests.site import at_once, ok, refused

LATER = "2099-01-01T00:00:00.000123Z"
ARM = {
    "key": "b",
    "status": "paused",
    "payload": {"z": [1, 1.0, True], "url": "/relative"},
    "features": {"category": "boots", "price": 59.9, "sizes": ["S", "M"]},
    "weight": 2,
    "deliver": 500,
    "max_per_user": {"count": 3, "seconds": 60},
    "tags": ["acme"],
    "value": 0.1,
    "starts_at": "2020-01-01T02:00:00+02:00",
    "ends_at": LATER,
    "max_decisions": 1000,
    "max_decisions_per_day": 100,
    "targeting": {"age": {"min": 18}},
}
SETTINGS = {
    "description": "Größe\nzwei",
    "tags": ["news", 7],
    "strategy": {"type": "thompson", "prior_alpha": 2},
    "reward": {"type": "real", "metric": "sales", "min": 0, "max": 9, "clip": 5},
    "sticky": True,
    "context": ["country"],
    "features": ["spend"],
    "time_zone": "Europe/Berlin",
    "ends_at": LATER,
    "finish_when": "winner",
    "verdict": {"margin": 0.1},
    "traffic": 0.5,
    "layer": {"key": "shop", "from": 0.25, "to": 0.5},
    "targeting": {"country": "DE", "device": {"not": ["tv"]}},
    "metrics": [ERROR, {"key": "time", "type": "real", "clip": 3, "wait_seconds": 5}],
}


def put(site, key="ad", /, **body):
    return site.http.put(f"/experiments/{key}", json=body)


def preview(site, **body):
    return site.http.post("/experiments/ad/preview", json=body)


def changes(site):
    return ok(site.http.get("/experiments/ad/changes"))["changes"]


def test_what_get_returns_can_be_put_back(site):
    site.create(["a", ARM, {"key": "c", "status": "archived"}], **SETTINGS)
    site.observe(("a", 1, 5))
    for change in ({}, {"status": "paused"}, {"status": "finished", "winner": "a"}):
        shown, recorded = site.change(**change), changes(site)
        assert ok(preview(site, **shown))["action"] == "none"
        assert ok(put(site, **shown)) == shown
        assert ok(put(site, arms=["a", ARM], **SETTINGS)) == shown
        assert changes(site) == recorded
    ok(site.http.delete("/experiments/ad"), 204)
    copy = ok(put(site, **shown), 201)
    assert (copy["status"], copy["winner"], copy["arms"][1:]) == (
        "finished",
        "a",
        shown["arms"][1:],
    )
    assert {name: copy[name] for name in SETTINGS} == {name: shown[name] for name in SETTINGS}
    site.verify()


def test_it_makes_the_experiment_match_and_loses_no_counter(site):
    ok(put(site, arms=["a", "b", "c"], strategy="thompson", traffic=1, tags=["old"]), 201)
    for arm in "abc":
        site.play(arm, 1)
    body = {
        "arms": ["a", "d", {"key": "b", "payload": "new"}],
        "strategy": {"type": "thompson", "prior_alpha": 5},
        "metrics": [{"key": "error"}],
    }
    planned = ok(preview(site, **body))
    assert (planned["action"], planned["before"]["tags"]) == ("change", ["old"])
    assert planned["after"].keys() == {"tags", "strategy", "metrics"}
    assert [list(each.values()) for each in planned["arms"]] == [
        ["d", "add", {}, {}],
        ["b", "change", {"payload": None}, {"payload": "new"}],
        ["c", "archive", {"status": "active"}, {"status": "archived"}],
    ]
    assert len(changes(site)) == 1
    assert ok(put(site, **body))["tags"] == []
    assert site.counters("n", "alpha", "status") == {
        "a": (1, 6, "active"),
        "b": (1, 6, "active"),
        "c": (1, 6, "archived"),
        "d": (0, 5, "active"),
    }
    assert set(site.tally(200)) == {"a", "b", "d"}
    assert len(changes(site)) == 2
    site.verify()


def test_an_old_file_restores_the_weights_that_post_leaves(sqlite_site):
    site, file = sqlite_site, {"key": "ad", "strategy": "split", "arms": ["a", "b"]}
    ok(put(site, **file), 201)
    site.change_arm("b", weight=9)
    assert ok(site.post("/experiments", **file))["arms"][1]["weight"] == 9
    assert ok(put(site, **file))["arms"][1]["weight"] == 1


def test_many_can_create_it_at_once(site):
    codes = at_once(lambda each: put(site, arms=["a", f"own-{each}"]).status_code, 6)
    assert sorted(codes) == [200] * 5 + [201]
    assert statuses(site).count("active") == 2
    site.verify()


def test_an_old_file_undoes_no_pause(sqlite_site):
    site, file = sqlite_site, {"arms": ["a", "b", "c"], "strategy": "split", "metrics": [ERROR]}
    saved = ok(put(site, **file), 201)
    visit(site, {"a": 0.1, "b": 0.5, "c": 0.1})
    site.change_arm("c", status="paused")
    site.change(status="paused")
    assert ok(put(site, **file))["status"] == "paused"
    assert "guardrail" in refused(put(site, **saved), 409, "state_conflict")
    assert statuses(site) == ["active", "paused", "paused"]
    site.change_arm("b", status="active")
    assert (ok(put(site, **saved))["status"], statuses(site)) == ("running", ["active"] * 3)


def test_an_old_file_undoes_no_finish(sqlite_site):
    site = sqlite_site
    file = {"arms": ["a", "b"], "ends_at": site.time(60)}
    saved = ok(put(site, **file), 201)
    site.observe(("a", 0, 500), ("b", 1, 500))
    site.service.advance(61)
    assert "finished on 'b'" in refused(preview(site, **saved), 409, "state_conflict")
    after = ok(put(site, **file, description="Done"))
    assert (after["status"], after["winner"], after["finished_by"]) == (
        "finished",
        "b",
        "best_guess",
    )
    assert "finished on 'b'" in refused(put(site, **saved), 409, "state_conflict")
    assert "is the winner" in refused(put(site, **{**file, "arms": ["a"]}), 409, "state_conflict")
    other = ok(put(site, **{**file, "arms": ["a", "c"]}, winner="c"))
    assert (other["finished_by"], site.choose()["arm"]) == ("hand", "c")


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"reward": {"type": "real"}}, 409, "`reward` cannot be changed"),
        ({"context": []}, 409, '`context` cannot be changed: it is ["country"]'),
        ({"sticky": False}, 409, "`sticky` cannot be changed"),
        ({"metrics": []}, 409, "List 'error' under `metrics`"),
        ({"metrics": [{"key": "error", "type": "real"}]}, 409, '"type": "binary"'),
        ({"arms": ["b", "a"]}, 409, "the control, which is 'a'"),
        ({"key": "other"}, 422, "the address has 'ad'"),
        ({"winner": "a"}, 422, '"status": "finished"'),
        ({"status": "finished", "winner": "z"}, 422, "no arm 'z'"),
        ({"ends_at": "2020-01-01T00:00:00Z"}, 422, "in the past"),
        ({"trafic": 1}, 422, "trafic: Unknown field"),
        ({"arms": ["a", {"key": "b", "wieght": 2}]}, 422, "arms.1.wieght: Unknown field"),
    ],
)
def test_what_cannot_be_matched_is_refused_whole(sqlite_site, change, status, cause):
    file = {"arms": ["a", "b"], "strategy": "split", "context": ["country"], "metrics": [ERROR]}
    before = sqlite_site.create(**file)
    code = "experiment_exists" if status == 409 else "invalid_request"
    for send in (preview, put):
        assert cause in refused(send(sqlite_site, **file | change, tags=["new"]), status, code)
    assert sqlite_site.read() == before


def test_metrics_keep_their_places_and_users_their_arms(sqlite_site):
    site = sqlite_site
    site.create(strategy="split", metrics=[{"key": "one"}])
    after = ok(put(site, arms=["a", "b"], metrics=[{"key": "two"}, {"key": "one"}]))
    assert ([each["key"] for each in after["metrics"]], after["sticky"]) == (["one", "two"], True)


def test_a_range_of_a_layer_must_be_free(sqlite_site):
    site, file = sqlite_site, {"arms": ["a"], "layer": {"key": "shop"}}
    ok(put(site, "other", **file), 201)
    for _ in ("to create", "to change"):
        assert "'other' has 0 to 1" in ok(preview(site, **file))["obstacle"]
        refused(put(site, **file), 409, "layer_overlap")
        put(site, arms=["a"])
    scoped = site.service.client(site.issue_key("admin", "cms", experiments=["ad"]))
    assert "'other'" not in ok(scoped.post("/experiments/ad/preview", json=file))["obstacle"]


def test_the_list_is_filtered_by_status_and_tag(site):
    def keys(**query):
        page = ok(site.http.get("/experiments", params=query))
        return [each["key"] for each in page["experiments"]], page["next"]

    site.create(tags=["news", 'über "50%"'], description="Headline")
    site.create(key="b", tags=["News"], context=["news"], description="news")
    site.create(key="c", tags=["news"], ends_at=site.time(60))
    assert keys(tag="news") == (["ad", "c"], None)
    assert keys(tag="news", limit=1) == (["ad"], "ad")
    assert keys(tag=["news", 'über "50%"']) == (["ad"], None)
    site.change(status="paused", clear=["description"])
    site.service.advance(61)
    assert keys(status="finished", tag="news") == (["c"], None)
    assert keys(status=["running", "paused"]) == (["ad", "b"], None)
    assert site.change(tags=["sport"])["description"] == ""
    assert keys(tag="sport") == (["ad"], None)
    refused(site.http.get("/experiments?status=done"), 422, "invalid_request")
