import pytest

from benchmarks.rig.processes import wait_until
from manyarms.store.tables import arms, decisions, runs
from tests.site import ok, refused

pytestmark = pytest.mark.as_in_production


def test_the_defaults(site):
    experiment = site.create()
    assert experiment == site.read()
    assert experiment["strategy"]["type"] == "auto"
    assert (experiment["status"], experiment["sticky"]) == ("running", False)
    assert experiment["reward"].items() >= {
        ("type", "binary"),
        ("missing", "zero"),
        ("window_seconds", 2_592_000),
    }
    fresh = {"status": "active", "payload": None, "n": 0, "q": 0, "alpha": 1, "beta": 1}
    assert [arm["key"] for arm in experiment["arms"]] == ["a", "b"]
    assert all(arm.items() >= fresh.items() for arm in experiment["arms"])


def test_creating_again_changes_nothing_whatever_was_edited(site):
    site.create(["a", {"key": "b", "payload": {"x": 1, "y": 2}}], strategy="ucb1")
    site.play("a", 1)
    site.add_arm("c")
    site.change(strategy="thompson")
    before = site.read()
    same = {
        "key": "ad",
        "arms": [{"key": "a", "weight": None}, {"key": "b", "payload": {"y": 2, "x": 1}}],
        "strategy": {"type": "ucb1", "c": 1},
        "sticky": False,
        "reward": None,
    }
    assert ok(site.post("/experiments", **same)) == before
    assert site.counters() == {"a": (1, 1), "b": (0, 0), "c": (0, 0)}
    for other in ({"arms": ["a", "b"]}, {"strategy": "thompson"}, {"sticky": True}):
        refused(site.post("/experiments", **same | other), 409, "experiment_exists")


def test_the_list_comes_in_pages_and_can_be_searched(site):
    keys = ["100%", "Zed", "ad", "bad", "é", "見出し"]
    for key in reversed(keys):
        site.create(key=key)
    site.play("a", 1)
    site.play("b", 0)
    first = ok(site.http.get("/experiments", params={"limit": 4}))
    rest = ok(site.http.get("/experiments", params={"cursor": first["next"]}))
    assert [each["key"] for each in first["experiments"] + rest["experiments"]] == keys
    assert rest["next"] is None
    assert first["experiments"][2].items() >= {("arm_count", 2), ("n", 2), ("q", 0.5)}
    for search, found in [("AD", ["ad", "bad"]), ("%", ["100%"])]:
        page = ok(site.http.get("/experiments", params={"search": search}))
        assert [each["key"] for each in page["experiments"]] == found


def test_arms_are_added_paused_and_changed_while_live(site):
    site.create(["a"], strategy="split")
    site.add_arm("b", payload="old")
    site.change_arm("a", status="paused")
    site.change_arm("b", payload="new")
    assert {(d["arm"], d["payload"]) for d in site.choose_many(20)} == {("b", "new")}
    assert site.change_arm("b", clear=["payload"])["arms"][1]["payload"] is None
    ok(site.post("/experiments/ad/arms", key="b"))
    refused(site.post("/experiments/ad/arms", key="b", weight=2), 409, "arm_exists")
    refused(site.http.patch("/experiments/ad/arms/z", json={}), 404, "unknown_arm")
    site.restart()
    assert site.counters("status", "n") == {"a": ("paused", 0), "b": ("active", 20)}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"key": "other"}, "`key` cannot be changed"),
        ({"reward": {"type": "real"}}, "reward: `type` cannot be changed"),
        ({"sticky": True}, "`sticky` cannot be changed"),
        ({"arms": ["a"]}, "/arms"),
        ({"status": "finished"}, "`winner`"),
        ({"status": "finished", "winner": "z"}, "no arm 'z'"),
        ({"winner": "a", "strategy": "ucb1"}, "finished"),
        ({"time_zone": "Mars/Olympus"}, "not a time zone"),
        ({"ends_at": "2099-01-01T00:00:00"}, "no time zone"),
        ({"time_zone": "__init__/x"}, "not a time zone"),
        ({"ends_at": "1970-01-01T00:00:00+02:00"}, "1970 to 8999"),
        ({"ends_at": 1_900_000_000}, "epoch seconds"),
        ({"finish_when": "winner", "clear": ["finish_when"]}, "both"),
    ],
)
def test_a_refused_change_names_its_cause_and_changes_nothing(sqlite_site, change, cause):
    before = sqlite_site.create()
    response = sqlite_site.http.patch("/experiments/ad", json=change)
    assert cause in refused(response, 422, "invalid_request")
    assert sqlite_site.read() == before


def test_a_finished_experiment_can_run_again(site):
    site.create()
    assert site.change(status="finished", winner="b")["winner"] == "b"
    assert ok(site.http.get("/experiments"))["experiments"][0]["winner"] == "b"
    assert site.change(status="running")["winner"] is None
    assert site.choose()["counted"]


def test_a_reset_keeps_the_settings_and_forgets_the_users(site):
    fresh = site.create(strategy="split")
    site.reward(site.choose(user_id="u"))
    reset = ok(site.post("/experiments/ad/reset"))
    assert reset["strategy"] == fresh["strategy"]
    site.restart()
    assert set(site.counters("n", "q", "alpha", "beta").values()) == {(0, 0, 1, 1)}
    assert site.choose(user_id="u")["reason"] == "strategy"


def test_a_deleted_experiment_is_gone_and_its_rows_follow(site):
    def rows():
        with site.service.database.read() as snapshot:
            return [len(snapshot.execute(each.select()).all()) for each in (decisions, runs, arms)]

    site.create(key="kept")
    site.choose(experiment="kept")
    kept = rows()
    site.create()
    site.choose_many(1200)
    ok(site.http.delete("/experiments/ad"), 204)
    refused(site.http.get("/experiments/ad"), 404, "unknown_experiment")
    refused(site.post("/choose", experiment="ad"), 404, "unknown_experiment")
    wait_until(lambda: rows() == kept, "the sweep")


def test_every_change_is_on_record_with_its_key(site):
    site.create()
    with site.service.client(site.issue_key("admin", name="deploy")) as deploy:
        ok(deploy.patch("/experiments/ad/arms/b", json={"weight": 2}))
    site.change(status="running")
    site.change(strategy="ucb1")
    ok(site.post("/experiments/ad/reset"))
    newest = ok(site.http.get("/experiments/ad/changes", params={"limit": 3}))
    oldest = ok(site.http.get("/experiments/ad/changes", params={"cursor": newest["next"]}))
    changes = newest["changes"] + oldest["changes"]
    assert [(each["by"], each["action"]) for each in changes] == [
        ("root", "reset"),
        ("root", "change"),
        ("deploy", "change_arm"),
        ("root", "create"),
    ]
    assert changes[1]["details"]["strategy"]["type"] == "ucb1"
    assert changes[2]["details"] == {"key": "b", "weight": 2}
    assert [each["time"] for each in changes] == sorted((e["time"] for e in changes), reverse=True)


def test_the_record_of_a_patch_has_only_what_changed(sqlite_site):
    sqlite_site.create(finish_when="winner")
    sqlite_site.change(status="paused", time_zone="UTC", clear=["finish_when"])
    change, _ = ok(sqlite_site.http.get("/experiments/ad/changes"))["changes"]
    assert change["before"] == {"status": "running", "finish_when": "winner"}
    assert change["details"] == {"status": "paused", "finish_when": None}
