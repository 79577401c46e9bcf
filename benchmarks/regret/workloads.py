"""The workloads on which regret is measured."""

import csv
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from manyarms.arrays import Floats
from manyarms.durations import DAY
from manyarms.simulation.past_results import read_populations
from manyarms.simulation.workloads import Population, RealWorkload, Traffic, Workload, deal

UPWORTHY_CREDIT = (
    "Upworthy: the Upworthy Research Archive, Cornell University "
    "(doi:10.1038/s41597-021-00934-7, CC BY 4.0)."
)
CAPTIONS_CREDIT = (
    "Captions: readers' ratings in the New Yorker contest, "
    "from nextml/caption-contest-data-api (CC BY 4.0)."
)
SCORES = np.array([1.0, 2.0, 3.0])

Rng = np.random.Generator


def read_tests(data: bytes) -> list[Floats]:
    """Each test's click rates."""
    return [population.rates[0] for population in read_populations(data, ())]


class Orders(RealWorkload):
    """An arm is a buying rate and a mean order. Orders are log-normal with σ = 1."""

    def means(self, start: int, end: int) -> Floats:
        return self.rates[..., 0] * self.rates[..., 1]

    def sample(self, shown: Floats, rng: Rng) -> Floats:
        buyers = np.flatnonzero(rng.random(len(shown)) < shown[:, 0])
        orders = np.zeros(len(shown))
        orders[buyers] = shown[buyers, 1] * rng.lognormal(-0.5, 1, len(buyers))
        return orders


class Ratings(RealWorkload):
    """An arm is the chance of each of the three scores."""

    missing_is_zero = False

    def means(self, start: int, end: int) -> Floats:
        return self.rates @ SCORES

    def sample(self, shown: Floats, rng: Rng) -> Floats:
        return rng.multinomial(1, shown) @ SCORES


@dataclass(frozen=True)
class Changing(Workload):
    """An arm is its click rate in each half of the run. The second may add arms at the end."""

    daily_swing: float = 0
    """The share by which all rates rise and fall together each day."""

    def means(self, start: int, end: int) -> Floats:
        rates = self.rates[..., int(2 * start >= self.traffic.visitors)]
        time = self.traffic.time_of((start + end) / 2)
        swing = 1 + self.daily_swing * math.sin(2 * math.pi * time / DAY)
        return rates[:, ~np.isnan(rates[0])] * swing


def halves(first: Floats, second: Floats) -> Population:
    """A run for `Changing`."""
    padded = np.append(first, [np.nan] * (len(second) - len(first)))
    return Population.alike(np.stack([padded, second], axis=1))


def past_tests(tests: Sequence[Floats], runs: int, traffic: Traffic, rng: Rng) -> Workload:
    """Each run takes one test's click rates as the truth."""
    return Workload(deal(list(map(Population.alike, tests)), runs, rng), traffic)


def upworthy(path: Path, traffic: Traffic, runs: int, rng: Rng) -> Workload:
    """Every second test of the file. `auto` was tuned on the others."""
    return past_tests(read_tests(path.read_bytes())[1::2], runs, traffic, rng)


def captions(path: Path, runs: int, rng: Rng) -> Workload:
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["contest"] == "508"]
    votes = np.array([[row["unfunny"], row["somewhat_funny"], row["funny"]] for row in rows], float)
    chances = votes / votes.sum(axis=1, keepdims=True)
    shuffled = [Population.alike(rng.permutation(chances)) for _ in range(runs)]
    return Ratings(shuffled, Traffic(10_000))


def ads(arm_count: int, runs: int, rng: Rng) -> Workload:
    rates = 0.01 * rng.lognormal(0, 0.35, (runs, arm_count))
    return Workload([Population.alike(arms) for arms in rates], Traffic(200_000))


def priced(dearest: float, fall: float, runs: int, rng: Rng, *, orders: bool = False) -> Workload:
    """Five arms worth 1 to `dearest`. Rates spread by 30% about 10% / value to the power `fall`."""
    values = np.geomspace(1, dearest, 5)
    rates = 0.1 / values**fall * rng.lognormal(0, 0.3, (runs, 5))
    if orders:
        shops = np.stack([rates, np.ones(rates.shape)], axis=-1)
        return Orders([Population.alike(arms) for arms in shops], Traffic(), values)
    return Workload([Population.alike(arms) for arms in rates], Traffic(), values)


def revenue(
    rate_spread: float, size_spread: float, traffic: Traffic, runs: int, rng: Rng
) -> Workload:
    """Five arms whose buying rates and mean orders spread by the given shares."""
    shops = np.array([0.03, 50]) * rng.lognormal(0, [rate_spread, size_spread], (runs, 5, 2))
    return Orders([Population.alike(arms) for arms in shops], traffic)


def headlines(
    story: Callable[[Floats, Rng], Population],
    traffic: Traffic,
    runs: int,
    rng: Rng,
    daily_swing: float = 0,
) -> Workload:
    """3 to 8 arms that spread by 27.5% about a log-normal base rate (mean 1.5%, σ 0.6)."""
    bases = 0.015 * rng.lognormal(-(0.6**2) / 2, 0.6, runs)
    tests = [base * rng.lognormal(0, 0.275, rng.integers(3, 9)) for base in bases]
    return Changing([story(rates, rng) for rates in tests], traffic, daily_swing=daily_swing)


def no_change(rates: Floats, rng: Rng) -> Population:
    return halves(rates, rates)


def all_rates_fall(rates: Floats, rng: Rng) -> Population:
    return halves(rates, 0.7 * rates)


def better_arm_joins(rates: Floats, rng: Rng) -> Population:
    return halves(rates, np.append(rates, 1.3 * rates.max()))


def best_arm_swaps(rates: Floats, rng: Rng) -> Population:
    """With another arm, taken at random."""
    best = int(rates.argmax())
    other = (best + int(rng.integers(1, len(rates)))) % len(rates)
    swapped = rates.copy()
    swapped[[best, other]] = rates[[other, best]]
    return halves(rates, swapped)
