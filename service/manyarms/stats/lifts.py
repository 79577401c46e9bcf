"""Lifts, with intervals that hold the ratios which the sequential test cannot rule out."""

import math
from dataclasses import dataclass

import numpy as np

from manyarms.stats.arrays import Floats, Integers
from manyarms.stats.moments import means
from manyarms.stats.sequential import error_rate, exceeds
from manyarms.stats.standings import Standings

# A ratio is searched for as an angle, which has a finite range. The first grid holds a ratio of 1,
# so that an interval agrees with the test for a difference.
_GRID = np.arange(32)[:, None]
_REFINEMENTS = 5


@dataclass(frozen=True, slots=True)
class Lift:
    estimate: float | None = None
    interval: tuple[float, float | None] | None = None


def lifts_between(standings: Standings, arms: Integers, bases: Integers) -> list[Lift]:
    """The lift of each of `arms` over the one of `bases` beside it."""
    moments, values = standings.moments, standings.values
    pairs = np.concatenate([arms, bases]), np.concatenate([bases, arms])
    least, least_inverse = _least_ratios(standings, *pairs).reshape(2, -1)
    # What one look has ruled out stays so.
    least = np.where(standings.wins[arms, bases], np.maximum(least, 1), least)
    least_inverse = np.where(
        standings.wins[bases, arms], np.maximum(least_inverse, 1), least_inverse
    )
    if standings.binary:
        least = np.maximum(least, 0)
    worth = values[:, None] * means(moments)
    columns = worth[arms, bases], worth[bases, arms], least, least_inverse
    return [
        _lift(*each) if met else Lift()
        for met, each in zip(standings.met[arms, bases], np.array(columns).T.tolist(), strict=True)
    ]


def _lift(worth: float, base: float, least: float, least_inverse: float) -> Lift:
    if base < 0 or base == worth == 0:
        return Lift()
    estimate = worth / base - 1 if base else None
    if least == -math.inf:
        return Lift(estimate)
    return Lift(estimate, (least - 1, 1 / least_inverse - 1 if least_inverse > 0 else None))


def _least_ratios(standings: Standings, arms: Integers, bases: Integers) -> Floats:
    """For each pair the greatest x for which arm > x·base is shown, or −∞."""
    first, second = standings.moments[..., arms, bases], standings.moments[..., bases, arms]
    own, rival = standings.values[arms], standings.values[bases]
    alpha = error_rate(len(standings.values))
    angles, step = np.full(len(arms), -math.pi / 2), math.pi
    for _ in range(_REFINEMENTS):
        step /= len(_GRID)
        trials = angles + step * _GRID
        a, b = own * np.cos(trials), rival * np.sin(trials)
        angles += step * (_GRID * exceeds(first, second, a, b, alpha, standings.binary)).max(axis=0)
    return np.where(angles > -math.pi / 2, np.tan(angles), -np.inf)
