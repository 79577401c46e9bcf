"""What is simulated: the true arms of each run, and the traffic that meets them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from manyarms.simulation.rewards import Clicks, Gaussian, Rewards
from manyarms.strategies.arrays import Floats

DAY = 86_400
_CHECKPOINTS = 200

Test = TypeVar("Test")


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
    rewards: Rewards
    runs: Sequence[Run]
    traffic: Traffic
    values: Floats | None = None
    """What one unit of each arm's reward is worth, if not 1."""


def past_tests(
    tests: Sequence[Floats], runs: int, traffic: Traffic, rng: np.random.Generator
) -> Workload:
    """Each run takes one test's click rates as the truth."""
    return Workload(Clicks(), [Run.steady(test) for test in dealt(tests, runs, rng)], traffic)


def dealt(tests: Sequence[Test], runs: int, rng: np.random.Generator) -> list[Test]:
    """In random order. No test repeats until all have run."""
    return [tests[test] for test in np.resize(rng.permutation(len(tests)), runs).tolist()]


def testbed(runs: int, traffic: Traffic, rng: np.random.Generator) -> Workload:
    """Sutton and Barto's: ten arms whose means are drawn from the standard normal."""
    return Workload(Gaussian(), [Run.steady(rng.normal(size=10)) for _ in range(runs)], traffic)
