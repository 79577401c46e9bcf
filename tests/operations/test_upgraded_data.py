"""The release of format 0001 writes a database, and this one must give the same answers from it."""

import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from threading import Barrier

import pytest

from benchmarks.rig.processes import wait_until
from manyarms import progress
from manyarms.maintenance.upgrading import upgrade
from manyarms.store import database_at, sqlite
from tests.operations.release_data import DAY, HOUR, LINK, RATES, answers, differences
from tests.operations.tools import assert_verified, copy_of, error_line, manyarms, sql
from tests.site import BROWSER, at_once, ok, refused

ROOT = Path(__file__).parents[2]
ESTIMATED_ANEW = {"summary", "lift", "lift_interval", "earnings"}

KILLED_MIGRATION = """
import os, signal, sys
from contextlib import contextmanager
from manyarms.maintenance import upgrading
from manyarms.store import database_at

url, phase, steps = sys.argv[1], sys.argv[2], iter(range(int(sys.argv[3])))
upgrading._RUNS_IN_A_COMMIT = 5

@contextmanager
def progress(title, total):
    def advance(_):
        if title == phase and next(steps, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
    yield advance

upgrading.upgrade(database_at(url), progress)
"""


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def original(request, source_of_release, tmp_path_factory):
    """Its URL, and what the release had to say of it."""
    url = f"sqlite:///{tmp_path_factory.mktemp('original') / 'manyarms.db'}"
    if request.param == "postgres":
        url = request.getfixturevalue("cluster").new_database()
    command = [sys.executable, "-m", "tests.operations.release_data", url]
    env = {**os.environ, "PYTHONPATH": str(source_of_release("0001"))}
    return url, json.loads(subprocess.check_output(command, cwd=ROOT, env=env))


@pytest.fixture
def old(original):
    return original[1]


@pytest.fixture
def url(original, tmp_path, started):
    return started(copy_of(original[0], tmp_path))


def is_estimated_anew(path):
    # An audience's rate was modelled, and is now counted.
    return path[-1] in ({"q"} if path[2:3] == ("audiences",) and path[3:] else ESTIMATED_ANEW)


def assert_whole(site, url, old):
    site.service.advance(0)
    new = answers(site, old["since"])
    assert new["outlier"]["results"]["warnings"].pop()["code"] == "outlying_reward"
    assert list(differences(old["answers"], new, is_estimated_anew)) == []
    assert_verified(url)


def verdict(site, key):
    found = ok(site.http.get(f"/experiments/{key}/results"))["verdict"]
    return found["state"], found["arm"]


def test_rewards_carry_on_from_the_releases(url, old, serve):
    site = serve(url)
    assert site.reward(old["plain"], 9.99) == "duplicate"
    assert site.reward(old["both"], 5) == site.reward(old["both"], 7, event_id="b1") == "duplicate"
    assert site.reward(old["refunded"], -20, event_id="r2") == "duplicate"
    by_user = site.post("/reward", experiment="ad", user_id="events", reward=0.2, event_id="e2")
    assert ok(by_user)["status"] == "duplicate"
    refused(site.send_reward(old["both"], 6), 409, "reward_conflict")
    refused(site.send_reward(old["events"], 1, event_id="e1"), 409, "reward_conflict")
    refused(site.send_reward(old["void"]), 404, "unknown_decision")
    assert site.reward(old["both"], -7, event_id="b2", refunds="b1") == "applied"
    for name in ("events", "zero", "open", "unseen", "huge"):
        assert site.reward(old[name], 2) == "applied"
    assert ok(site.post("/seen", decision_id=old["seen"]["decision_id"]))["status"] == "duplicate"
    rewards = {row["decision_id"]: row["reward"] for row in site.export()}
    totals = {"both": 5, "events": 2.3, "zero": 2, "unseen": 2, "huge": 2, "refunded": 0}
    assert {name: rewards[old[name]["decision_id"]] for name in totals} == totals
    latest = {row["decision_id"]: row["total"] for row in site.export(table="rewards")}
    assert {name: latest[old[name]["decision_id"]] for name in totals} == totals
    ok(site.post("/reward", experiment="ucb1", arm="b", reward=1))
    ok(site.http.delete("/users/u1"), 204)
    site.service.advance(0)
    assert_verified(url)


def test_what_was_handed_out_still_holds(url, old, serve):
    site = serve(url)
    assert site.choose(user_id="open")["decision_id"] == old["open"]["decision_id"]
    assert site.choose(user_id="erased")["reason"] == "strategy"
    ranking = [each["decision_id"] for each in site.rank(2, user_id="ranked")]
    assert ranking == [each["decision_id"] for each in old["ranking"]]
    click = site.http.get(f"/click/{old['link']['decision_id']}", headers={"user-agent": BROWSER})
    assert click.headers["location"] == LINK
    assert site.read("links")["arms"][0]["q"] == 1
    ok(site.service.client(old["key"]).get("/experiments"))
    browser, session = site.service.client(), old["session"]
    browser.headers = {"cookie": session["cookie"], "x-manyarms-proof": session["proof"]}
    assert ok(browser.get("/session"))["role"] == "admin"
    for creation in old["creations"]:
        ok(site.post("/experiments", **creation))
    site.create(key="deleted")
    served = site.tally(30, experiment="capped", arms=["a", "b", "c"])
    assert (served["a"], served["b"]) == (12 - 5, 9 - 7)
    for device, arms in (("phone", "ac"), ("desk", "b")):
        for key in ("audiences", "fading", "pruned-audiences"):
            served = site.tally(100, experiment=key, context={"device": device})
            assert served.most_common(1)[0][0] in arms
    site.service.advance(0)
    assert sql(url, "SELECT count(*) FROM runs WHERE purge_at IS NOT NULL") == [(0,)]
    assert sql(url, "SELECT count(*) FROM decisions WHERE user_id = 'gone'") == [(0,)]
    assert_verified(url)


def test_winners_stay_and_stopping_rules_act_by_time_alone(url, old, serve):
    site = serve(url)
    races = "race", "outlier", "pruned"
    for key in races:
        assert site.tally(50, experiment=key) == {"b": 50}
    for key in ("waiting", "wide-33"):
        made = site.choose_many(600, experiment=key, arms=["0", "1"] if "33" in key else None)
        site.reward_many([each for each in made if each["arm"] in ("b", "1")])
    assert verdict(site, "waiting") == ("collecting", None)
    site.service.advance(2 * HOUR)
    site.service.advance(8 * DAY)
    finished = "SELECT key, winner, finished_by FROM experiments WHERE status = 'finished'"
    assert {
        key: (winner, how) for key, winner, how in sql(url, finished) if key != "ended-even"
    } == {
        "by-hand": (2, "hand"),
        "ending": (0, "best_guess"),
        **dict.fromkeys(("ended", "won", "waiting"), (1, "verdict")),
    }
    for key in races:
        assert verdict(site, key) == ("winner", max(RATES, key=RATES.get))
    wide = ok(site.http.get("/experiments/wide-33/results"))
    assert [arm["key"] for arm in wide["arms"] if arm["beaten"]] == ["0"]
    assert_verified(url)


def test_a_killed_migration_goes_on(url, old, serve):
    points = [
        *(("Copying the experiments", 0), ("Copying the log", 0), ("Indexing the log", 0)),
        *(("Indexing the log", 1), ("Summing the log", 0), ("Summing the log", 1)),
        ("Summing the log", 2),
    ]
    waiting = []
    for phase, steps in points:
        killed = subprocess.run([sys.executable, "-c", KILLED_MIGRATION, url, phase, str(steps)])
        assert killed.returncode == -signal.SIGKILL
        if phase == "Summing the log":
            waiting += sql(url, "SELECT count(*) FROM runs WHERE basis IS NULL")[0]
    assert waiting == [waiting[0], waiting[0] - 5, waiting[0] - 15]
    assert "manyarms migrate" in error_line(manyarms(url, "verify"))
    assert_whole(serve(url), url, old)


@pytest.mark.parametrize("original", ["postgres"], indirect=True)
def test_replicas_that_upgrade_together_count_once(url, old, serve):
    together = Barrier(3, timeout=120)

    @contextmanager
    def in_step(title, _):
        """So that all have read the log before any commits."""
        steps = count()
        yield lambda _: title == "Summing the log" and next(steps) == 0 and together.wait()

    def start(_):
        with closing(database_at(url)) as database:
            upgrade(database, in_step)

    at_once(start, together.parties)
    assert_whole(serve(url), url, old)


@pytest.mark.parametrize("original", ["sqlite"], indirect=True)
def test_a_full_disk_loses_nothing_on_sqlite(url, old, serve, monkeypatch):
    [(pages,)] = sql(url, "PRAGMA page_count")
    with monkeypatch.context() as patch:
        limited = f"{sqlite._WRITER_SETTINGS} PRAGMA max_page_count = {pages + 50};"
        patch.setattr(sqlite, "_WRITER_SETTINGS", limited)
        assert "disk is full. Nothing is lost" in error_line(manyarms(url, "migrate"))
    quota = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (500_000, 500_000))
    command, env = [sys.executable, "-m", "manyarms", "migrate"], {"MANYARMS_DATABASE_URL": url}
    failed = subprocess.run(command, env=os.environ | env, preexec_fn=quota, capture_output=True)
    assert b"make room" in failed.stderr
    assert sql(url, "SELECT version_num FROM manyarms_version") == [("0001",)]
    assert_whole(serve(url), url, old)


@pytest.mark.parametrize("original", ["postgres"], indirect=True)
def test_a_full_disk_loses_nothing_on_postgres(url, old, serve):
    sql(
        url,
        """CREATE FUNCTION public.no_room() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
        CREATE EVENT TRIGGER no_room ON ddl_command_end WHEN TAG IN ('DROP TABLE')
            EXECUTE FUNCTION public.no_room()""",
    )
    assert "No space left on device. Nothing is lost" in error_line(manyarms(url, "migrate"))
    assert sql(url, "SELECT version_num FROM manyarms_version") == [("0001",)]
    sql(url, "DROP EVENT TRIGGER no_room")
    assert_whole(serve(url), url, old)


def test_without_a_terminal_progress_is_logged(monkeypatch, caplog):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0.01)
    with caplog.at_level("INFO", "manyarms"), progress.progress_bar("Copying", 200) as advance:
        advance(50)
        wait_until(lambda: "Copying: 25%" in caplog.messages, "a line in the log")
