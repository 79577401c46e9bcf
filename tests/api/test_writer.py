"""Ordinary traffic does not make the writer repeat its work."""

import asyncio

from manyarms.domain.events import RewardEvent
from manyarms.operations.compact import Compactor
from manyarms.operations.outcomes import OutcomeWriter
from manyarms.runtime.training import Trainer
from manyarms.testing import Service
from manyarms.writer.transaction import Transaction
from tests.site import Site

DAY = 86_400


def calls_of(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)

    def counting(*arguments):
        calls.append(arguments)
        return method(*arguments)

    monkeypatch.setattr(owner, name, counting)
    return calls


def test_a_users_return_and_their_reward_in_one_commit_both_count(site, monkeypatch):
    async def both():
        return await asyncio.gather(
            engine.choose([{"experiment": "ad", "user_id": "u"}]),
            engine.apply([RewardEvent("ad", 1, user_id="u")]),
        )

    site.create(["a"], sticky=True)
    site.choose(user_id="u")
    site.service.advance(DAY)
    engine, failures = site.service.app.engine, calls_of(monkeypatch, Transaction, "roll_back")
    [[choice]], [receipt] = site.service._portal.call(both)
    assert (choice["reason"], receipt["status"]) == ("sticky", "applied")
    assert len(failures) <= 1
    assert site.counters() == {"a": (1, 1)}
    site.verify()


def test_a_large_refund_does_not_make_choices_wait_for_compaction(database_url, monkeypatch):
    async def compact_if_stuck(compactor, **how):
        return len(loads) > 3 and await step(compactor, **how)

    step, loads = Compactor.step, calls_of(monkeypatch, Trainer, "load")
    monkeypatch.setattr(Compactor, "step", compact_if_stuck)
    with Site(Service(database_url=database_url)) as site:
        site.create(["a"], strategy="thompson", reward={"type": "real", "clip": 1e7})
        order = site.choose()
        site.reward(order, 500_000, event_id="order")
        site.reward(order, -200_000, refunds="order")
        site.choose()
        assert len(loads) <= 3
        assert site.counters() == {"a": (2, 150_000)}
        site.verify()


def test_a_regulars_visit_reads_none_of_their_earlier_ones(site, monkeypatch):
    site.create(
        ["a"], sticky=True, reward={"type": "real"}, metrics=[{"key": "cart", "type": "binary"}]
    )
    for day in range(5):
        decision = site.choose(user_id="u")
        site.reward(decision, 10, event_id=day)
        site.reward(decision, metric="cart", event_id=day)
        site.service.advance(20 * DAY)
    site.choose(user_id="u")
    visits = calls_of(monkeypatch, OutcomeWriter, "sight")
    site.choose(user_id="u")
    assert [len(logged.outcomes) for *_, logged in visits] == [1]
    assert site.reward(decision, 10, event_id="last") == "applied"
    assert site.counters() == {"a": (1, 60)}
    site.verify()
