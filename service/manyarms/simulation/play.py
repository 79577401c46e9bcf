"""The simulation loop for visitors without context, which plays many runs at once."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from manyarms.arrays import Floats, Indices, highest
from manyarms.models.learning.learner import Learner
from manyarms.models.strategies.base import Strategy
from manyarms.models.strategies.delays import DELAY_BUCKETS, delay_bucket
from manyarms.simulation.outcome import Outcome
from manyarms.simulation.verdicts import Verdicts
from manyarms.simulation.workloads import Traffic, Workload

# A choice, not a measurement: one click in twenty comes twelve times as late as the median.
_DELAY_SIGMA = 1.5
# A step's size as a share of the plays so far. Counts that are this stale barely move a strategy.
_STEP_SHARE = 0.005


def play(strategy: Strategy, workload: Workload, seed: np.random.SeedSequence) -> Outcome:
    """Plays runs that have the same number of arms, all at once."""
    rng, traffic = np.random.default_rng(seed), workload.traffic
    runs = _Runs(strategy, workload)
    due: defaultdict[int, list[_Feedback]] = defaultdict(list)
    regret, checkpoints = np.zeros(len(workload.runs)), []

    for batch, (start, end, is_checkpoint) in enumerate(traffic.batches()):
        now, time = traffic.time_of(start), traffic.time_of((start + end) / 2)
        means = workload.means(start, end)
        plays, probabilities = runs.serve(end - start, now, time, means.shape[1], rng)
        feedback = _Feedback(time, probabilities, workload.earn(means, plays, rng))
        for batches_later, part in _delayed(feedback, traffic, rng):
            due[batch + batches_later].append(part)
        for arrived in due.pop(batch, []):
            runs.learn(arrived, time)

        worth = means if workload.values is None else means * workload.values
        gaps = highest(worth) - worth
        regret = regret + (plays * gaps).sum(axis=1)
        if is_checkpoint:
            checkpoints.append((end, regret, (probabilities * (gaps == 0)).sum(axis=1)))

    return Outcome.at(checkpoints)


class _Feedback(NamedTuple):
    """Rewards for decisions that were drawn at `time` from `probabilities`."""

    time: float
    probabilities: Floats
    earned: Floats
    """Total, squares and successes, shaped (3, runs, arms)."""
    delay: float | None = None


def _delayed(
    feedback: _Feedback, traffic: Traffic, rng: np.random.Generator
) -> Iterator[tuple[int, _Feedback]]:
    """The rewards, in parts, with the number of batches that each takes to arrive."""
    if not traffic.median_delay:
        yield 0, feedback
        return
    for run, arm in zip(*feedback.earned[0].nonzero(), strict=True):
        click = np.zeros(feedback.earned.shape)
        click[:, run, arm] = 1
        count = int(feedback.earned[0, run, arm])
        for delay in traffic.median_delay * rng.lognormal(sigma=_DELAY_SIGMA, size=count):
            batches = int(delay / traffic.time_of(traffic.batch) + 0.5)
            yield batches, feedback._replace(earned=click, delay=delay)


class _Runs:
    """One learner that serves many runs at once.

    The runs share its estimate of delays, so a run with late rewards needs a learner of its own.
    """

    def __init__(self, strategy: Strategy, workload: Workload) -> None:
        (runs, arm_count), traffic = workload.rates.shape[:2], workload.traffic
        self._learner = Learner(
            strategy,
            arm_count=arm_count,
            runs=runs,
            binary=workload.binary,
            window_seconds=traffic.time_of(traffic.visitors),
            ends_at=traffic.ends_at,
            # As on a busy server, an allocation lasts until the data have grown.
            max_lag=0 if strategy.half_life else math.inf,
        )
        self._arms = np.arange(runs * arm_count).reshape(runs, arm_count)
        self._values = np.ones(arm_count) if workload.values is None else workload.values
        self._verdicts = None
        if strategy.needs_verdict:
            self._verdicts = Verdicts(runs, self._values, delayed=bool(traffic.median_delay))
        self._stepwise = strategy.exact and workload.missing_is_zero
        self._shares = np.zeros((runs, 0))
        self._played = 0

    def serve(
        self, visitors: int, start: float, time: float, arm_count: int, rng: np.random.Generator
    ) -> tuple[Indices, Floats]:
        """Draws among each run's first `arm_count` arms, as things stand at `start`.

        Returns the plays, which are recorded at `time`, and the mean of their probabilities.
        A strategy that counts every play, such as `ucb1`, is served in small steps.
        """
        step = 1 + int(_STEP_SHARE * self._played) if self._stepwise else visitors
        sizes = [min(step, visitors - served) for served in range(0, visitors, step)]
        plays, chances, now = [], [], start
        for size in sizes:
            chances.append(self._probabilities(now, arm_count))
            plays.append(rng.multinomial(size, chances[-1]))
            self._played += size
            self._record(time, chances[-1], slice(0, 1), plays[-1][None], now := time)
        if len(sizes) == 1:
            return plays[0], chances[0]
        return np.sum(plays, axis=0), np.average(chances, axis=0, weights=sizes)

    def learn(self, feedback: _Feedback, now: float) -> None:
        self._record(feedback.time, feedback.probabilities, slice(1, 4), feedback.earned, now)
        if feedback.delay is not None:
            self._learner.record_delays(np.arange(DELAY_BUCKETS) == delay_bucket(feedback.delay))

    def _probabilities(self, now: float, arm_count: int) -> Floats:
        if self._shares.shape[1] != arm_count or not self._learner.current(now):
            if self._verdicts:
                self._verdicts.look(now)
            allocation = self._learner.allocate(
                now,
                open=np.arange(len(self._values)) < arm_count,
                values=np.broadcast_to(self._values, self._arms.shape),
                beaten=self._verdicts.beaten if self._verdicts else None,
                trailing=self._verdicts.trailing if self._verdicts else None,
            )
            self._shares = allocation.policy.shares()[:, :arm_count]
        return self._shares

    def _record(
        self,
        time: float,
        probabilities: Floats,
        fields: slice,
        changes: Floats | Indices,
        now: float,
    ) -> None:
        """`fields` picks which of plays, total, squares and successes the `changes` are."""
        arms = self._arms[:, : changes.shape[-1]].ravel()
        sums = np.zeros((4, len(arms)))
        sums[fields] = changes.reshape(len(changes), -1)
        self._learner.record(np.full(len(arms), time), arms, sums.T, now=now)
        if self._verdicts:
            self._verdicts.record(time, probabilities, sums.reshape(4, *probabilities.shape), now)
