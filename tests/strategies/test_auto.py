import numpy as np
import pytest

from manyarms.strategies.auto import Auto
from tests.strategies.summaries import clicks, rewards


@pytest.mark.parametrize("scale", [1e-100, 0.01, 1e10])
def test_the_unit_of_reward_does_not_matter(scale):
    arms = np.random.default_rng(0).exponential(size=(3, 200))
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
