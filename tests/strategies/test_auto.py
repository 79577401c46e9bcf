from dataclasses import replace

import numpy as np
import pytest

from manyarms.models.strategies.auto import Auto
from manyarms.models.strategies.summary import Summary
from manyarms.models.strategies.thompson import Thompson
from tests.strategies.summaries import clicks, rewards


@pytest.mark.parametrize("scale", [1e-100, 0.01, 1e10])
@pytest.mark.parametrize("buying_rate", [0.1, 1])
def test_the_unit_of_reward_does_not_matter(scale, buying_rate):
    rng = np.random.default_rng(0)
    arms = rng.exponential(size=(3, 200)) * (rng.random((3, 200)) < buying_rate)
    chances = Auto().probabilities(rewards(*arms))
    assert chances.max() < 0.99
    assert Auto().probabilities(rewards(*arms * scale)) == pytest.approx(chances)


@pytest.mark.parametrize("plays", [1000, 100_000])
def test_a_new_arm_gets_a_trial_but_not_all_the_traffic(plays):
    chances = Auto().probabilities(clicks([plays, plays, 0], [0.02 * plays, 0.014 * plays, 0]))
    assert 0.1 < chances[2] < 0.8


def test_no_arm_is_ever_shut_out():
    assert Auto().probabilities(clicks([1e9, 1e9], [0, 5e8]))[0] > 1e-4


def test_it_explores_less_as_the_end_nears():
    trailing = [
        Auto().probabilities(clicks([4000, 1500], [80, 27], remaining))[1]
        for remaining in (0.95, 0.5, 0.2, 0)
    ]
    assert trailing == sorted(trailing, reverse=True)
    assert trailing[0] > 0.1
    assert trailing[-1] < 0.002


def shop(*arms):
    """Each arm is a number of orders and their mean. Orders are log-normal, with σ = 1."""
    orders, mean = np.array(arms, float).T
    tallies = [np.full(len(arms), 10_000), orders * mean, np.e * orders * mean**2, orders]
    return Summary.of(np.array(tallies), binary=False)


def test_more_buyers_are_better_evidence_than_larger_orders():
    more_buyers, larger_orders, _ = Auto().probabilities(shop((330, 50), (300, 55), (300, 50)))
    assert more_buyers > 1.5 * larger_orders


def test_clearly_larger_orders_win_with_fewer_buyers():
    assert Auto().probabilities(shop((300, 50), (200, 150)))[1] > 0.99


def test_orders_of_one_price_are_as_good_as_clicks():
    sold = [300, 280, 250]
    orders = rewards(*([19.99] * count + [0] * (10_000 - count) for count in sold))
    as_clicks = Auto().probabilities(clicks([10_000] * 3, sold))
    assert Auto().probabilities(orders) == pytest.approx(as_clicks, abs=0.002)


def test_refunds_count_against_an_arm_with_more_buyers():
    refunded, kept = [50] * 300 + [-50] * 200 + [0] * 9500, [50] * 200 + [0] * 9800
    assert Auto().probabilities(rewards(refunded, kept))[1] > 0.99


def test_rare_costs_are_avoided():
    often, seldom = [-50] * 300 + [0] * 9700, [-50] * 200 + [0] * 9800
    assert Auto().probabilities(rewards(often, seldom))[1] > 0.99


def test_a_dear_arm_that_earns_half_as_much_loses_its_traffic():
    summary = replace(clicks([2000, 2000], [200, 10]), value=np.array([10.0, 100]))
    assert Auto().probabilities(summary)[1] < 0.1


@pytest.mark.parametrize("binary", [True, False])
def test_auto_loses_less_than_thompson_where_a_far_dearer_arm_earns_less(binary):
    value, rates = np.tile([1.0, 100], (100, 1)), np.array([0.2, 0.0005])
    wasted = []
    for strategy in Auto(), Thompson():
        rng, sums = np.random.default_rng(0), np.zeros((4, *value.shape))
        for _ in range(50):
            chances = strategy.probabilities(Summary.of(sums, binary=binary, value=value))
            sums[0] += (plays := rng.multinomial(1000, chances))
            sums[1:] += rng.binomial(plays, rates)
        wasted.append(sums[0, :, 1].mean())
    assert wasted[0] < wasted[1]
