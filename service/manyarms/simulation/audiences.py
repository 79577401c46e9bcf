"""Visitors who belong to audiences, each with its own click rates."""

from itertools import product
from typing import NamedTuple

import numpy as np

from manyarms.arrays import highest
from manyarms.models.strategies.base import Strategy
from manyarms.simulation.contextual_run import ContextualRun
from manyarms.simulation.outcome import Outcome
from manyarms.simulation.workloads import Population, Workload

# The made-up audiences that docs/benchmarks.md describes, and on which its figures were measured.
_SIZES = {"device": 3, "channel": 5, "country": 30}
_ARM_COUNT = 10
_MEAN_RATE = 0.02


def play_audiences(strategy: Strategy, workload: Workload, seed: np.random.SeedSequence) -> Outcome:
    """Plays a workload of one run."""
    (population,), traffic, rng = workload.runs, workload.traffic, np.random.default_rng(seed)
    values = np.ones(population.rates.shape[1]) if workload.values is None else workload.values
    run = ContextualRun(strategy, values, rng, workload.attributes, ends_at=traffic.ends_at)

    def serve(start: int, end: int) -> tuple[float, float]:
        run.now = traffic.time_of(start)
        return visit(run, population, end - start, rng)

    return Outcome.of(traffic, serve)


def visit(
    run: ContextualRun, population: Population, count: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Serves a batch. Returns the expected value lost, and the share that got its best arm.

    One draw for each audience gives the probabilities for all of its visitors.
    """
    sizes = rng.multinomial(count, population.shares)
    (present,) = sizes.nonzero()
    slates = run.draw([population.contexts[audience] for audience in present.tolist()])
    plays, rates = rng.multinomial(sizes[present], slates.propensities), population.rates[present]
    lines, arms = played = plays.nonzero()
    clicks = rng.binomial(plays[played], rates[played])
    features = [slates.features[line][0] for line in lines.tolist()]
    run.record(arms, features, np.stack([plays[played], clicks, clicks, clicks], axis=1))
    worth = rates * run.values
    gaps = highest(worth) - worth
    return float((plays * gaps).sum()), float(plays[gaps == 0].sum() / count)


class Effects(NamedTuple):
    """Standard deviations of the logarithm of the click rate."""

    base: float
    """Between the values of each attribute, whatever the arm."""
    single: float = 0
    """Between the arms, for each value of each attribute."""
    pair: float = 0
    """Between the arms, for each device and channel together, with none for either alone."""


EFFECTS = {
    "each": Effects(base=0.2, single=0.2),
    "pair": Effects(base=0.2, pair=0.35),
    "none": Effects(base=0),
    "base": Effects(base=0.3),
}


def made_up_population(effects: Effects, rng: np.random.Generator) -> Population:
    """Ten arms, and three attributes whose n-th value is 1/n as frequent as their first."""
    sizes = list(_SIZES.values())
    cells = np.array(list(product(*map(range, sizes))))
    shares = 1 / (cells + 1).prod(axis=1)
    shares /= shares.sum()
    logs = np.tile(rng.normal(0, 0.25, _ARM_COUNT), (len(cells), 1))
    for values, size in zip(cells.T, sizes, strict=True):
        logs += rng.normal(0, effects.base, (size, 1))[values]
        logs += rng.normal(0, effects.single, (size, _ARM_COUNT))[values]
    pair = rng.normal(size=(*sizes[:2], _ARM_COUNT))
    for axis in (0, 1):
        pair -= pair.mean(axis=axis, keepdims=True)
    rates = np.exp(logs + effects.pair / pair.std() * pair[cells[:, 0], cells[:, 1]])
    rates *= _MEAN_RATE / (shares @ rates).mean()
    contexts = [dict(zip(_SIZES, map(str, cell), strict=True)) for cell in cells]
    return Population(contexts, shares, np.minimum(rates, 1))
