"""Links under replicas, a kill, an outage, erasure and retention."""

import pytest

from benchmarks.rig.processes import Manyarms
from manyarms.maintenance import erasure
from manyarms.store import experiments
from tests.api.test_people import choose_as, identify, link_many
from tests.operations.test_races import held
from tests.operations.test_sticky_outage import outage
from tests.operations.tools import PATIENT, count, sql, tidy
from tests.site import at_once, ok

DAY = 86_400


def test_links_from_two_replicas_at_once_lose_no_device_and_merge_no_accounts(
    postgres_url, replicas
):
    links = [(f"device{at}", "ann") for at in range(24)]
    links += [("shared", "bob"), ("shared", "cy"), ("x", "y"), ("y", "x")]
    answers = at_once(lambda at: identify(replicas[at % 2], *links[at]), len(links))
    assert sorted(answers[:24]) == ["linked"] * 20 + ["too_many_devices"] * 4
    assert sorted(answers[24:26]) == ["linked", "other_account"]
    assert sorted(answers[26:]) == ["chain", "linked"]
    sizes = sql(postgres_url, "SELECT count(*) FROM links GROUP BY ids ORDER BY 1")
    assert sizes == [(2,), (2,), (21,)]


def test_a_choice_that_a_link_overtakes_is_counted_as_a_second_arm(postgres_url, replicas):
    one, other = replicas
    one.create(strategy="split")
    other.choose(user_id="ann", arms=["a"])
    with held(
        postgres_url,
        "INSERT ON manyarms.decisions",
        lambda: one.choose(user_id="phone", arms=["b"]),
    ):
        assert identify(other, "phone") == "linked"
    assert {site.choose(user_id=id_)["arm"] for site in replicas for id_ in ("ann", "phone")} == {
        "a"
    }
    assert other.results()["saw_two_arms"] == 1


def test_an_order_that_a_link_overtakes_on_another_replica_counts(postgres_url, replicas):
    one, other = replicas
    one.create(strategy="split", reward={"metric": "order"})
    other.choose(user_id="phone", arms=["a"])
    order = {"user_id": "ann", "metric": "order", "event_id": "1"}
    with held(postgres_url, "INSERT ON manyarms.past_ids", lambda: one.post("/track", **order)):
        assert identify(other, "phone") == "linked"
    other.service.advance(10)
    assert other.results()["arms"][0]["reward_sum"] == 1


def test_two_linked_devices_that_choose_at_once_get_one_decision(replicas):
    replicas[0].create(sticky=True)
    link_many(replicas[0], 40)
    devices, accounts = at_once(
        lambda at: choose_as(replicas[at], ("device", "account")[at], 40), 2
    )
    assert [one["decision_id"] for one in devices] == [one["decision_id"] for one in accounts]


def test_a_link_outlasts_kill_9(sqlite_url, tmp_path):
    link = {"anonymous_id": "phone", "user_id": "ann"}
    for status in ("linked", "duplicate"):
        with Manyarms(tmp_path, database_url=sqlite_url, **PATIENT) as server:
            with server.client() as http:
                assert ok(http.post("/identify", json=link)) == {"status": status}
            server.kill()


@pytest.mark.parametrize("settings", [{"strategy": "split", "traffic": 0.5}, {"sticky": True}])
def test_a_linked_person_keeps_their_arm_in_an_outage(sqlite_site, settings):
    site = sqlite_site
    site.create("abc", **settings)
    choose_as(site, "account", 20)
    choose_as(site, "device", 60)
    link_many(site, 60)
    with outage(site):
        answers = [choose_as(site, kind, 60) for kind in ("device", "account")]
    stored = [one["arm"] for one in choose_as(site, "device", 60)]
    assert [[one["arm"] for one in some] for some in answers] == [stored, stored]


@pytest.mark.parametrize("named", ["phone", "ann"])
def test_erasing_one_id_erases_the_person(site, database_url, named):
    site.create([{"key": "a", "max_per_user": {"count": 9, "seconds": 600}}])
    for user in ("phone", "laptop", "ann"):
        site.reward(site.choose(user_id=user), event_id=user)
    for device in ("phone", "laptop"):
        identify(site, device)
    ok(site.http.delete(f"/users/{named}"), 204)
    for rows in ("links", "frequencies", "events", "decisions WHERE user_id IS NOT NULL"):
        assert count(database_url, rows) == 0
    assert not site.service.app.engine.state.recent_people
    assert site.counters() == {"a": (3, 1)}
    site.verify()


def test_a_sign_in_during_an_erasure_leaves_no_id_in_an_exclusion(sqlite_site, monkeypatch):
    site, erase_id = sqlite_site, erasure._erase_id
    site.create()
    ok(site.post("/experiments/ad/exclusions", user_ids=["ann"]), 201)
    for device in ("phone", "laptop"):
        identify(site, device)
    sign_ins = {"phone": {"anonymous_id": "phone", "user_id": "ann"}}

    async def erase_and_sign_in(engine, user):
        await erase_id(engine, user)
        if sign_in := sign_ins.pop(user, None):
            await engine.linker.link([sign_in])

    monkeypatch.setattr(erasure, "_erase_id", erase_and_sign_in)
    ok(site.http.delete("/users/ann"), 204)
    with site.service.database.read() as snapshot:
        assert experiments.exclusions_holding(snapshot, "phone") == []


def test_retention_keeps_a_link_while_an_erasure_needs_it(database_url, serve):
    site = serve(database_url, retention_days=2)
    reward = {"window_seconds": 3 * DAY, "metric": "order"}
    site.create(strategy="split", reward=reward, overrides={"tester": "a"})
    site.create(
        [{"key": "a", "max_per_user": {"count": 9, "seconds": 20 * DAY}}], "other", reward=reward
    )
    site.choose(user_id="sticky")
    site.choose(experiment="other", user_id="capped")
    ok(site.post("/track", user_id="buyer", metric="order"))
    ok(site.post("/experiments/ad/exclusions", user_ids=["excluded"]), 201)
    devices = {"sticky", "capped", "buyer", "tester", "excluded", "idle"}
    for device in devices:
        identify(site, device, f"account of {device}")
    site.change(status="finished", winner="a")

    def unlinked_after(days):
        site.service.advance(days * DAY)
        tidy(site)
        return devices - {user for (user,) in sql(database_url, "SELECT user_id FROM links")}

    assert [unlinked_after(1), unlinked_after(10)] == [set(), {"idle"}]
    assert unlinked_after(30) == {"idle", "capped"}
    ok(site.http.delete("/users/account of sticky"), 204)
    assert [row["user_id"] for row in site.export()] == [None]
