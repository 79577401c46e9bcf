"""What is simulated: the true arms of each run, their rewards, and the traffic."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from manyarms.arrays import Floats, Indices
from manyarms.durations import DAY

# Enough points for a chart's curves to look smooth.
_CHECKPOINTS = 200

Test = TypeVar("Test")


class RewardModel(ABC):
    """How visitors reward the arms. `arms` holds their parameters, shaped (runs, arms, ...)."""

    binary: ClassVar[bool] = False
    missing_is_zero: ClassVar[bool] = True
    """Whether a play counts before its reward has come."""

    def means(self, arms: Floats) -> Floats:
        """Each arm's expected reward."""
        return arms

    @abstractmethod
    def earn(self, arms: Floats, plays: Indices, rng: np.random.Generator) -> Floats:
        """The total, squares and successes of so many plays of each arm."""


class Clicks(RewardModel):
    """1 at the arm's rate, otherwise 0."""

    binary = True

    def earn(self, arms: Floats, plays: Indices, rng: np.random.Generator) -> Floats:
        return np.array([rng.binomial(plays, arms)] * 3, dtype=np.float64)


class RealRewards(RewardModel):
    """Rewards that are any real number, and so are sampled play by play."""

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


@dataclass(frozen=True)
class Traffic:
    """Visitors who arrive at a steady pace."""

    visitors: int = 100_000
    batch: int = 100
    """Visitors served before the strategy hears the rewards of any of them."""
    days: float = 7
    end_known: bool = False
    """Whether the strategy is told when the experiment ends."""
    median_delay: float = 0
    """Seconds from a play to its click. Delays are log-normal, with σ = 1.5."""
    daily_swing: float = 0
    """The share by which all rates rise and fall together each day."""

    def time_of(self, visitor: float) -> float:
        """Seconds from the start."""
        return visitor / self.visitors * self.days * DAY

    def batches(self) -> Iterator[tuple[int, int, bool]]:
        """Each batch's first visitor, its end, and whether the charts get a point after it."""
        starts = range(0, self.visitors, self.batch)
        stride = math.ceil(len(starts) / _CHECKPOINTS)
        for count, start in enumerate(starts, start=1):
            end = min(start + self.batch, self.visitors)
            yield start, end, count % stride == 0 or end == self.visitors


class Run(NamedTuple):
    """The arms' true parameters in each half of a run. The second half may add arms at the end."""

    first_half: Floats
    second_half: Floats

    @classmethod
    def steady(cls, arms: Floats) -> "Run":
        return cls(arms, arms)


@dataclass(frozen=True)
class Workload:
    rewards: RewardModel
    runs: Sequence[Run]
    traffic: Traffic
    values: Floats | None = None
    """What one unit of each arm's reward is worth, if not 1."""


def past_tests(
    tests: Sequence[Floats], runs: int, traffic: Traffic, rng: np.random.Generator
) -> Workload:
    """Each run takes one test's click rates as the truth."""
    return Workload(Clicks(), [Run.steady(test) for test in deal(tests, runs, rng)], traffic)


def deal(tests: Sequence[Test], runs: int, rng: np.random.Generator) -> list[Test]:
    """A test for each run, in random order. No test repeats until all have run."""
    return [tests[test] for test in np.resize(rng.permutation(len(tests)), runs).tolist()]


def testbed(runs: int, traffic: Traffic, rng: np.random.Generator) -> Workload:
    """Sutton and Barto's: ten arms whose means are drawn from the standard normal."""
    return Workload(Gaussian(), [Run.steady(rng.normal(size=10)) for _ in range(runs)], traffic)
