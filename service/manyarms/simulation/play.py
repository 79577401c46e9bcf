"""The simulation loop."""

import math

import numpy as np

from manyarms.simulation.feedback import Feedback, LateClicks
from manyarms.simulation.outcome import Outcome
from manyarms.simulation.runs import Runs
from manyarms.simulation.workloads import DAY, Workload
from manyarms.strategies import Strategy
from manyarms.strategies.arrays import highest


def play(strategy: Strategy, workload: Workload, seed: np.random.SeedSequence) -> Outcome:
    """Plays runs that have the same number of arms, all at once."""
    rng, traffic, rewards = np.random.default_rng(seed), workload.traffic, workload.rewards
    halves = [np.array(half) for half in zip(*workload.runs, strict=True)]
    runs = Runs(strategy, workload)
    late = LateClicks(traffic, rng) if traffic.median_delay else None
    values = 1.0 if workload.values is None else workload.values
    regret, checkpoints = np.zeros(len(workload.runs)), []

    for batch, (start, end, is_checkpoint) in enumerate(traffic.batches()):
        time = traffic.time_of((start + end) / 2)
        swing = 1 + traffic.daily_swing * math.sin(2 * math.pi * time / DAY)
        arms = halves[2 * start >= traffic.visitors] * swing

        now, arm_count = traffic.time_of(start), arms.shape[1]
        plays, probabilities = runs.serve(end - start, now, time, arm_count, rng)
        feedback = Feedback(time, probabilities, rewards.earn(arms, plays, rng))
        for arrived in late.exchange(batch, feedback) if late else [feedback]:
            runs.learn(arrived, time)

        means = rewards.means(arms) * values
        gaps = highest(means) - means
        regret = regret + (plays * gaps).sum(axis=1)
        if is_checkpoint:
            checkpoints.append((end, regret, (probabilities * (gaps == 0)).sum(axis=1)))

    return Outcome.at(checkpoints)
