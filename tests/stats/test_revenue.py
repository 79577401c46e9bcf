import numpy as np
import pytest

from manyarms.stats import Contest, Verdict
from tests.stats.contests import TWO, book


def orders(counts, amount):
    return book(Contest(2, binary=False), counts, new=amount)


def test_cents_give_the_same_answer_as_dollars():
    dollars, cents = (orders([200, 300], amount).lifts(TWO)[1] for amount in (19.99, 1999))
    assert dollars.interval == pytest.approx(cents.interval)


def test_larger_orders_win_at_the_same_number_of_orders():
    contest = orders([300, 0], 20.0)
    contest.reopen()
    assert book(contest, [0, 300], new=40.0).verdict(TWO) == Verdict("winner", 1)


def test_one_huge_order_wins_nothing():
    contest = book(orders([300, 300], 50.0), [0, 1], new=1e6)
    assert contest.verdict(TWO) == Verdict("collecting")


def test_a_starved_arm_is_not_beaten_for_missing_the_rare_large_orders():
    contest = book(Contest(2, binary=False), [100, 0], vector=[0.99, 0.01], new=50.0)
    assert not contest.beaten(TWO).any()


def test_repeat_orders_and_refunds_leave_what_the_final_totals_would():
    revised = Contest(2, binary=False)
    steps = np.tile([[0.0, 30.0], [30.0, 80.0], [80.0, 45.0]], (200, 1))
    revised.credit(np.repeat([0, 1], 300), np.full((600, 2), 0.5), *steps.T)
    expected = orders([100, 100], 45.0).lifts(TWO)[1]
    assert revised.lifts(TWO)[1].interval == pytest.approx(expected.interval)


def test_refunding_a_mistyped_order_does_not_make_a_small_lead_look_certain():
    contest = book(orders([100, 110], 50.0), [1, 1], new=1e12)
    book(contest, [1, 1], old=1e12, new=0.0)
    assert contest.verdict(TWO) == Verdict("collecting")


def test_a_few_negative_totals_count_against_their_arm():
    contest = book(orders([1000, 1000], 50.0), [300, 0], new=-50.0)
    assert contest.verdict(TWO) == Verdict("winner", 1)
    assert contest.lifts(TWO)[1].estimate == pytest.approx(1000 / 700 - 1)


def test_many_negative_totals_withhold_the_verdict_while_they_last():
    contest = book(orders([100, 300], 50.0), [100, 100], new=-50.0)
    assert "negative rewards" in contest.obstacle
    assert contest.verdict(TWO) == Verdict("collecting")
    book(contest, [100, 100], old=-50.0, new=0.0)
    assert contest.verdict(TWO) == Verdict("winner", 1)
