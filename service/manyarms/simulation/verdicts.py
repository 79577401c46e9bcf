"""Which arms are beaten, in many runs at once."""

import numpy as np

from manyarms.simulation.feedback import Feedback
from manyarms.stats import Contest
from manyarms.strategies.arrays import Floats


class Verdicts:
    """A contest for each run. Its clicks are held back while they are too few to bring a win.

    An arm that has yet to join has no chance, so it neither beats another nor is beaten.
    """

    def __init__(self, runs: int, values: Floats) -> None:
        shape = runs, len(values)
        self.beaten = np.zeros(shape, np.bool_)
        self._values = values
        self._everyone = np.ones(len(values), np.bool_)
        self._contests = [Contest(len(values), binary=True) for _ in range(runs)]
        self._headroom = np.zeros(shape)
        self._held = np.zeros(shape, np.intp)
        self._drawn_from = np.zeros(shape)

    def hear(self, feedback: Feedback) -> None:
        arm_count = feedback.probabilities.shape[1]
        drawn_from = np.zeros_like(self._drawn_from)
        drawn_from[:, :arm_count] = feedback.probabilities
        for run in np.flatnonzero((drawn_from != self._drawn_from).any(axis=1)).tolist():
            self._judge(run)
            self._drawn_from[run], self._headroom[run] = drawn_from[run], 0
        self._held[:, :arm_count] += feedback.earned[0].astype(np.intp)
        for run in np.flatnonzero((self._held > self._headroom).any(axis=1)).tolist():
            self._judge(run)

    def _judge(self, run: int) -> None:
        contest, arms = self._contests[run], np.arange(len(self._values)).repeat(self._held[run])
        vectors = self._drawn_from[run, None].repeat(len(arms), axis=0)
        contest.credit(arms, vectors, np.zeros(len(arms)), np.ones(len(arms)))
        contest.judge(self._everyone, self._values)
        self.beaten[run] = contest.beaten(self._everyone)
        self._held[run], self._headroom[run] = 0, contest.headroom(self._drawn_from[run])
