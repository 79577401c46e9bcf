import numpy as np
import pytest
from scipy.stats import binomtest

from manyarms.stats import Contest, Lift, Verdict
from tests.stats.contests import THREE, TWO, book, clicks


def test_the_lift_is_the_ratio_of_rates_whatever_the_split():
    control, arm = clicks(800, 300, vector=[0.8, 0.2]).lifts(TWO)
    assert control == Lift()
    assert arm.estimate == pytest.approx(0.5)


@pytest.mark.parametrize("counts", [(100, 120), (1000, 900), (20_000, 20_500)])
def test_the_interval_is_wider_than_a_single_looks_but_not_twice_as_wide(counts):
    shares = np.array(binomtest(counts[1], sum(counts)).proportion_ci())
    single_look = np.log(shares / (1 - shares))
    ours = np.log1p(clicks(*counts).lifts(TWO)[1].interval)
    assert ours[0] < single_look[0] < single_look[1] < ours[1]
    assert np.ptp(ours) < 2 * np.ptp(single_look)


@pytest.mark.parametrize(
    ("counts", "lifts"),
    [
        ((0, 5), [Lift(), Lift()]),
        ((0, 0), [Lift(), Lift()]),
        ((7,), [Lift()]),
        ((5, 0), [Lift(), Lift(-1.0)]),
        ((2, 40), [Lift(), Lift(19.0)]),
    ],
)
def test_what_is_undefined_or_unbounded_is_none(counts, lifts):
    assert clicks(*counts).lifts(np.ones(len(counts), bool)) == lifts


def test_an_arm_without_rewards_may_be_worth_nothing():
    low, high = clicks(100, 0).lifts(TWO)[1].interval
    assert low == -1 < high < -0.5


def test_a_winner_by_way_of_another_arm_is_shown_above_the_control():
    contest = clicks(30, 80, 50)
    assert contest.lifts(THREE)[2].interval[0] < 0
    book(contest, [0, 100, 400], vector=[0.0, 0.5, 0.5])
    assert contest.verdict(THREE) == Verdict("winner", 2)
    assert contest.lifts(THREE)[2].interval[0] > 0


def test_a_winner_that_has_fallen_behind_shows_its_lift_and_no_interval():
    assert book(clicks(10, 60), [110, 0]).lifts(TWO)[1] == Lift(-0.5)


def test_intervals_and_verdict_agree_at_every_look():
    random, states = np.random.default_rng(1), set()
    for _ in range(12):
        contest, rates = Contest(3, binary=True), random.uniform(130, 170, 3)
        for _ in range(20):
            book(contest, random.poisson(rates))
            verdict, beaten = contest.verdict(THREE), contest.beaten(THREE)
            states.add(verdict.state)
            for arm, lift in enumerate(contest.lifts(THREE)[1:], start=1):
                low, high = lift.interval
                assert low <= 0 or beaten[0]
                assert high >= 0 or beaten[arm]
                assert verdict != Verdict("winner", arm) or low > 0
                assert verdict != Verdict("winner", 0) or high < 0
                assert verdict != Verdict("good_enough", arm) or low >= -0.1
    assert states == {"collecting", "good_enough", "winner"}
