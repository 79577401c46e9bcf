import numpy as np
import pytest

from manyarms.stats import Contest


def alarms(random, seen_shares):
    """Whether the check fires at any of 20 looks at 20,000 deferred decisions."""
    contest = Contest(3, binary=True)
    for _ in range(20):
        vector = random.dirichlet([3, 3, 3])
        arms = random.choice(3, 1000, p=vector)
        arms = arms[random.random(1000) < np.take(seen_shares, arms)]
        contest.expect(arms, np.tile(vector, (len(arms), 1)))
        if contest.skewed():
            return True
    return False


def test_arms_that_are_seen_equally_often_raise_no_alarm():
    random = np.random.default_rng(0)
    assert not any(alarms(random, [0.6, 0.6, 0.6]) for _ in range(50))


@pytest.mark.parametrize("seen_shares", [[0.6, 0.6, 0.48], [0.75, 0.6, 0.6]])
def test_an_arm_that_is_seen_less_or_more_often_is_noticed(seen_shares):
    assert alarms(np.random.default_rng(0), seen_shares)


def test_an_arm_is_not_expected_where_it_was_not_eligible():
    contest = Contest(2, binary=True)
    contest.expect(np.ones(1000, int), np.tile([np.nan, 1.0], (1000, 1)))
    assert not contest.skewed()
