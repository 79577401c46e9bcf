from bisect import bisect
from functools import partial

import numpy as np
import pytest
from scipy.stats import binom

from manyarms.stats import MAX_COMPARED_ARMS, Contest, Earnings, Lift, Verdict, why_no_verdict
from tests.stats.contests import THREE, TWO, book, clicks

COLLECTING = Verdict("collecting")


@pytest.mark.parametrize("best", range(3))
def test_the_best_arm_wins_from_any_position(best):
    contest = clicks(*np.roll([300, 100, 100], best))
    assert contest.verdict(THREE) == Verdict("winner", best)
    assert contest.beaten(THREE).tolist() == [arm != best for arm in range(3)]


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_the_exact_chance_of_a_false_win_is_below_its_bound_and_near_it(share):
    """Follows every path of 10,000 rewards between equal arms, with a look after each 200."""
    vector, step = [1 - share, share], 200

    def wins(rewards, count):
        return clicks(rewards - count, count, vector=vector).beaten(TWO)[0]

    undecided, needed = np.array([1.0]), 0
    for rewards in range(step, 10_001, step):
        undecided = np.convolve(undecided, binom.pmf(range(step + 1), step, share))
        needed = bisect(range(rewards), False, needed, needed + step, key=partial(wins, rewards))
        undecided[needed:] = 0
    assert 0.005 < 1 - undecided.sum() <= 0.025


def test_a_lead_that_a_single_look_calls_significant_is_not_yet_a_win():
    assert 2 * binom.cdf(460, 1000, 0.5) < 0.02
    assert clicks(460, 540).verdict(TWO).state != "winner"


def test_more_traffic_is_not_mistaken_for_a_better_arm():
    assert not clicks(100, 900, vector=[0.1, 0.9]).beaten(TWO).any()


def test_an_audience_that_only_one_arm_meets_does_not_count_for_it():
    contest = book(Contest(2, binary=True), [0, 3000], vector=[np.nan, 1.0])
    assert book(contest, [300, 200]).verdict(TWO) == Verdict("winner", 0)


def test_close_arms_end_as_good_enough_and_the_one_ahead_is_named():
    assert clicks(200, 202).verdict(TWO) == COLLECTING
    assert clicks(5000, 5050).verdict(TWO) == Verdict("good_enough", 1)


def test_a_win_lasts_when_the_evidence_fades():
    contest = book(clicks(10, 60), [50, 0])
    assert contest.verdict(TWO) == Verdict("winner", 1)
    assert not contest.overturned()


def test_a_winner_cannot_be_beaten_but_the_reversal_is_reported():
    contest = book(clicks(10, 60), [500, 0])
    assert contest.verdict(TWO) == Verdict("winner", 1)
    assert contest.overturned()


def test_three_arms_that_beat_each_other_in_a_circle_leave_one_unbeaten():
    contest = Contest(3, binary=True)
    arms = np.repeat(np.arange(3), 100)
    pairs = np.array([[0.5, 0.5, np.nan], [np.nan, 0.5, 0.5], [0.5, np.nan, 0.5]])
    contest.credit(arms, pairs[arms], np.zeros(300), np.ones(300))
    contest.judge(THREE)
    assert contest.beaten(THREE).sum() == 2


def test_pausing_the_winner_reopens_the_contest_until_it_is_resumed():
    contest, without_winner = clicks(100, 100, 300), [True, True, False]
    contest.judge(without_winner)
    assert contest.verdict(without_winner) == COLLECTING
    assert not contest.beaten(without_winner).any()
    contest.judge(THREE)
    assert contest.verdict(THREE) == Verdict("winner", 2)


def test_pausing_the_loser_keeps_the_winner():
    assert clicks(100, 300).verdict([False, True]) == Verdict("winner", 1)


@pytest.mark.parametrize("contending", [[True, False], [False, False]])
def test_an_arm_that_beat_nobody_is_no_winner(contending):
    assert clicks(100, 100).verdict(contending) == COLLECTING


def test_a_new_arm_reopens_the_contest_and_wins_by_beating_the_old_winner():
    contest = clicks(100, 300)
    contest.grow(3)
    assert contest.verdict(THREE) == COLLECTING
    assert contest.beaten(THREE).tolist() == [True, False, False]
    book(contest, [0, 100, 300], vector=[0.0, 0.5, 0.5])
    assert contest.verdict(THREE) == Verdict("winner", 2)
    assert contest.verdict([True, False, True]) == Verdict("winner", 2)


def test_three_times_the_value_wins_at_half_the_rate():
    contest, values = clicks(600, 300), [1.0, 3.0]
    assert contest.verdict(TWO) == Verdict("winner", 0)
    contest.reopen()
    contest.judge(TWO, values)
    assert contest.verdict(TWO, values) == Verdict("winner", 1)
    assert contest.lifts(TWO, values)[1].estimate == pytest.approx(0.5)


def test_a_vastly_greater_value_wins_too():
    contest, values = clicks(300, 300), [1e-9, 1e9]
    contest.judge(TWO, values)
    assert contest.verdict(TWO, values) == Verdict("winner", 1)


@pytest.mark.parametrize("binary", [True, False])
def test_no_win_is_put_off_by_skipping_judgements(binary):
    """A contest read from its bytes remembers no earlier judgement, so it skips nothing."""
    random, values = np.random.default_rng(0), np.array([1.0, 1.3, 0.8])
    for _ in range(8):
        contest, vector = Contest(3, binary), random.dirichlet([4, 4, 4])
        earners = vector * [1, 4, 0.3]
        for arm in random.choice(3, 150, p=earners / earners.sum()):
            contest.credit([arm], [vector], [0], [1 if binary else random.lognormal(0, 0.5)])
            afresh = Contest.from_bytes(contest.to_bytes())
            for each in (contest, afresh):
                each.judge(THREE, values)
            assert contest.to_bytes() == afresh.to_bytes()
        assert contest.beaten(THREE).any()


def test_an_arm_wins_nothing_within_its_headroom():
    even = np.full(2, 0.5)
    winning = bisect(range(1000), False, 500, key=lambda count: clicks(500, count).beaten(TWO)[0])
    for count in range(500, winning):
        assert count + clicks(500, count).headroom(even)[1] < winning
    assert clicks(500, 500).headroom(even).min() > 60


def test_refunds_alone_can_bring_a_win():
    contest = book(Contest(2, binary=False), [300, 300], new=50.0)
    assert book(contest, [200, 0], old=50.0, new=0.0).verdict(TWO) == Verdict("winner", 1)


def test_too_many_arms_end_the_contest():
    contest, count = clicks(100, 300), MAX_COMPARED_ARMS + 1
    contest.grow(count)
    book(contest, [300] + [0] * MAX_COMPARED_ARMS)
    everyone = np.ones(count, bool)
    assert "more than 32 arms" in contest.obstacle
    assert contest.verdict(everyone) == COLLECTING
    assert contest.beaten(everyone).tolist() == [False] * count
    assert contest.lifts(everyone) == [Lift()] * count
    assert contest.earnings() == Earnings()


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        (why_no_verdict(1), "single arm"),
        (why_no_verdict(2, randomised=False), "at random"),
        (why_no_verdict(2, missing_is_zero=False), "missing rewards are ignored"),
    ],
)
def test_a_setup_without_a_verdict_says_why(reason, words):
    assert words in reason


def test_the_largest_contest_has_a_verdict():
    contest = clicks(300, *[100] * (MAX_COMPARED_ARMS - 1))
    assert contest.verdict(np.ones(MAX_COMPARED_ARMS, bool)) == Verdict("winner", 0)
