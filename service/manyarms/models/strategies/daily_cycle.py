"""The hour of the day: a play's chance of success is its arm's rate times its hour's factor."""

import numpy as np

from manyarms.arrays import Floats, Indices, across, regrouped, widened
from manyarms.durations import HOUR
from manyarms.models.strategies.periods import groups

HOURS = 24

_FIRST_GUESS = 0.04
"""The factors' variance before any data. It is a judgement that hours differ by about a fifth."""
_MAX_SWEEPS, _SETTLED = 20, 0.003
"""To bound its cost, the fit stops after so many sweeps, or once no factor moves by this much."""


def hour_of_day(time: float) -> int:
    return int(time // HOUR % HOURS)


class DailyCycle:
    """Plays and successes by hour of the day, shaped (runs, hours, ...), for the hours seen."""

    def __init__(self, runs: int, arm_count: int) -> None:
        self.places: dict[int, int] = {}
        """Where each hour of the day is along the axis of hours."""
        self.plays = np.zeros((runs, 0, arm_count))
        self._by_hour = np.zeros((runs, 0))
        self._by_arm = np.zeros(runs * arm_count)

    def add(self, times: Floats, arms: Indices, plays: Floats, successes: Floats) -> None:
        runs, _, arm_count = self.plays.shape
        np.add.at(self._by_arm, arms, successes)
        for hour, rows in groups(times // HOUR % HOURS):
            place = self.places.setdefault(int(hour), len(self.places))
            if place == self.plays.shape[1]:
                self.plays = np.concatenate([self.plays, np.zeros((runs, 1, arm_count))], axis=1)
                self._by_hour = widened(self._by_hour, place + 1)
            added = np.bincount(arms[rows], plays[rows], runs * arm_count)
            self.plays[:, place] += added.reshape(runs, arm_count)
            self._by_hour[:, place] += np.bincount(arms[rows] // arm_count, successes[rows], runs)

    def regroup(self, columns: Indices, size: int) -> None:
        self.plays = regrouped(self.plays, columns, size)
        self._by_arm = regrouped(self._by_arm, columns, size)

    def factors(self, plays: Floats) -> Floats:
        """Shaped (runs, hours), and 1 for the mean play. `plays` leaves out those still pending.

        Iterative proportional fitting, with the factors shrunk to 1 by a Gamma prior whose variance
        is estimated too (empirical Bayes). So where there is no cycle they fade away.
        """
        by_hour = np.maximum(self._by_hour, 0)
        by_arm = np.maximum(self._by_arm, 0).reshape(len(plays), -1)
        # A play that has succeeded is not pending. With successes but no plays, the fit diverges.
        lacking = np.maximum(by_hour - plays.sum(axis=2), 0)
        plays = plays + self.plays * (lacking / np.maximum(self.plays.sum(axis=2), 1))[..., None]
        factors, variance = np.ones(by_hour.shape), np.full((len(plays), 1), _FIRST_GUESS)
        for _ in range(_MAX_SWEEPS):
            rates = by_arm / (np.vecmat(factors, plays) + 1e-9)
            expected = np.matvec(plays, rates)
            precision = expected + 1 / variance
            earlier, factors = factors, 1 + (by_hour - expected) / precision
            known = across(expected / precision)
            variance = (_FIRST_GUESS + across((factors - 1) ** 2)) / (1 + known)
            if np.abs(factors - earlier).max() < _SETTLED:
                break
        traffic = plays.sum(axis=2) + 1e-9
        centred: Floats = factors * (across(traffic) / across(traffic * factors))
        return centred
