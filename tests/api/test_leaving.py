"""Once a sticky user has been served the winner, their rewards say nothing of their own arm."""

from unittest.mock import patch

import pytest

from benchmarks.rig.processes import wait_until
from manyarms.errors import DatabaseAway
from manyarms.store import log
from manyarms.writer.queue import WriteQueue
from tests.operations.tools import count, tidy
from tests.site import ok

pytestmark = pytest.mark.as_in_production

SPOOL = "manyarms-clicks-*"
SETTINGS = {"strategy": "split", "reward": {"type": "real", "metric": "buy", "window_seconds": 900}}


def finished(site, **users):
    site.create(**SETTINGS)
    decisions = {user: site.choose(user_id=user, arms=[arm]) for user, arm in users.items()}
    site.service.advance(10)
    site.change(status="finished", winner="b")
    return decisions


def buy(site, user, value=1, **more):
    [receipt] = ok(site.post("/track", user_id=user, metric="buy", value=value, **more))["results"]
    return receipt.get("reason", receipt["status"])


def test_users_of_every_arm_leave_once_and_the_others_stay(site, database_url):
    finished(site, ann="a", bob="b", cat="a")
    for _ in range(2):
        site.batch("/choose", [{"experiment": "ad", "user_id": u} for u in ("ann", "bob") * 2])
    site.choose(user_id="cat", force="b")
    site.choose(user_id="cat", user_agent="Googlebot/2.1")
    assert count(database_url, "outcomes") == 2
    assert [buy(site, each) for each in ("ann", "bob", "cat")] == ["uncounted"] * 2 + ["applied"]
    assert ok(site.post("/reward", experiment="ad", user_id="bob", reward=1))["status"] == "ignored"
    assert site.counters() == {"a": (2, 0.5), "b": (1, 0)}
    site.verify()


def test_what_was_earned_before_leaving_still_counts(site):
    decision = finished(site, ann="a")["ann"]
    assert buy(site, "ann", 50, event_id="1") == "applied"
    site.service.advance(10)
    site.choose(user_id="ann")
    assert buy(site, "ann", 50, event_id="1") == "duplicate"
    assert buy(site, "ann", 20, event_id="2", time=site.time(-5)) == "applied"
    assert buy(site, "ann", 99, event_id="3") == "uncounted"
    assert buy(site, "ann", -99, refunds="3") == "no_decision"
    assert buy(site, "ann", -10, refunds="1") == buy(site, "ann", -5, event_id="4") == "applied"
    assert site.reward(decision, 7, event_id="5") == "applied"
    assert site.counters()["a"] == (1, 62)
    site.verify()


def test_their_own_arm_takes_them_back_after_a_resume(site):
    decision = finished(site, ann="a")["ann"]
    site.choose(user_id="ann")
    ok(site.post("/seen", decision_id=decision["decision_id"]))
    site.change(status="running")
    assert buy(site, "ann", event_id="1") == "uncounted"
    site.service.advance(4)
    assert site.choose(user_id="ann")["arm"] == "a"
    assert buy(site, "ann", event_id="2") == "applied"
    assert buy(site, "ann", event_id="3", time=site.time(-2)) == "uncounted"
    site.change(status="finished", winner="b")
    site.choose(user_id="ann")
    site.restart()
    assert buy(site, "ann", event_id="4") == "uncounted"
    site.verify()


def test_leaving_opens_no_window_and_shows_no_unseen_slot(site):
    site.create(**SETTINGS)
    top, _ = site.rank(2, user_id="ann", defer=True)
    ok(site.post("/seen", decision_id=top["decision_id"]))
    site.change(status="finished", winner="b")
    site.service.advance(800)
    site.choose(user_id="ann")
    site.service.advance(200)
    assert ok(site.send_reward(top))["reason"] == "late"
    assert sum(n for n, _ in site.counters().values()) == 1
    site.verify()


def test_nobody_is_looked_up_once_the_window_has_passed(sqlite_site):
    finished(sqlite_site, ann="a")
    sqlite_site.service.advance(901)
    with patch.object(log, "of_users", wraps=log.of_users) as of_users:
        sqlite_site.choose(user_id="ann")
    assert [users for (_, users), _ in of_users.call_args_list] == [set()]
    assert buy(sqlite_site, "ann") == "late"


@pytest.mark.parametrize(("resumed", "answer"), [(False, "uncounted"), (True, "applied")])
def test_a_return_during_an_outage_is_logged_afterwards(site, resumed, answer):
    finished(site, ann="a")
    with patch.object(WriteQueue, "submit", side_effect=DatabaseAway("Away.")):
        assert site.choose(user_id="ann")["arm"] == "b"
    if resumed:
        site.change(status="running")
        site.service.advance(20)
        site.choose(user_id="ann")
    tidy(site)
    assert buy(site, "ann") == answer
    site.verify()


@pytest.mark.parametrize("erased", [False, True])
def test_a_return_outlasts_a_crash_and_its_file_goes_once_it_is_logged(sqlite_site, erased):
    site = sqlite_site
    finished(site, annabel="a", bob="a")
    folder = site.service.database.folder
    with patch.object(WriteQueue, "submit", side_effect=DatabaseAway("Away.")):
        site.choose(user_id="annabel")
        wait_until(lambda: any(file.read_text() for file in folder.glob(SPOOL)), "the spool")
        [file] = folder.glob(SPOOL)
        left_behind = file.read_text()
        # A crash loses what is in memory, and leaves the file.
        site.service.app.engine.backlog._waiting["returns"].clear()
    assert "annabel" not in left_behind
    site.restart()
    file.write_text(left_behind)
    if erased:
        ok(site.http.delete("/users/annabel"), 204)
    else:
        site.restart()
        assert (buy(site, "annabel"), buy(site, "bob")) == ("uncounted", "applied")
        tidy(site)
    assert not any(folder.glob(SPOOL))
    site.verify()


def test_a_paused_arm_is_still_credited(sqlite_site):
    site = sqlite_site
    site.create(**SETTINGS)
    site.choose(user_id="ann", arms=["b"])
    site.change_arm("b", status="paused")
    assert site.choose(user_id="ann")["reason"] == "unavailable"
    assert buy(site, "ann") == "applied"
    assert site.counters()["b"] == (1, 1)
