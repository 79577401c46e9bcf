"""Which arms are trailing or beaten, in many runs at once."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from manyarms.stats import Standings, pair_moments
from manyarms.strategies.arrays import Floats

_WAIT_SECONDS = 7 * 86_400
"""The service's default. Where clicks come at once, the wait is 0."""
_GROWTH_BETWEEN_LOOKS = 0.01


class Verdicts:
    """An arm that has yet to join has no chance, so it neither beats another nor is beaten."""

    def __init__(self, runs: int, values: Floats, *, delayed: bool, binary: bool = True) -> None:
        self.beaten = self.trailing = np.zeros((runs, len(values)), np.bool_)
        self._values, self._delayed, self._binary = values, delayed, binary
        self._wins = np.zeros((runs, len(values), len(values)), np.bool_)
        self._moments, self._matured = np.zeros((2, 2, 4, *self._wins.shape))
        self._immature: defaultdict[float, Floats] = defaultdict(
            lambda: np.zeros_like(self._matured)
        )
        """By the time of their decisions."""
        self._plays = self._plays_at_look = 0.0

    def record(self, time: float, probabilities: Floats, sums: Floats, now: float) -> None:
        """`sums` is shaped (4, runs, arms so far)."""
        count = sums.shape[-1]
        moments = pair_moments(probabilities, sums)
        self._moments[..., :count, :count] += moments
        self._plays += float(sums[0].sum())
        if self._delayed and now - time < _WAIT_SECONDS:
            self._immature[time][..., :count, :count] += moments

    def look(self, now: float) -> None:
        if self._plays < self._plays_at_look * (1 + _GROWTH_BETWEEN_LOOKS):
            return
        self._plays_at_look = self._plays
        for time in [each for each in self._immature if now - each >= _WAIT_SECONDS]:
            self._matured += self._immature.pop(time)
        matured = (lambda: self._matured) if self._delayed else None
        everyone = np.ones(len(self._values), np.bool_)
        standings = Standings(
            self._moments, matured, self._wins, self._values, everyone, self._binary, self._maturing
        )
        self._wins, self.beaten, self.trailing = (
            standings.wins,
            standings.beaten,
            standings.trailing,
        )

    def _maturing(self) -> Iterator[Floats]:
        younger = (self._immature[time] for time in sorted(self._immature))
        return accumulate(younger, initial=self._matured)
