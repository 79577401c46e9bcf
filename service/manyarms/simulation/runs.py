"""Drives the server's learner for many runs at once."""

import math

import numpy as np

from manyarms.learning import Learner
from manyarms.simulation.feedback import Feedback
from manyarms.simulation.verdicts import Verdicts
from manyarms.simulation.workloads import Workload
from manyarms.strategies import DELAY_BUCKETS, Strategy, delay_bucket
from manyarms.strategies.arrays import Floats, Indices

_NEGLIGIBLE = 0.005


class Runs:
    """They would share the estimate of delays, so a run with late rewards must be alone."""

    def __init__(self, strategy: Strategy, workload: Workload) -> None:
        runs, arm_count = len(workload.runs), len(workload.runs[0].second_half)
        traffic = workload.traffic
        end = traffic.time_of(traffic.visitors)
        self._learner = Learner(
            strategy,
            arm_count=arm_count,
            runs=runs,
            binary=workload.rewards.binary,
            window_seconds=end,
            ends_at=end if traffic.end_known else None,
            # As on a busy server, an allocation lasts until the data have grown.
            max_lag=0 if strategy.half_life else math.inf,
        )
        self._arms = np.arange(runs * arm_count).reshape(runs, arm_count)
        self._values = np.ones(arm_count) if workload.values is None else workload.values
        self._verdicts = None
        if strategy.needs_verdict:
            self._verdicts = Verdicts(runs, self._values, delayed=bool(traffic.median_delay))
        self._stepwise = strategy.exact and workload.rewards.missing_is_zero
        self._shares = np.zeros((runs, 0))
        self._played = 0

    def serve(
        self, visitors: int, start: float, time: float, arm_count: int, rng: np.random.Generator
    ) -> tuple[Indices, Floats]:
        """Draws among each run's first `arm_count` arms, as things stand at `start`.

        Returns the plays, which are recorded at `time`, and the mean of their probabilities.
        An exact strategy sees each play before the next, unless it is a negligible share of all.
        """
        step = 1 + int(_NEGLIGIBLE * self._played) if self._stepwise else visitors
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

    def learn(self, feedback: Feedback, now: float) -> None:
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
            self._shares = allocation.shares()[:, :arm_count]
        return self._shares

    def _record(
        self,
        time: float,
        probabilities: Floats,
        which: slice,
        changes: Floats | Indices,
        now: float,
    ) -> None:
        arms = self._arms[:, : changes.shape[-1]].ravel()
        sums = np.zeros((4, len(arms)))
        sums[which] = changes.reshape(len(changes), -1)
        self._learner.record(np.full(len(arms), time), arms, sums.T, now=now)
        if self._verdicts:
            self._verdicts.record(time, probabilities, sums.reshape(4, *probabilities.shape), now)
