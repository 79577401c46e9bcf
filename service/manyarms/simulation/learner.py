"""Stands where the server's engine does, for many runs at once."""

import numpy as np

from manyarms.simulation.feedback import Feedback
from manyarms.simulation.verdicts import Verdicts
from manyarms.simulation.workloads import Workload
from manyarms.strategies import DELAY_BUCKETS, DecayedCounts, Strategy, Summary, delay_bucket
from manyarms.strategies.arrays import Floats, Indices

_LAG = 0.005
"""As in the server, costly probabilities last until the plays have grown by this share."""


class Learner:
    """One `DecayedCounts` holds the arms of all runs. They would share its delay estimate,
    so a run with late rewards needs a learner to itself."""

    def __init__(self, strategy: Strategy, workload: Workload) -> None:
        runs, arm_count = len(workload.runs), len(workload.runs[0].second_half)
        traffic, binary = workload.traffic, workload.rewards.binary
        end = traffic.time_of(traffic.visitors)
        self._strategy, self._binary = strategy, binary
        self._values = np.ones(arm_count) if workload.values is None else workload.values
        self._ends_at = end if traffic.end_known else None
        self._cells = np.arange(runs * arm_count).reshape(runs, arm_count)
        self._counts = DecayedCounts(strategy, self._cells.size, window_seconds=end)
        self._verdicts = Verdicts(runs, self._values) if strategy.needs_verdict else None
        self._lag = 0 if strategy.exact or strategy.half_life else _LAG
        self._stepwise = strategy.exact and workload.rewards.missing_is_zero
        self._latest = np.zeros((runs, 0))
        self._played, self._stale_at = 0, 0.0

    def serve(
        self, visitors: int, start: float, time: float, arm_count: int, rng: np.random.Generator
    ) -> tuple[Indices, Floats]:
        """Draws among each run's first `arm_count` arms, as things stand at `start`.

        Returns the plays, which are booked at `time`, and the mean of their probabilities.
        As in the server, an exact strategy sees each play before the next, unless it is negligible.
        """
        step = 1 + int(_LAG * self._played) if self._stepwise else visitors
        sizes = [min(step, visitors - served) for served in range(0, visitors, step)]
        plays, chances = [], []
        for size in sizes:
            chances.append(self._probabilities(start, arm_count))
            plays.append(rng.multinomial(size, chances[-1]))
            self._played += size
            self._record(time, slice(0, 1), plays[-1][None].astype(np.float64))
        if len(sizes) == 1:
            return plays[0], chances[0]
        return np.sum(plays, axis=0), np.average(chances, axis=0, weights=sizes)

    def _probabilities(self, now: float, arm_count: int) -> Floats:
        if self._played >= self._stale_at or self._latest.shape[1] != arm_count:
            self._latest = self._compute(now, arm_count)
            self._stale_at = self._played * (1 + self._lag)
        return self._latest

    def learn(self, feedback: Feedback) -> None:
        self._record(feedback.time, slice(1, 4), feedback.earned)
        if feedback.delay is not None:
            self._counts.record_delays(np.arange(DELAY_BUCKETS) == delay_bucket(feedback.delay))
        if self._verdicts:
            self._verdicts.hear(feedback)

    def _compute(self, now: float, arm_count: int) -> Floats:
        sums = self._counts.at(now).reshape(4, *self._cells.shape)[..., :arm_count]
        remaining = self._counts.remaining_share(now, self._ends_at)
        summary = Summary.of(sums, binary=self._binary, remaining=remaining)
        summary.value = summary.value * self._values[:arm_count]
        if self._verdicts:
            summary.beaten = self._verdicts.beaten[:, :arm_count]
        return self._strategy.probabilities(summary)

    def _record(self, time: float, columns: slice, changes: Floats) -> None:
        cells = self._cells[:, : changes.shape[-1]].ravel()
        sums = np.zeros((len(cells), 4))
        sums[:, columns] = changes.reshape(len(changes), -1).T
        self._counts.record(time, cells, sums, now=time)
