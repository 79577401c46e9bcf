"""How often the 95% intervals hold the truth: python -m benchmarks.replay.coverage [LOGS] [SEED]"""

import sys
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from benchmarks.replay.worlds import ARMS, WORLDS, Sample, World
from manyarms.arrays import Floats
from manyarms.models.stats.counterfactual import reward_powers
from manyarms.models.stats.earnings import baseline_moments, earnings_by_weights
from manyarms.models.strategies.auto import Auto
from manyarms.simulation.replay.estimates import Estimator
from manyarms.simulation.replay.learning import replay

Claim = tuple[str, tuple[float, float] | None, float]
"""What it is about, the interval if there is one, and the truth."""


def of_fixed_policies(sample: Sample) -> Iterator[Claim]:
    estimator, truths = Estimator(sample.log), sample.means.mean(axis=0)
    logged = (sample.means * sample.propensities).sum(axis=1).mean()
    even = estimator.even_split()
    yield "even split", even.interval, truths.mean()
    for finding, truth in zip(estimator.fixed_arms().values(), truths, strict=True):
        yield "one arm", finding.interval, truth
        yield "its gain", finding.gain_interval, truth - logged


def of_learner(sample: Sample) -> Iterator[Claim]:
    """The truth is the mean reward under the probabilities that it had for each row."""
    worth = np.empty(len(sample.log))

    def watch(rows: slice, probabilities: Floats) -> None:
        worth[rows] = (probabilities * sample.means[rows]).sum(axis=1)

    replayed = replay(Auto(), sample.log, 0, watch=watch)
    yield "auto", Estimator(sample.log).policy(replayed.chances).interval, worth.mean()


def of_earnings(sample: Sample) -> Iterator[Claim]:
    log, means = sample.log, sample.means
    moments = baseline_moments(log.arms.codes, sample.propensities, reward_powers(log.rewards))
    by_arm = np.array([moments[log.arms.codes == arm].sum(axis=0) for arm in range(len(ARMS))])
    found = earnings_by_weights(by_arm, np.ones(len(ARMS)))
    earned = (means * sample.propensities).sum()
    even, control = found.over_even_split, found.over_control
    yield "over even", even and even.interval, earned - means.mean(axis=1).sum()
    yield "over control", control and control.interval, earned - means[:, 0].sum()


def coverage(
    world: World, size: int, logs: int, seed: int, learners: int
) -> dict[str, tuple[float, float, int]]:
    """For each kind of claim: the share that held, the share that were made, and their number."""
    held = defaultdict(list)
    for index in range(logs):
        sample = world.sample(size, np.random.default_rng([seed, index]))
        claims = [*of_fixed_policies(sample), *(of_learner(sample) if index < learners else ())]
        for name, interval, truth in (*claims, *of_earnings(sample)):
            held[name].append(interval and interval[0] - 1e-9 <= truth <= interval[1] + 1e-9)
    made = {name: [each for each in all_ if each is not None] for name, all_ in held.items()}
    return {
        name: (sum(some) / max(len(some), 1), len(some) / len(held[name]), len(some))
        for name, some in made.items()
    }


def main(logs: int = 200, seed: int = 1) -> None:
    for name, world in WORLDS.items():
        cells = (
            f"{kind} {share:.1%} of {count} ({1 - made:.0%} cannot tell)"
            for kind, (share, made, count) in coverage(world, 20_000, logs, seed, logs // 2).items()
        )
        print(f"{name}: {'; '.join(cells)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
