"""Other packages' contextual bandits, played against the same populations."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

import numpy as np
import vowpalwabbit
from mabwiser.mab import MAB, LearningPolicy
from sklearn.feature_extraction import DictVectorizer

from manyarms.arrays import Flags, Indices
from manyarms.models.strategies.sampler import draw
from manyarms.simulation.workloads import Population


class Player(Protocol):
    def choose(self, visitors: Indices, rng: np.random.Generator) -> Indices:
        """An arm for each of a batch of visitors, who are given by their audience."""

    def learn(self, visitors: Indices, arms: Indices, clicks: Flags) -> None:
        """What that batch earned."""


class LinUcb:
    """One-hot features, and a constant large enough that the penalty spares each arm's level."""

    def __init__(self, alpha: float, penalty: float, population: Population) -> None:
        one_hot = DictVectorizer(sparse=False).fit_transform(population.contexts)
        self._features = np.column_stack([one_hot, np.full(len(one_hot), penalty**0.5)])
        self._arms = list(range(population.rates.shape[1]))
        self._model = MAB(self._arms, LearningPolicy.LinUCB(alpha=alpha, l2_lambda=penalty))
        self._taught = False

    def choose(self, visitors: Indices, rng: np.random.Generator) -> Indices:
        if not self._taught:
            return rng.choice(self._arms, len(visitors))
        return np.array(self._model.predict(self._features))[visitors]

    def learn(self, visitors: Indices, arms: Indices, clicks: Flags) -> None:
        self._model.partial_fit(arms, clicks.astype(int), self._features[visitors])
        self._taught = True


class VowpalWabbit:
    def __init__(self, options: str, population: Population) -> None:
        arm_count = population.rates.shape[1]
        self._model = vowpalwabbit.Workspace(f"--cb_explore {arm_count} {options} --quiet")
        self._features = [
            "|u " + " ".join(map("=".join, context.items())) for context in population.contexts
        ]

    def choose(self, visitors: Indices, rng: np.random.Generator) -> Indices:
        audiences, which = np.unique(visitors, return_inverse=True)
        chances = np.array([self._model.predict(self._features[each]) for each in audiences])
        arms = draw(chances[which], rng.random(len(visitors)))
        self._chances = chances[which, arms]
        return arms

    def learn(self, visitors: Indices, arms: Indices, clicks: Flags) -> None:
        for visitor, arm, click, chance in zip(visitors, arms, clicks, self._chances, strict=True):
            self._model.learn(f"{arm + 1}:{-int(click)}:{chance} {self._features[visitor]}")


def peer(description: str) -> Callable[[Population], Player]:
    """From `linucb ALPHA PENALTY`, or `vw` and its options."""
    package, settings = description.split(maxsplit=1)
    if package == "vw":
        return partial(VowpalWabbit, settings)
    return partial(LinUcb, *map(float, settings.split()))


def peer_regret(
    player: Player, population: Population, batches: Iterable[int], rng: np.random.Generator
) -> float:
    _, shares, rates = population
    best, regret = rates.max(axis=1), 0.0
    for size in batches:
        visitors = rng.choice(len(shares), size, p=shares)
        arms = player.choose(visitors, rng)
        player.learn(visitors, arms, rng.random(size) < rates[visitors, arms])
        regret += (best[visitors] - rates[visitors, arms]).sum()
    return regret
