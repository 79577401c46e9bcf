"""A small slice of the benchmark: live strategies against a known truth."""

import numpy as np
import pytest

from benchmarks.verdict.worlds import WORLDS, Runs
from manyarms.strategies import STRATEGIES


def play(world, strategy, rates):
    played = Runs(
        WORLDS[world], STRATEGIES[strategy](), rates, runs=100, visitors=40_000, batches=15, seed=0
    )
    *_, contending = played
    return played, contending


@pytest.mark.parametrize("world", ["doubling", "late", "refunds", "eligibility"])
def test_equal_arms_rarely_have_a_winner_while_traffic_shifts(world):
    played, contending = play(world, "auto", [0.03, 0.03])
    assert sum(each.verdict(contending).state == "winner" for each in played.contests) <= 5


@pytest.mark.parametrize(("world", "strategy"), [("doubling", "auto"), ("refunds", "race")])
def test_intervals_cover_the_truth(world, strategy):
    played, contending = play(world, strategy, [0.03, 0.039])
    found = []
    for contest in played.contests:
        earnings = contest.earnings()
        estimates = [contest.lifts(contending)[1], earnings.over_even_split, earnings.over_control]
        found.append([each.interval or (np.nan, np.nan) for each in estimates])
    low, high = np.moveaxis(found, -1, 0)
    truth = np.c_[np.full(100, 0.3), played.earnings]
    assert (((low <= truth) & (truth <= high)).sum(axis=0) >= 95).all()
