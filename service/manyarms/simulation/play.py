"""The simulation loop for visitors without context, which plays many runs at once."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from manyarms.arrays import Floats, highest
from manyarms.models.learning.learner import Learner
from manyarms.models.strategies.base import Strategy
from manyarms.models.strategies.delays import DELAY_BUCKETS, delay_bucket
from manyarms.simulation.outcome import Outcome
from manyarms.simulation.verdicts import Verdicts
from manyarms.simulation.workloads import Workload

# A choice, not a measurement: one click in twenty comes twelve times as late as the median.
_DELAY_SIGMA = 1.5
# A step's size as a share of the plays so far. Counts that are this stale barely move a strategy.
_STEP_SHARE = 0.005


def play(strategy: Strategy, workload: Workload, seed: np.random.SeedSequence) -> Outcome:
    """Plays runs that have the same number of arms, all at once."""
    return Outcome.of(workload.traffic, _Runs(strategy, workload, seed).play_batch)


class _Feedback(NamedTuple):
    """A change to the sums of decisions that were drawn at `time` from `probabilities`."""

    time: float
    probabilities: Floats
    sums: Floats
    """Plays, total, squares and successes, shaped (4, runs, arms so far)."""
    delay: float | None = None


class _Runs:
    """One learner that serves many runs at once.

    The runs share its estimate of delays, so a run with late rewards needs a learner of its own.
    """

    def __init__(self, strategy: Strategy, workload: Workload, seed: np.random.SeedSequence):
        (runs, arm_count), traffic = workload.rates.shape[:2], workload.traffic
        self._workload, self._traffic, self._rng = workload, traffic, np.random.default_rng(seed)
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
        self._due: defaultdict[int, list[_Feedback]] = defaultdict(list)
        """The rewards on their way, by the start of the batch in which they arrive."""

    def play_batch(self, start: int, end: int) -> tuple[Floats, Floats]:
        """A strategy that counts every play, such as `ucb1`, is served in small steps."""
        now, time = self._traffic.time_of(start), self._traffic.time_of((start + end) / 2)
        means = self._workload.means(start, end)
        step = 1 + int(_STEP_SHARE * start) if self._stepwise else end - start
        plays, probabilities = np.zeros(means.shape, np.intp), np.zeros(means.shape)
        for served in range(start, end, step):
            size, chances = min(step, end - served), self._probabilities(now, means.shape[1])
            sums = np.zeros((4, *means.shape))
            sums[0] = drawn = self._rng.multinomial(size, chances)
            self._learn(_Feedback(time, chances, sums), now := time)
            plays += drawn
            probabilities += size / (end - start) * chances
        sums = np.array([0 * means, *self._workload.earn(means, plays, self._rng)])
        self._send(_Feedback(time, probabilities, sums), start)
        for arrived in self._due.pop(start, []):
            self._learn(arrived, time)
        worth = means * self._values[: means.shape[1]]
        gaps = highest(worth) - worth
        return np.vecdot(plays, gaps), np.vecdot(probabilities, gaps == 0)

    def _probabilities(self, now: float, arm_count: int) -> Floats:
        """Among each run's first `arm_count` arms."""
        if self._shares.shape[1] != arm_count or not self._learner.current(now):
            beaten, trailing = self._verdicts.look(now) if self._verdicts else (None, None)
            is_open = np.arange(len(self._values)) < arm_count
            values = np.broadcast_to(self._values, self._arms.shape)
            allocation = self._learner.allocate(
                now, open=is_open, values=values, beaten=beaten, trailing=trailing
            )
            self._shares = allocation.policy.shares()[:, :arm_count]
        return self._shares

    def _send(self, rewards: _Feedback, start: int) -> None:
        traffic = self._traffic
        if not traffic.median_delay:
            self._due[start].append(rewards)
            return
        for run, arm in zip(*rewards.sums[1].nonzero(), strict=True):
            click, count = np.zeros(rewards.sums.shape), int(rewards.sums[1, run, arm])
            click[1:, run, arm] = 1
            for delay in traffic.median_delay * self._rng.lognormal(0, _DELAY_SIGMA, count):
                later = traffic.batch * int(delay / traffic.time_of(traffic.batch) + 0.5)
                self._due[start + later].append(rewards._replace(sums=click, delay=delay))

    def _learn(self, feedback: _Feedback, now: float) -> None:
        time, probabilities, sums, delay = feedback
        arms = self._arms[:, : sums.shape[-1]].ravel()
        self._learner.record(np.full(len(arms), time), arms, sums.reshape(4, -1).T, now=now)
        if delay is not None:
            self._learner.record_delays(np.arange(DELAY_BUCKETS) == delay_bucket(delay))
        if self._verdicts:
            self._verdicts.record(time, probabilities, sums, now)
