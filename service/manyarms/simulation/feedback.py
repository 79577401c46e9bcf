"""Rewards on their way back to the strategy."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from manyarms.simulation.workloads import Traffic
from manyarms.strategies.arrays import Floats

_DELAY_SIGMA = 1.5


class Feedback(NamedTuple):
    """Rewards for decisions that were drawn at `time` from `probabilities`."""

    time: float
    probabilities: Floats
    earned: Floats
    """Total, squares and successes, shaped (3, runs, arms)."""
    delay: float | None = None


class LateClicks:
    """Holds each click back for a random time."""

    def __init__(self, traffic: Traffic, rng: np.random.Generator) -> None:
        self._median = traffic.median_delay
        self._batch_seconds = traffic.time_of(traffic.batch)
        self._rng = rng
        self._due: defaultdict[int, list[Feedback]] = defaultdict(list)

    def exchange(self, batch: int, feedback: Feedback) -> list[Feedback]:
        """Takes a batch's clicks, and returns those that arrive before the next batch."""
        for click in _single_clicks(feedback.earned):
            delay = self._median * self._rng.lognormal(sigma=_DELAY_SIGMA)
            arrival = batch + int(delay / self._batch_seconds + 0.5)
            self._due[arrival].append(feedback._replace(earned=click, delay=delay))
        return self._due.pop(batch, [])


def _single_clicks(earned: Floats) -> Iterator[Floats]:
    for run, arm in zip(*earned[0].nonzero(), strict=True):
        click = np.zeros(earned.shape)
        click[:, run, arm] = 1
        yield from [click] * int(earned[0, run, arm])
