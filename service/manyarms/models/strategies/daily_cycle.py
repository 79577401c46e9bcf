"""The hour of the day: a play's chance of success is its arm's rate times its hour's factor."""

from collections.abc import Callable

import numpy as np

from manyarms.arrays import Flags, Floats, Indices, across, add_columns, rearranged
from manyarms.durations import DAY, HOUR
from manyarms.models.strategies.periods import groups

_FIRST_GUESS = 0.04
"""The factors' variance before any data. It is a judgement that hours differ by about a fifth."""
_MAX_SWEEPS, _SETTLED = 20, 0.003
"""To bound its cost, the fit stops after so many sweeps, or once no factor moves by this much."""


class DailyCycle:
    def __init__(self, runs: int, size: int) -> None:
        self._runs, self._size = runs, size
        self._tables: dict[float, Floats] = {}
        """By hour of the day: its four sums on the latest day, and plays and successes on all."""
        self._starts: dict[float, float] = {}
        """When each hour began on its latest day."""

    def add(self, times: Floats, arms: Indices, sums: Floats, settled: Flags, now: float) -> None:
        tables, starts, on_all_days = self._tables, self._starts, sums[::3] * ~settled
        for start, rows in groups(times // HOUR * HOUR):
            if (hour := start % DAY) not in tables:
                tables[hour], starts[hour] = np.zeros((6, self._size)), start
            # An hour that began after now was dated by a wrong clock.
            if not start <= starts[hour] <= now:
                tables[hour][:4], starts[hour] = 0, start
            if start == starts[hour]:
                add_columns(tables[hour][:4], arms[rows], sums[:, rows])
            add_columns(tables[hour][4:], arms[rows], on_all_days[:, rows])

    def rearrange(self, columns: Indices) -> None:
        self._size = len(columns)
        self._tables = {hour: rearranged(table, columns) for hour, table in self._tables.items()}

    def at(self, now: float, pending: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """What the factors add to each arm's plays, and the last 24 hours' sums with their part.

        `pending` gives the share of rewards that is still to come at some ages.
        """
        tables = np.array([*self._tables.values()])
        ages = now - np.array([*self._starts.values()])
        is_recent = (ages >= 0) & (ages < DAY)
        recent = np.tensordot(is_recent, tables, 1)[:4]
        by_run = tables.reshape(len(tables), 6, self._runs, -1).transpose(1, 2, 0, 3)
        lately, plays, successes = by_run[0] * is_recent[:, None], by_run[4], by_run[5]
        # Leave out pending plays, or recent hours would look poor only because rewards are late.
        waiting = lately * pending(np.maximum(ages - HOUR / 2, ages / 2))[:, None]
        ripe = np.maximum(plays - waiting, 0)
        extra = hourly_factors(ripe, successes) - 1
        recent[0] += np.vecmat(extra, lately - waiting).ravel()
        return np.vecmat(extra, ripe).ravel(), recent


def hourly_factors(plays: Floats, successes: Floats) -> Floats:
    """From tables shaped (runs, hours, arms). The factors are 1 for the mean play.

    Iterative proportional fitting, with the factors shrunk to 1 by a Gamma prior whose variance
    is estimated too (empirical Bayes). So where there is no cycle they fade away.
    """
    # A play that has succeeded is not pending. With successes but no plays, the fit diverges.
    plays, successes = np.maximum(plays, successes), np.maximum(successes, 0)
    by_hour, by_arm = successes.sum(axis=2), successes.sum(axis=1)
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
