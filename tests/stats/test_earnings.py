import numpy as np
import pytest

from manyarms.stats import Contest, Earnings, Estimate
from tests.stats.contests import book, clicks


def estimates(earnings):
    return earnings.over_even_split.estimate, earnings.over_control.estimate


def test_earnings_are_the_rewards_less_those_of_each_baseline():
    # 10,000 visitors at rates of 2%, 5% and 2%: an even split earns 300, and the control 200.
    contest = clicks(40, 350, 20, vector=[0.2, 0.7, 0.1])
    assert estimates(contest.earnings()) == pytest.approx((410 - 300, 410 - 200))


def test_earnings_are_counted_in_the_arms_values():
    # 10,000 visitors at rates of 4% and 2%, worth 1 and 3: the baselines earn 500 and 400.
    contest = clicks(100, 150, vector=[0.25, 0.75])
    assert estimates(contest.earnings([1.0, 3.0])) == pytest.approx((550 - 500, 550 - 400))


def test_an_even_split_earns_nothing_over_itself():
    assert clicks(100, 300).earnings().over_even_split == Estimate(0.0, (0.0, 0.0))


def test_a_request_counts_only_against_the_arms_it_allowed():
    contest = clicks(0, 100, 600, vector=[np.nan, 0.25, 0.75])
    assert estimates(contest.earnings()) == pytest.approx((700 - 600, 0))


def test_traffic_taken_from_a_beaten_arm_keeps_earning():
    contest = book(clicks(100, 200), [0, 400], vector=[0.0, 1.0])
    assert estimates(contest.earnings()) == pytest.approx((100, 300))


def test_nothing_is_estimated_without_rewards_or_for_arms_that_never_met():
    assert Contest(2, binary=True).earnings() == Earnings()
    assert clicks(0, 100, vector=[0.0, 1.0]).earnings() == Earnings()


def test_an_arm_too_starved_to_earn_is_not_taken_for_worthless():
    low, high = clicks(0, 100, vector=[0.01, 0.99]).earnings().over_control.interval
    assert low < 0 < high
