"""Many arms at once, and arms that leave."""

import pytest

from manyarms.engine.decisions.ids import MAX_POSITIONS, DecisionIds
from manyarms.engine.experiments import checks, planning
from manyarms.store.records import ArmRecord
from tests.api.test_guardrails import ERROR, pauses, statuses, visit
from tests.site import BROWSER, at_once, ok, refused


def put_arms(site, arms):
    return site.http.put("/experiments/ad/arms", json={"arms": list(arms)})


def counts(site, arms):
    return {name: count for name, count in ok(put_arms(site, arms)).items() if count}


def archive(site, keys):
    return counts(site, ({"key": key, "status": "archived"} for key in keys))


def page(site, **query):
    return ok(site.http.get("/experiments/ad/arms", params=query))


def items(keys):
    return [{"key": str(key), "payload": {"url": f"https://shop.example/{key}"}} for key in keys]


def test_arms_are_added_and_changed_and_keep_what_is_left_out(site):
    site.create([{"key": "a", "payload": 1, "value": 2, "max_decisions": 9}, "b", "c"])
    site.play("a", 1)
    body = [{"key": "a", "payload": 5, "clear": ["max_decisions"]}, "b", {"key": "d", "value": 3}]
    assert counts(site, body) == {"added": 1, "changed": 1, "unchanged": 1}
    assert counts(site, body) == {"unchanged": 3}
    assert counts(site, site.read()["arms"]) == {"unchanged": 4}
    assert site.counters("n", "payload", "value", "max_decisions") == {
        "a": (1, 5, 2, None),
        "b": (0, None, 1, None),
        "c": (0, None, 1, None),
        "d": (0, None, 3, None),
    }
    put, _ = ok(site.http.get("/experiments/ad/changes"))["changes"]
    assert put["details"]["arm_counts"] == {"add": 1, "change": 1}
    assert put["before"]["arms"] == {"a": {"payload": 1, "max_decisions": 9}, "d": None}
    site.play("d", 1)
    site.verify()


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("new", "'new' is listed 2 times"),
        ("x ", "arms.1: 'x ' starts or ends with a space"),
        ({"key": "x", "wieght": 1}, "arms.1.wieght: Unknown field"),
        ({"key": "a", "starts_at": "2100-01-01T00:00:00Z"}, "arms.1: `starts_at` should be before"),
    ],
)
def test_one_fault_refuses_them_all(sqlite_site, last, cause):
    before = sqlite_site.create([{"key": "a", "ends_at": "2099-01-01T00:00:00Z"}])
    assert cause in refused(put_arms(sqlite_site, ["new", last]), 422, "invalid_request")
    assert sqlite_site.read() == before


def test_lists_that_are_sent_at_once_all_arrive(site):
    site.create()
    at_once(lambda each: ok(put_arms(site, [f"own-{each}", "shared"])), 8)
    assert len(site.counters()) == 11
    site.verify()


def test_a_list_is_checked_against_an_edit_that_overtakes_it(sqlite_site, monkeypatch):
    def overtaken(*arguments, **options):
        plan = plan_upserts(*arguments, **options)
        site.change_arm("b", value=7)
        return plan

    site, plan_upserts = sqlite_site, planning.plan_upserts
    site.create()
    monkeypatch.setattr(planning, "plan_upserts", overtaken)
    ok(put_arms(site, [{"key": "b", "payload": 1}]))
    assert site.counters("value", "payload")["b"] == (7, 1)


def test_an_archived_arm_keeps_its_history_and_can_still_earn(site):
    site.create(items(range(150)))
    clicked, bought = site.choose(arms=["120"]), site.choose(arms=["120"], user_id="u")
    assert archive(site, range(1, 149)) == {"archived": 148}
    site.restart()
    assert set(site.tally(200)) == {"0", "149"}
    refused(site.post("/choose", experiment="ad", arms=["120"]), 409, "no_eligible_arm")
    refused(site.post("/choose", experiment="ad", force="120"), 409, "no_eligible_arm")
    link = site.http.get(f"/click/{clicked['decision_id']}", headers={"user-agent": BROWSER})
    assert link.headers["location"] == "https://shop.example/120"
    receipt = ok(site.post("/reward", experiment="ad", user_id="u", reward=1))
    assert receipt["decision_id"] == bought["decision_id"]
    assert [row["arm"] for row in site.export()].count("120") == 2

    listed = [*map(str, range(100)), "149"]
    assert list(site.counters()) == [arm["key"] for arm in site.results()["arms"]] == listed
    [overview] = ok(site.http.get("/experiments"))["experiments"]
    assert (overview["arm_count"], overview["n"]) == (2, 202)
    first = page(site, status="archived")
    rest = page(site, status="archived", cursor=first["next"])
    assert (len(first["arms"]), len(rest["arms"]), rest["next"]) == (100, 48, None)
    arm = rest["arms"][19]
    assert (arm["key"], arm["n"], arm["q"], arm["payload"]) == ("120", 2, 1, clicked["payload"])
    site.verify()


def test_an_archived_arm_comes_back_with_its_settings(site):
    site.create(items(range(110)))
    site.play("105", 1)
    archive(site, ["105", "106", "107"])
    site.restart()
    assert "archived" in refused(site.post("/experiments/ad/arms", key="105"), 409, "arm_exists")
    site.change_arm("105", status="active")
    site.change_arm("107", value=2)
    assert counts(site, ["106"]) == {"changed": 1}
    for key in ("105", "106"):
        assert site.choose(arms=[key])["payload"] == items([key])[0]["payload"]
    assert (site.counters("n")["105"], "107" in site.counters()) == ((2,), False)
    site.verify()


def test_archived_arms_count_toward_no_limit(sqlite_site, monkeypatch):
    site = sqlite_site
    monkeypatch.setattr(checks, "MAX_ARMS", 3)
    monkeypatch.setattr(checks, "MAX_BYTES_OF_ARMS", 1_000)
    site.create([{"key": "a", "payload": "ö" * 300}, "b"])
    large = {"key": "c", "payload": "x" * 500}
    for response in (
        site.post("/experiments/ad/arms", **large),
        put_arms(site, [large]),
        site.http.patch("/experiments/ad/arms/b", json={"payload": large["payload"]}),
    ):
        assert "1,000 bytes together" in refused(response, 422, "invalid_request")
    assert "at most 3 arms" in refused(put_arms(site, "cd"), 422, "invalid_request")
    ok(put_arms(site, [large, "d", {"key": "a", "status": "archived"}]))
    back = site.http.patch("/experiments/ad/arms/a", json={"status": "paused"})
    assert "at most 3 arms" in refused(back, 422, "invalid_request")
    monkeypatch.setattr(checks, "MAX_BYTES_OF_ARMS", 10)
    site.change_arm("c", payload="shorter")


def test_a_split_keeps_an_arm_with_weight(sqlite_site):
    sqlite_site.create(["a", {"key": "b", "weight": 0}], strategy="split")
    response = put_arms(sqlite_site, [{"key": "a", "status": "archived"}])
    assert "`weight` would be 0" in refused(response, 422, "invalid_request")


def test_a_list_resumes_no_paused_arm(sqlite_site):
    site = sqlite_site
    site.create("abc", strategy="split", metrics=[ERROR])
    visit(site, {"a": 0.1, "b": 0.5, "c": 0.1})
    site.change_arm("c", status="paused")
    assert counts(site, "abc") == {"unchanged": 3}
    detail = refused(put_arms(site, [{"key": "b", "status": "active"}]), 409, "state_conflict")
    assert "guardrail on 'error'" in detail
    archive(site, "bc")
    assert statuses(site) == ["active", "archived", "archived"]
    ok(put_arms(site, "bc"))
    assert (statuses(site), len(pauses(site))) == (["active", "paused", "active"], 1)


def test_an_archived_arm_is_neither_paused_by_a_guardrail_nor_the_best_guess(sqlite_site):
    site = sqlite_site
    site.create("abc", strategy="split", metrics=[{**ERROR, "guardrail": None}])
    site.reward_many(visit(site, {"a": 0.1, "b": 0.5, "c": 0.1})["c"])
    archive(site, "bc")
    site.change(metrics=[ERROR], ends_at=site.time(60))
    assert statuses(site) == ["active", "archived", "archived"]
    site.change_arm("a", status="paused")
    site.service.advance(61)
    assert site.read()["winner"] == "a"


@pytest.mark.parametrize("position", [0, 2**16 - 1, 2**16, MAX_POSITIONS - 1])
def test_an_id_holds_any_position(position):
    ids, number = DecisionIds(bytes(16)), 2**58 - 1
    read = ids.read(ids.issue(ArmRecord(7, position, 0, "a", 9, "{}", "null"), number))
    assert read == (7, position, True, number, 9)
