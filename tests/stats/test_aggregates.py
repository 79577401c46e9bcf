"""Sums must not depend on which decisions share a batch, or a rebuild would find others."""

import numpy as np
from msgspec import msgpack

from manyarms.aggregates.batch import Batch
from manyarms.aggregates.comparisons import compare
from manyarms.aggregates.registry import combined, sums_of
from manyarms.domain.basis import Basis, Measure
from manyarms.domain.tallies import Entry, Rewards, SentEvent, Tally
from manyarms.models.stats.evidence import Evidence
from manyarms.models.stats.moments import means

NOW, WAIT = 1_800_000_000, 3_600
EVENTS = Measure(0, "count", True)
ORDER_VALUE = Basis(False, True, WAIT, clip=8, measure=Measure(0, "real", True), per=EVENTS)
WINDOW = Basis(wait_seconds=WAIT, measure=Measure(0, "binary", True, to_seconds=WAIT))


def some_tally(random):
    amounts = [(random.uniform(0, 2 * WAIT), random.uniform(1, 9)) for _ in range(random.poisson())]
    total, chances = sum(amount for _, amount in amounts), random.dirichlet(np.ones(3))
    has_past, is_deferred, has_user = (random.random(3) < 0.5).tolist()
    events = {0: [SentEvent(delay, amount, amount) for delay, amount in amounts]}
    return Tally(
        1,
        NOW - int(random.integers(3 * WAIT)),
        int(random.integers(3)),
        chances.astype("<f4").tobytes(),
        deferred=is_deferred,
        rewards=Rewards(total, amounts, amounts[0][0], False) if amounts else None,
        events=events if is_deferred and amounts else None,
        bucket=int(random.integers(5)) if has_user and amounts else None,
        past=msgpack.encode({0: (random.uniform(0, 20), 1.5)}) if has_past else None,
    )


def test_every_aggregate_adds_up_whatever_the_batches():
    random, metrics = np.random.default_rng(0), (ORDER_VALUE, WINDOW)
    basis = Basis(False, True, WAIT, clip=8, metrics=metrics, pauses=((1, NOW - WAIT),))
    tallies = [some_tally(random) for _ in range(24)]
    whole, *singly = (
        sums_of(Batch([Entry(some)], basis, NOW)) for some in (tallies, *([t] for t in tallies))
    )
    left = combined([whole], singly)
    assert all(whole[name] for name in ("covariates", "clusters_since_pauses", "clusters/1"))
    assert [name for name, sums in left.items() if (abs(sums.rows()[2]) > 1e-6).any()] == []


def test_a_buyer_counts_once_in_a_matured_denominator():
    per_buyer = Basis(False, True, WAIT, measure=Measure(0, "count"), per=Measure(0, "logged"))
    orders = Rewards(1.0, [(1, 1.0), (2, 1.0), (2 * WAIT, 1.0)], 1.0, False)
    even = np.array([0.5, 0.5], "<f4").tobytes()
    tallies = [Tally(1, NOW, arm, even, rewards=orders) for arm in (0, 1)]
    sums = compare(Batch([Entry(tallies)], Basis(metrics=(per_buyer,)), NOW).of_metric(1))
    evidence = Evidence(sums, np.arange(2), NOW + 2 * WAIT, WAIT, ratio=True)
    assert (means(evidence.moments)[0, 1], means(evidence.matured)[0, 1]) == (3, 2)
