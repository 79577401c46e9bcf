"""Prefetching. The stock's policy runs on a made-up clock, and the rest on the real service."""

import asyncio
import json
import subprocess
import sys
import threading
import types
from collections import Counter

import httpx
import numpy as np
import pytest

import manyarms
from benchmarks.rig.processes import wait_until
from manyarms.client.base import finish
from manyarms.client.stock import Stock, stock_of
from tests.site import BROWSER, at_once

DECISION = {"experiment": "ad", "arm": "a", "payload": None, "probability": 1, "reason": "strategy"}
UNKNOWN = {"error": {"code": "unknown_decision"}}


class Pages:
    """Drives a stock, as its client. A decision's id is its number and the time of its making."""

    def __init__(self, monkeypatch):
        self.stock, self.now, self._wakes_at, self._work = Stock(), 0.0, 0.0, None
        self.fetched, self.handed_out, self.seen, self.reset_at = 0, [], [], -1
        monkeypatch.setattr("manyarms.client.stock.monotonic", lambda: self.now)

    def wait_until(self, time):
        while self._wakes_at <= time:
            self.now = self._wakes_at
            self._work = self._work or self.stock.work(self, threading.current_thread())
            try:
                self._wakes_at += self._work.send(None)
            except StopIteration:
                self._work, self._wakes_at = None, self.now + 0.001
        self.now = time

    def visit(self, time, context=None):
        self.wait_until(time)
        if decision := self.stock.take("ad", context=context):
            assert time - float(decision.decision_id.split()[1]) <= 2
            self.handed_out.append(decision.decision_id)

    def is_void(self, decision_id):
        return float(decision_id.split()[1]) < self.reset_at

    @types.coroutine
    def _sleep(self, seconds):
        yield seconds

    async def _call(self, _method, _path, read, body, **_):
        ids = [sighting["decision_id"] for sighting in body.get("requests", ())]
        self.seen += ids
        results = [UNKNOWN if self.is_void(id_) else {"status": "applied"} for id_ in ids]
        numbers = range(self.fetched, self.fetched + body.get("count", 0))
        self.fetched = numbers.stop
        made = [{**DECISION, "counted": True, "decision_id": f"{n} {self.now}"} for n in numbers]
        return read(json.dumps({"decisions": made, "results": results}).encode())


@pytest.mark.parametrize(
    ("rate", "least_in_hand"), [(0.3, 0), (1, 0), (3, 0.7), (10, 0.95), (500, 0.9)]
)
def test_steady_demand_leaves_under_a_fifth_unused(monkeypatch, rate, least_in_hand):
    pages, visits = Pages(monkeypatch), 1000 + int(20 * rate)
    for time_ in np.random.default_rng(0).exponential(1 / rate, visits).cumsum():
        pages.visit(time_)
    unused = pages.fetched - len(pages.handed_out)
    assert unused < 0.2 * (visits + unused)
    assert len(pages.handed_out) >= least_in_hand * visits
    pages.wait_until(pages.now + 1)
    assert pages.seen == pages.handed_out


def test_a_flood_of_contexts_fetches_nothing_and_leaves_room_for_a_busy_one(monkeypatch):
    pages = Pages(monkeypatch)
    for page in range(20_000):
        is_busy = page > 10_000 and page % 20 == 0
        pages.visit(page / 5000, {"url": "home" if is_busy else str(page)})
        assert len(pages.stock._queues) <= 2000
    assert 400 < len(pages.handed_out) <= pages.fetched < 1000


@pytest.mark.parametrize("reset_at", np.arange(5, 6, 0.125))
def test_a_reset_loses_no_more_than_the_plays_of_one_report(monkeypatch, reset_at):
    pages = Pages(monkeypatch)
    for page in range(800):
        if page == int(100 * reset_at):
            pages.reset_at, before = reset_at, len(pages.handed_out)
        pages.visit(page / 100)
    after = pages.handed_out[before:]
    assert sum(map(pages.is_void, after)) <= 60
    assert len(after) > 0.9 * (800 - 100 * reset_at)


class Network(httpx.MockTransport):
    """Counts the calls to each route, and can be cut."""

    def __init__(self, service):
        self.service, self.calls, self.is_down = service, Counter(), False

    def handler(self, request):
        self.calls[request.url.path] += 1
        if self.is_down:
            raise httpx.ConnectError("Down")
        return self.service.transport.handle_request(request)


@pytest.fixture
def network(manyarms_service, monkeypatch):
    monkeypatch.setattr("manyarms.client.stock._TICK_SECONDS", 0.005)
    monkeypatch.setattr("manyarms.client.stock._OUTAGE_SECONDS", 0.005)
    manyarms_service.client().post("/experiments", json={"key": "ad", "arms": ["a", "b"]})
    return Network(manyarms_service)


@pytest.fixture
def client(network):
    with manyarms.Client(
        "http://test", network.service.admin_key, transport=network, retries=0
    ) as client:
        yield client


def plays(network):
    return sum(arm["n"] for arm in network.service.client().get("/experiments/ad").json()["arms"])


def choose_until_in_hand(ads, network, **options):
    """The last of these decisions was prefetched."""
    decisions = [ads.choose(**options) for _ in range(20)]
    while len(decisions) < 5000:
        before = network.calls["/choose"]
        decisions.append(ads.choose(**options))
        if network.calls["/choose"] == before:
            return decisions
    raise AssertionError("Nothing was prefetched")


def test_threads_share_no_decision_and_each_is_one_play(client, network):
    with client.prefetch("ad") as ads:
        decisions = choose_until_in_hand(ads, network) + at_once(lambda _: ads.choose(), 200)
    assert plays(network) == len({one.decision_id for one in decisions}) == len(decisions)


@pytest.mark.parametrize(
    "reward",
    [
        lambda client: client.reward(experiment="ad", user_id="7"),
        lambda client: client.reward_batch([{"experiment": "ad", "user_id": 7, "reward": 1}])[0],
        lambda client: client.track(7, "reward").results[0],
        lambda client: client.reward(experiment="ad", user_id="account"),
    ],
)
def test_a_reward_by_user_finds_the_decision_just_handed_out(client, network, reward):
    client.identify(anonymous_id=7, user_id="account")
    ads = client.prefetch("ad")
    choose_until_in_hand(ads, network)
    last = ads.choose(user_id=7)
    assert reward(client).decision_id == last.decision_id


def test_a_report_after_a_reset_drops_that_experiments_decisions(client, monkeypatch):
    monkeypatch.setattr("manyarms.client.stock.monotonic", lambda: 0.0)
    client.create_experiment("other", ["a"])
    stock = stock_of(client)
    for key in ("ad", "other"):
        stock.take(key)
        finish(stock._queues[key, b"null"].fetch(client, {"experiment": key, "count": 3}))
    client.reset_experiment("ad")
    assert stock.take("ad", user_id="u1")
    assert stock.take("other")
    client.track("u1", "reward")
    assert (stock.take("ad"), stock.take("other").arm) == (None, "a")


def test_an_erasure_is_not_undone_by_a_sighting(client, network):
    with client.prefetch("ad") as ads:
        choose_until_in_hand(ads, network, user_id="forget-me")
        client.delete_user("forget-me")
    assert "forget-me" not in client.export("ad")


def test_what_a_fetched_decision_cannot_answer_makes_the_ordinary_call(client, network):
    with client.prefetch("ad") as ads:
        decisions = choose_until_in_hand(ads, network, user_agent=BROWSER)
        assert {ads.choose(user_agent="Googlebot/2.1").reason for _ in range(3)} == {"bot"}
        assert ads.choose(force="b").reason == "forced"
        with pytest.raises(manyarms.InvalidRequest):
            ads.choose(user_id="new\nline")
    assert plays(network) == len(decisions)


def test_a_sticky_experiment_is_asked_once_and_then_left_alone(client, network):
    client.create_experiment("test", ["a", "b"], sticky=True)
    ads = client.prefetch("test")
    wait_until(lambda: ads.choose(user_id="u1") and network.calls["/choose/ahead"], "a fetch")
    assert {ads.choose(user_id="u1").reason for _ in range(30)} == {"sticky"}
    assert network.calls["/choose/ahead"] == 1


def test_an_outage_loses_no_sighting(client, network):
    ads = client.prefetch("ad", fallback="house")
    decisions = choose_until_in_hand(ads, network)
    network.is_down = True
    while decisions[-1].counted:
        decisions.append(ads.choose())
    assert decisions.pop().arm == "house"
    ads.close()
    network.is_down = False
    wait_until(lambda: plays(network) == len(decisions), "the sightings", 10)


FORKING = """
import multiprocessing, sys, time, manyarms
ads = manyarms.Client(*sys.argv[1:], timeout=30).prefetch("ad")
def pages(count):
    for _ in range(count):
        sys.stdout.write(ads.choose().decision_id + "\\n")
        sys.stdout.flush()
        time.sleep(0.005)
pages(40)
child = multiprocessing.get_context("fork").Process(target=pages, args=[40])
child.start()
pages(40)
child.join()
"""


def test_a_fork_shares_no_decision_and_both_report_at_their_exit(network):
    command = [sys.executable, "-c", FORKING, network.service.url, network.service.admin_key]
    ids = subprocess.check_output(command, text=True, timeout=60).split()
    assert plays(network) == len(set(ids)) == 120
    arms = network.service.client().get("/experiments/ad").json()["arms"]
    assert sum(arm["decisions"] for arm in arms) > 120


@pytest.mark.parametrize("ending", ["prefetcher", "client", "loop"])
def test_the_async_client_reports_what_is_left(network, ending):
    client = manyarms.AsyncClient("http://test", network.service.admin_key, transport=network)
    ads, decisions = client.prefetch("ad"), []

    async def pages():
        while len(decisions) < min(network.calls["/choose"] + 10, 5000):
            decisions.append(await ads.choose(user_id="u1"))
            await asyncio.sleep(0)
        receipt = await client.reward(experiment="ad", user_id="u1")
        assert receipt.decision_id in {decision.decision_id for decision in decisions}
        decisions.append(await ads.choose())
        if ending != "loop":
            await (ads if ending == "prefetcher" else client).aclose()
            assert plays(network) == len(decisions)

    asyncio.run(pages())
    assert network.calls["/choose"] < plays(network) == len(decisions)
