"""What is simulated: the true arms of each run, their rewards, and the traffic."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from manyarms.arrays import Floats, Indices
from manyarms.durations import DAY
from manyarms.models.contextual.segments import Context

# Enough points for a chart's curves to look smooth.
_CHECKPOINTS = 200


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

    @property
    def ends_at(self) -> float | None:
        return self.days * DAY if self.end_known else None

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


class Population(NamedTuple):
    """The visitors of one run."""

    contexts: Sequence[Context]
    shares: Floats
    """Each audience's part of the traffic."""
    rates: Floats
    """The mean rewards, shaped (audiences, arms)."""

    @classmethod
    def alike(cls, rates: Floats) -> "Population":
        """One audience, without context."""
        return cls([{}], np.ones(1), rates[None])


@dataclass(frozen=True)
class Workload:
    """A reward is a click: 1 at the arm's rate, and otherwise 0."""

    runs: Sequence[Population]
    traffic: Traffic
    values: Floats | None = None
    """What one unit of each arm's reward is worth, if not 1."""

    binary: ClassVar[bool] = True
    missing_is_zero: ClassVar[bool] = True
    """Whether a play counts before its reward has come."""

    @property
    def attributes(self) -> list[str]:
        return list(self.runs[0].contexts[0])

    @cached_property
    def rates(self) -> Floats:
        """A row for each run, if they are without context and have equally many arms."""
        return np.concatenate([run.rates for run in self.runs])

    def means(self, start: int, end: int) -> Floats:
        """The expected rewards in that batch. Arms that are not yet open are left off the end."""
        return self.rates

    def earn(self, means: Floats, plays: Indices, rng: np.random.Generator) -> Floats:
        """The total, squares and successes of so many plays of each arm."""
        return np.array([rng.binomial(plays, means)] * 3, dtype=np.float64)


class RealWorkload(Workload):
    """A reward is the arm's mean plus standard normal noise."""

    binary = False

    def earn(self, means: Floats, plays: Indices, rng: np.random.Generator) -> Floats:
        cells = np.repeat(np.arange(plays.size), plays.ravel())
        rewards = self.sample(self.rates.reshape(plays.size, *self.rates.shape[2:])[cells], rng)
        sums = [np.bincount(cells, term, plays.size) for term in (rewards, rewards**2, rewards > 0)]
        return np.array(sums, dtype=np.float64).reshape(3, *plays.shape)

    def sample(self, shown: Floats, rng: np.random.Generator) -> Floats:
        return shown + rng.standard_normal(shown.shape)


def deal(tests: Sequence[Population], runs: int, rng: np.random.Generator) -> list[Population]:
    """A test for each run, in random order. No test repeats until all have run."""
    return [tests[test] for test in np.resize(rng.permutation(len(tests)), runs).tolist()]


def testbed(runs: int, traffic: Traffic, rng: np.random.Generator) -> Workload:
    """Sutton and Barto's: ten arms whose means are drawn from the standard normal."""
    return RealWorkload([Population.alike(rng.normal(size=10)) for _ in range(runs)], traffic)
