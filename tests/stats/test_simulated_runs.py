import numpy as np
import pytest

from benchmarks.verdict import planned, worlds
from manyarms.models.stats.outliers import keen_visitor_weight, reward_clip


@pytest.fixture
def random():
    return np.random.default_rng(5)


def test_equal_arms_rarely_have_a_winner_while_traffic_shifts(random):
    assert worlds.shifting_traffic("thompson", 0.03, [1, 1], 200, random) <= 0.05


def test_quicker_rewards_make_a_leader_but_no_winner(random):
    arrivals = [worlds.delays(12), worlds.delays(6)]
    led, won, _ = worlds.four_weeks(lambda day: [0.03] * 2, arrivals, 10**7, 200, random, race=True)
    assert np.isfinite(led[:, 1]).all()
    assert np.isfinite(won).any(axis=1).mean() <= 0.05


def test_a_weekend_makes_no_winner_under_heavy_traffic(random):
    def rates(day):
        return [0.04, 0.06] if day % 7 < 2 else [0.045, 0.03]

    at_once = [np.eye(worlds.WEEK)[0]] * 2
    _, won, _ = worlds.four_weeks(rates, at_once, 10**7, 100, random, race=True)
    assert np.isfinite(won[:, 1]).mean() <= 0.05
    assert np.isfinite(won[:, 0]).mean() >= 0.95


def test_high_rates_need_about_as_many_visitors_as_growthbook(random):
    ours, theirs = worlds.visitors_to_leader(0.95, 0.01, 28_000, 300, random)
    assert ours <= 1.15 * theirs


def test_rewards_fifty_times_as_large_and_rare_rarely_make_a_winner(random):
    assert planned.rare_rewards([0.1, 0.002], [10, 500], 1000, random, as_values=False).sum() < 0.04


def test_a_huge_first_order_does_not_hide_the_winner(random):
    found = [worlds.orders([0.03, 0.036], [1, 1], 0, random)[0][0] for _ in range(30)]
    assert np.mean(found) >= 0.9


def test_one_keen_clicker_gains_an_arm_little(random):
    assert worlds.keen_clicker(20_000, 100, random, weighted=True) < 5


def test_a_lone_user_counts_in_full():
    assert keen_visitor_weight(500, 500, 1) == 1


def test_the_clip_comes_with_an_outlier_and_goes_with_its_refund():
    arms, totals = np.array([0, 1, 0]), np.array([1000.0, 1000, 50_000])
    clip = reward_clip(arms, np.array([20.0, 20, 1]), totals, None)
    assert 50 < clip < 1000
    assert reward_clip(arms, np.array([40.0, 40, 1]), totals * [2, 2, 1], clip) == clip
    assert reward_clip(arms, np.array([20.0, 20, 0]), totals * [1, 1, 0], clip) is None
