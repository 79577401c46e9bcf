"""The release of format 0003 is killed, and this one must carry on from what it left."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.rig.processes import wait_until
from benchmarks.rig.receiver import Receiver
from manyarms.client import answers
from tests.operations.release_0003_data import SHOWINGS, all_answers
from tests.operations.release_data import HOUR, differences
from tests.operations.tools import assert_verified, copy_of, count, sql, tidy
from tests.site import ok, refused

ROOT = Path(__file__).parents[2]
CLICKS = "manyarms-clicks-*.txt"
WITH_REPEAT_VISITORS = {"repeats", "fading", "shelf", "amounts"}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def original(request, source_of_release, tmp_path_factory):
    """Its URL, what the release had to say of it, and the folder that the release ran in."""
    folder = tmp_path_factory.mktemp("original")
    url = f"sqlite:///{folder / 'manyarms.db'}"
    if request.param == "postgres":
        url = request.getfixturevalue("cluster").new_database()
    command = [sys.executable, "-m", "tests.operations.release_0003_data", url]
    path = os.pathsep.join(map(str, (source_of_release("0003"), ROOT)))
    env = {**os.environ, "PYTHONPATH": path, "TMPDIR": str(tmp_path_factory.mktemp("scratch"))}
    printed = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE).stdout
    return url, json.loads(printed), folder


@pytest.fixture
def old(original):
    return original[1]


@pytest.fixture
def url(original, tmp_path, monkeypatch, started):
    """Of a copy. On PostgreSQL, clicks wait in the working folder."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(next(original[2].glob(CLICKS)), tmp_path)
    return started(copy_of(original[0], tmp_path))


def is_meant_to_change(path):
    key, name = path[0], path[-1]
    # A booking's forecast moves with the clock.
    if name in ("summary", "message", "notes", "expected"):
        return True
    # The release gave up on a verdict after the hundredth arm, archived or not. It also fitted the
    # daily cycle to archived arms, which moves the shares if the plays fall in two hours.
    if key == "catalogue":
        return name == "verdict" or (name == "share" and path[1] == "results")
    return key in WITH_REPEAT_VISITORS and name in ("lift", "lift_interval", "earnings")


def assert_same_answers(site, old):
    new = all_answers(site, old["since"])
    [exclusion] = new["ad"]["exclusions"]["exclusions"]
    assert exclusion["decisions"] == sum(row["excluded"] for row in new["ad"]["export"]) > 0
    found = list(differences(old["answers"], new, is_meant_to_change))
    assert not found, "\n".join(map(str, found))


def test_the_answers_are_the_releases(url, old, serve, tmp_path):
    was = old["answers"]
    assert was["guarded"]["experiment"]["arms"][1]["status"] == "paused"
    assert was["catalogue"]["results"]["unlisted"]["n"] > 0
    assert not any(row["decision_id"] for row in was["pruned"]["export"])
    [(compacted,)] = sql(url, "SELECT value FROM progress WHERE name = 'compacted'")
    assert count(url, f"journal WHERE position > {compacted}") > 10
    next(tmp_path.glob(CLICKS)).unlink()

    site = serve(url)
    assert_same_answers(site, old)
    tidy(site)
    site.restart()
    assert_same_answers(site, old)
    assert_verified(url)


@pytest.mark.parametrize("original", ["sqlite"], indirect=True)
def test_this_client_reads_the_releases_answers(old):
    """An application may be upgraded before its service."""
    found = old["answers"]
    read = [
        (answers.KeyList, found["keys"]),
        (answers.ExperimentPage, found["list"]),
        (answers.WebhookStatus, old["webhooks"]),
        (answers.Decision, old["order"]),
    ]
    for listed in found["list"]["experiments"]:
        reports = found[listed["key"]]
        read += [
            (answers.ExperimentView, reports["experiment"]),
            (answers.Results, reports["results"]),
            (answers.EditPage, reports["changes"]),
            (answers.ExclusionList, reports["exclusions"]),
            (answers.Delivery, reports["delivery"]),
            (answers.ArmPage, reports["archived"]),
            (answers.Timeseries, reports["series"][-1]),
        ]
    for kind, answer in read:
        assert isinstance(kind.model_validate_json(json.dumps(answer)), kind)


def test_the_releases_events_are_counted(url, old, serve):
    """The reward's own too, since a new metric may read them."""
    site, rows = serve(url), old["answers"]["guarded"]["rewards"]
    sent = Counter(row["metric"] for row in rows if row["reward"] > 0)
    orders = {"key": "orders", "event": "reward", "type": "count"}
    ok(site.http.patch("/experiments/guarded", json={"metrics": [orders]}))
    tidy(site)
    results = ok(site.http.get("/experiments/guarded/results"))
    assert {metric["event"]: metric["events"] for metric in results["metrics"]} == sent
    assert "silent_metric" not in {warning["code"] for warning in results["warnings"]}


def test_traffic_carries_on(url, old, serve, started, tmp_path):
    receiver = started(Receiver())
    site = serve(url, **receiver.settings)
    assert_users_keep_their_arms(site, old)
    assert_event_ids_are_known(site, old["order"])
    assert_caps_hold(site)
    for creation in old["creations"]:
        ok(site.post("/experiments", **creation))
    ok(site.service.client(old["key"]).post("/choose", json={"experiment": "ad"}))

    revived = {"arms": [{"key": "110"}]}
    ok(site.http.put("/experiments/catalogue/arms", json=revived))
    assert site.choose(experiment="catalogue", arms=["110"])["counted"]
    [users] = old["answers"]["ad"]["exclusions"]["exclusions"]
    assert site.http.delete(f"/experiments/ad/exclusions/{users['id']}").is_success
    wait_until(lambda: not ok(site.http.get("/experiments/ad/exclusions"))["exclusions"], "undoing")
    ok(site.http.delete("/users/u8"), 204)

    wait_until(lambda: not any(tmp_path.glob(CLICKS)), "the clicks")
    assert site.read("links")["arms"][0]["q"] == 3 / 4
    site.service.advance(HOUR)
    queued = {(message["id"], message["type"]) for message in old["webhooks"]["oldest"]}
    assert {"guardrail.breached", "experiment.finished"} <= {kind for _, kind in queued}
    assert queued <= {(message["id"], message["type"]) for message in receiver.attempts}
    assert_verified(url)


def assert_users_keep_their_arms(site, old):
    rows = [row for row in old["answers"]["ad"]["export"] if row["user_id"] and row["arm"] != "c"]
    assert len(rows) > 100
    again = site.batch("/choose", [{"experiment": "ad", "user_id": row["user_id"]} for row in rows])
    assert [(made["decision_id"], made["arm"]) for made in again] == [
        (row["decision_id"], row["arm"]) for row in rows
    ]
    assert site.choose(user_id="u7")["reason"] == "strategy"
    assert ok(site.post("/seen", decision_id=old["unseen"]["decision_id"]))["status"] == "applied"
    assert site.tally(20, experiment="guarded") == {"a": 20}
    assert site.tally(20, experiment="won") == {"b": 20}
    visitors = [{"experiment": "amounts", "user_id": f"u{user}"} for user in range(8, 150)]
    enrolled = {row["user_id"] for row in old["answers"]["amounts"]["export"]}
    counted = [made["counted"] for made in site.batch("/choose", visitors)]
    assert counted == [visitor["user_id"] in enrolled for visitor in visitors]


def assert_event_ids_are_known(site, order):
    """The release left an order of 30 with 10 refunded, and one of 5."""
    revenue = {"metric": "revenue"}
    assert site.reward(order, 30, event_id="first", **revenue) == "duplicate"
    assert site.reward(order, 5, event_id="second", **revenue) == "duplicate"
    assert site.reward(order, -10, event_id="back", refunds="first", **revenue) == "duplicate"
    refused(site.send_reward(order, 6, event_id="second", **revenue), 409, "reward_conflict")
    too_much = site.send_reward(order, -26, event_id="more", refunds="first", **revenue)
    assert too_much.status_code == 422
    assert site.reward(order, -20, event_id="rest", refunds="first", **revenue) == "applied"
    [row] = [row for row in site.export() if row["user_id"] == "buyer"]
    assert row["metric.revenue"] == 5


def assert_caps_hold(site):
    served = site.tally(30, experiment="capped", arms=["a", "b", "c"])
    assert (served["a"], served["b"]) == (12 - 6, 9 - 7)
    request = {"experiment": "frequent", "user_id": "reader", "arms": ["b"]}
    assert sum("arm" in made for made in site.batch("/choose", [request] * 5)) == SHOWINGS - 2
