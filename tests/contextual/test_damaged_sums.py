"""Until `verify --repair` has run, sums that no plays could give must still yield a draw."""

from functools import cache

import numpy as np
import pytest

from manyarms.models.contextual.context_model import cell_sums
from manyarms.models.learning.learner import Learner
from manyarms.models.learning.slates import feature_sums
from manyarms.models.strategies.auto import Auto
from manyarms.models.strategies.best import find_best
from manyarms.models.strategies.thompson import Thompson
from manyarms.simulation.contextual_run import play_sums
from manyarms.sums import ALL_TIME, Sums

ARMS, NOW = 4, 3 * 86_400.0
REQUESTS = [{"device": str(at % 3), "age": float(at % 50)} for at in range(300)]
DAMAGE = {
    "lost": lambda sums: 0 * sums,
    "inflated": lambda sums: sums * [1, 1.5, 1, 1] + [0, 1, 0, 0],
    "misplaced": lambda sums: np.roll(sums, 1, axis=0),
    "reversed": lambda sums: sums[::-1],
    "negative": lambda sums: -sums,
    "half negative": lambda sums: sums * np.resize([1, -1], len(sums))[:, None],
    "no plays": lambda sums: sums * [0, 1, 1, 1],
    "negative rewards": lambda sums: sums * [1, -1, -1, -1],
}


def new_learner(strategy, features, binary):
    learner = Learner(
        strategy, arm_count=ARMS, attributes=["device"], features=features, binary=binary
    )
    learner.describe_arms([{"size": arm} if features else None for arm in range(ARMS)])
    return learner


def rank(allocation):
    return allocation.slates(REQUESTS, np.random.default_rng(0), listed=True, slots=2)


@cache
def sound_sums(features):
    learner = new_learner(Auto(), features, True)
    slates = rank(learner.allocate(0))
    arms, records = slates.arms.ravel(), [record for row in slates.features for record in row]
    sums = play_sums(np.random.default_rng(1).binomial(1, 0.1 + 0.1 * arms).astype(float))
    of_features = feature_sums(ALL_TIME, arms, records, sums)
    return learner.segments, arms, sums, cell_sums(arms, records, sums), of_features


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("part", ["arms", "cells", "features"])
def test_damaged_sums_leave_every_fit_finite(part, damage):
    def stored(name, sums):
        return DAMAGE[damage](sums) if name == part else sums

    for strategy, features, binary in [
        (Auto(), ("age",), True),
        (Auto(), (), False),
        (Auto(), (), True),
        (Thompson(), (), False),
    ]:
        segments, arms, sums, cells, of_features = sound_sums(features)
        learner = new_learner(strategy, features, binary)
        learner.add_segments(segments)
        learner.record(np.linspace(0, NOW, len(arms)), arms, stored("arms", sums), now=NOW)
        learner.record_context(0, cells._replace(sums=stored("cells", cells.sums)), now=NOW)
        damaged = Sums(of_features.keys, stored("features", of_features.values))
        learner.record_features(damaged, now=NOW)
        allocation = learner.allocate(NOW, values=np.arange(1.0, ARMS + 1))
        chances, estimates = rank(allocation).propensities, allocation.estimates
        assert chances.min() >= 0
        assert chances.sum(axis=1) == pytest.approx(1)
        assert find_best(estimates.summary, estimates.contending).chances.sum() == pytest.approx(1)
        figures = [
            *estimates.slot_effects(),
            *(favourite.mean for favourite in estimates.favourites()),
            *(feature.effect for feature in estimates.importances()()),
        ]
        assert np.isfinite(figures).all()
