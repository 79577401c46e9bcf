"""How simulated visitors reward the arms that they are shown."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from manyarms.strategies.arrays import Floats, Indices


class Rewards(ABC):
    """A law of rewards. `arms` holds its parameters, shaped (runs, arms, ...)."""

    binary: ClassVar[bool] = False
    missing_is_zero: ClassVar[bool] = True
    """Whether a play counts before its reward has come."""

    def means(self, arms: Floats) -> Floats:
        """Each arm's expected reward."""
        return arms

    @abstractmethod
    def earn(self, arms: Floats, plays: Indices, rng: np.random.Generator) -> Floats:
        """The total, squares and successes of so many plays of each arm."""


class Clicks(Rewards):
    """1 at the arm's rate, otherwise 0."""

    binary = True

    def earn(self, arms: Floats, plays: Indices, rng: np.random.Generator) -> Floats:
        return np.array([rng.binomial(plays, arms)] * 3, dtype=np.float64)


class RealRewards(Rewards):
    """A law that is sampled play by play."""

    @abstractmethod
    def sample(self, shown: Floats, rng: np.random.Generator) -> Floats:
        """One reward for each row of parameters."""

    def earn(self, arms: Floats, plays: Indices, rng: np.random.Generator) -> Floats:
        cells = np.repeat(np.arange(plays.size), plays.ravel())
        rewards = self.sample(arms.reshape(plays.size, *arms.shape[2:])[cells], rng)
        sums = [np.bincount(cells, term, plays.size) for term in (rewards, rewards**2, rewards > 0)]
        return np.array(sums, dtype=np.float64).reshape(3, *plays.shape)


class Gaussian(RealRewards):
    """The arm's mean plus standard normal noise."""

    def sample(self, shown: Floats, rng: np.random.Generator) -> Floats:
        return shown + rng.standard_normal(shown.shape)
