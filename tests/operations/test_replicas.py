"""Replicas on one PostgreSQL behave as one service."""

import random
from collections import Counter
from contextlib import ExitStack

import pytest

from benchmarks.rig.ledger import Traffic
from benchmarks.rig.processes import Manyarms, is_listening, wait_until
from benchmarks.rig.proxies import PgBouncer
from manyarms.durations import DAY, HOUR
from manyarms.maintenance import housekeeping
from manyarms.operations import compact
from tests.operations.tools import PATIENT, assert_exact, count, manyarms, needs, tidy
from tests.site import at_once, ok, refused


def on_both(replicas, action, times):
    return at_once(lambda turn: action(replicas[turn % 2]), times)


def test_batches_in_opposite_orders_add_up_and_never_deadlock(replicas):
    keys = ["x", "y", "z"]
    for key in keys:
        replicas[0].create(key=key)
    requests = [{"experiment": key, "arms": [arm]} for key in keys for arm in "ab"]

    def play(turn):
        order = requests if turn % 2 else requests[::-1]
        decisions = replicas[turn % 2].batch("/choose", order)
        return replicas[turn // 2 % 2].reward_many(decisions)

    assert {each["status"] for receipts in at_once(play, 40) for each in receipts} == {"applied"}
    for site in replicas:
        arms = [arm for key in keys for arm in site.read(key)["arms"]]
        assert [(arm["n"], arm["q"]) for arm in arms] == [(40, 1)] * 6


def test_lists_of_arms_sent_to_either_replica_build_on_each_other(replicas):
    def put(site, arms):
        return ok(site.http.put("/experiments/ad/arms", json={"arms": arms}))

    replicas[0].create()
    for turn in range(4):
        assert put(replicas[turn % 2], ["shared", turn])["added"] == (1 if turn else 2)
    at_once(lambda turn: put(replicas[turn % 2], [f"own-{turn}"]), 6)
    assert len(replicas[0].counters()) == 13
    ok(replicas[0].http.put("/experiments/ad", json={"arms": ["only"]}))
    assert set(replicas[1].tally(50)) == {"only"}
    replicas[1].verify()


def test_a_sticky_user_gets_one_arm_and_counts_once(replicas):
    replicas[0].create("abcdefgh", strategy="split")
    decisions = on_both(replicas, lambda site: site.choose(user_id="u"), 20)
    assert len({each["decision_id"] for each in decisions}) == 1
    assert sum(n for n, _ in replicas[1].counters().values()) == 1


def test_a_reward_sent_to_both_at_once_counts_once(replicas):
    replicas[0].create("a", reward={"type": "real"})
    decision = replicas[0].choose()
    for event_id in (None, "order-1"):
        sent = on_both(replicas, lambda site, e=event_id: site.reward(decision, 5, event_id=e), 20)
        assert Counter(sent) == {"applied": 1, "duplicate": 19}
    assert replicas[1].counters() == {"a": (1, 10)}


def test_rewards_by_arm_each_reach_a_decision_of_their_own(replicas):
    replicas[0].create("a")
    on_both(replicas, lambda site: site.choose(), 10)
    sent = on_both(
        replicas, lambda site: site.post("/reward", experiment="ad", arm="a", reward=1), 14
    )
    assert Counter(each.status_code for each in sent) == {200: 10, 409: 4}
    assert replicas[0].counters() == {"a": (10, 1)}


@pytest.mark.parametrize("cap", ["max_decisions", "max_decisions_per_day"])
def test_a_cap_is_never_overshot(replicas, cap):
    to_just_after_midnight = DAY + HOUR - replicas[0].service.now() % DAY
    for site in replicas:
        site.service.advance(to_just_after_midnight)
    replicas[0].create(["house", {"key": "paid", cap: 10}], strategy="split")
    assert on_both(replicas, lambda site: site.choose()["arm"], 200).count("paid") == 10


def test_a_new_cap_counts_what_another_replica_has_just_served(postgres_url, serve, monkeypatch):
    monkeypatch.setattr(housekeeping, "FOLLOW_SECONDS", 3600)
    monkeypatch.setattr(housekeeping, "TIDY_SECONDS", 3600)
    here, there = serve(postgres_url), serve(postgres_url)
    here.create(strategy="split")
    here.choose(arms=["a"])
    there.choose_many(8, arms=["b"])
    here.change_arm("b", max_decisions=10)
    assert here.tally(100)["b"] == 2


def test_an_edit_holds_for_the_very_next_choice_elsewhere(replicas):
    here, there = replicas
    here.create(strategy="split")
    assert there.tally(100).keys() == {"a", "b"}
    here.change_arm("a", status="paused")
    here.add_arm("c")
    assert there.tally(100).keys() == {"b", "c"}
    here.change(status="paused")
    assert there.choose()["reason"] == "paused"


def test_a_reward_steers_choices_elsewhere_without_being_asked_for(replicas):
    here, there = replicas
    here.create(strategy={"type": "epsilon_greedy", "epsilon": 0})
    there.play("a", 0)
    there.play("b", 0)
    here.play("b", 1)
    # Deferred choices are no plays, so asking teaches it nothing.
    wait_until(lambda: there.choose(defer=True)["probability"] == 1, "the reward to arrive")
    decision = there.choose()
    assert (decision["arm"], decision["probability"]) == ("b", 1)


def test_keys_are_issued_and_revoked_everywhere(replicas):
    here, there = replicas
    reader = there.service.client(here.issue_key("read"))
    wait_until(lambda: reader.get("/experiments").status_code == 200, "the new key")
    ok(here.http.delete("/keys/read"), 204)
    wait_until(lambda: reader.get("/experiments").status_code == 401, "the revocation")


def test_a_reset_or_a_new_experiment_of_the_same_key_is_seen_elsewhere(replicas):
    here, there = replicas
    here.create()
    before_reset = there.choose()
    ok(here.post("/experiments/ad/reset"))
    refused(there.send_reward(before_reset), 404, "unknown_decision")
    assert there.counters() == {"a": (0, 0), "b": (0, 0)}
    before_delete = there.choose()
    ok(here.http.delete("/experiments/ad"), 204)
    here.create("c")
    assert there.choose()["arm"] == "c"
    refused(there.send_reward(before_delete), 404, "unknown_decision")
    assert here.counters() == {"c": (1, 0)}


def test_one_of_several_creations_at_once_wins(replicas):
    sent = on_both(replicas, lambda site: site.post("/experiments", key="ad", arms=["a"]), 8)
    assert Counter(each.status_code for each in sent) == {201: 1, 200: 7}


@pytest.mark.parametrize("trimmed", [False, True])
def test_a_replica_catches_up_however_far_behind_the_journal_it_is(
    postgres_url, serve, monkeypatch, trimmed
):
    monkeypatch.setattr(housekeeping, "FOLLOW_SECONDS", 3600)
    monkeypatch.setattr(housekeeping, "TIDY_SECONDS", 3600)
    monkeypatch.setattr(compact, "KEPT_SECONDS", 0 if trimmed else 3600)
    busy, idle = serve(postgres_url), serve(postgres_url)
    busy.create(strategy={"type": "epsilon_greedy", "epsilon": 0})
    idle.choose()
    for best, plays in (("a", 1000), ("b", 100_000)):
        busy.observe((best, 1, plays))
        for _ in range(5):
            busy.choose(arms=["a"])
        tidy(busy)
        tidy(busy)
        assert (count(postgres_url, "journal") == 0) == trimmed
        assert idle.counters() == busy.counters()
        assert idle.choose()["arm"] == best


def test_audiences_met_by_one_replica_are_served_by_the_other(replicas):
    replicas[0].create(strategy="thompson", context=["country"])
    tastes = {"DE": "a", "FR": "b"}
    for site in replicas:
        site.choose()
    for _ in range(6):
        for site, (country, liked) in zip(replicas, tastes.items(), strict=True):
            decisions = site.choose_many(100, context={"country": country})
            site.reward_many([each for each in decisions if each["arm"] == liked])
    for site in replicas:
        tidy(site)
        for country, liked in tastes.items():
            assert site.tally(100, context={"country": country})[liked] > 80


def test_every_replica_gives_the_same_verdict(replicas, serve, postgres_url):
    replicas[0].create(strategy="split", verdict={"wait_seconds": 0})
    for turn in range(8):
        replicas[turn % 2].run_traffic({"a": 0.1, "b": 0.4}, 1, random.Random(turn))
    first, *others = (site.results() for site in (*replicas, serve(postgres_url)))
    assert (first["verdict"]["state"], first["verdict"]["arm"]) == ("winner", "b")
    assert all(
        (each["verdict"], each["arms"]) == (first["verdict"], first["arms"]) for each in others
    )


def test_workers_share_a_port_and_counters_and_free_the_port_as_they_drain(postgres_url, tmp_path):
    settings = {"database_url": f"{postgres_url}?password=secret", "drain_seconds": 600, **PATIENT}
    with Manyarms(tmp_path, "--workers", "2", **settings) as server, ExitStack() as cleanup:
        cleanup.callback(server.kill)
        wait_until(lambda: server.log.read_text().count("Serving") == 2, "both workers")
        with Traffic([server.url], visitors=16) as traffic:
            traffic.wait_for(count=300)
        assert_exact(traffic)
        server.process.terminate()
        wait_until(lambda: not is_listening(server.port), "the port to be free")
        assert server.process.poll() is None
    assert "secret" not in server.log.read_text()


@needs("pgbouncer")
def test_all_of_it_works_through_pgbouncer_in_transaction_mode(
    postgres_url, tmp_path, started, serve
):
    url = started(PgBouncer(tmp_path, postgres_url)).database_url
    with Traffic([serve(url).service.url for _ in range(3)]) as traffic:
        traffic.wait_for(count=200)
        assert manyarms(url, "verify").exit_code == 0
    assert traffic.outcomes == {"/choose strategy", "/reward applied"}
    assert_exact(traffic)
