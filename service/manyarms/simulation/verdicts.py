"""Which arms are trailing or beaten, in many runs at once."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import numpy as np

from manyarms.arrays import Flags, Floats
from manyarms.durations import DAY
from manyarms.models.stats.moments import pair_moments
from manyarms.models.stats.standings import Standings

# The service's default wait for a decision's reward. Where clicks come at once, nothing waits.
_WAIT_SECONDS = 7 * DAY
# To save time, the arms are compared again only once the plays have grown by this share.
_GROWTH_BETWEEN_LOOKS = 0.01


class Verdicts:
    """Runs the sequential test for `race`. An arm takes part once it has had some probability."""

    def __init__(self, runs: int, values: Floats, *, delayed: bool, binary: bool = True) -> None:
        self.beaten = self.trailing = np.zeros((runs, len(values)), np.bool_)
        self._values, self._delayed, self._binary = values, delayed, binary
        self._wins = np.zeros((runs, len(values), len(values)), np.bool_)
        self._moments, self._matured = np.zeros((2, 2, 4, *self._wins.shape))
        self._immature = defaultdict[float, Floats](partial(np.zeros, self._matured.shape))
        """The moments of decisions whose rewards may still come, by the time of the decisions."""
        self._plays = self._plays_at_look = 0.0

    def record(self, time: float, probabilities: Floats, sums: Floats, now: float) -> None:
        """`sums` is shaped (4, runs, arms so far)."""
        count = sums.shape[-1]
        moments = pair_moments(probabilities, sums)
        self._moments[..., :count, :count] += moments
        self._plays += float(sums[0].sum())
        if self._delayed and now - time < _WAIT_SECONDS:
            self._immature[time][..., :count, :count] += moments

    def look(self, now: float) -> tuple[Flags, Flags]:
        """The arms that are `beaten` and `trailing`."""
        if self._plays < self._plays_at_look * (1 + _GROWTH_BETWEEN_LOOKS):
            return self.beaten, self.trailing
        self._plays_at_look = self._plays
        for time in [time for time in self._immature if now - time >= _WAIT_SECONDS]:
            self._matured += self._immature.pop(time)
        matured = (lambda: self._matured) if self._delayed else None
        everyone = np.ones(len(self._values), np.bool_)
        found = Standings(
            self._moments, matured, self._wins, self._values, everyone, self._binary, self._maturing
        )
        self._wins, self.beaten, self.trailing = found.wins, found.beaten, found.trailing
        return self.beaten, self.trailing

    def _maturing(self) -> Iterator[Floats]:
        younger = (self._immature[time] for time in sorted(self._immature))
        return accumulate(younger, initial=self._matured)
