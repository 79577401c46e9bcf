"""Intervals: for a lift, the ratios that the sequential test cannot rule out; and for one mean."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from manyarms.arrays import Flags, Floats
from manyarms.models.stats.moments import means
from manyarms.models.stats.sequential import CONFIDENCE, exceeds

# A ratio is searched for as an angle, which has a finite range. The first grid holds a ratio of 1,
# so that an interval agrees with the test for a difference.
_GRID = np.arange(32)[:, None, None]
_REFINEMENTS = 5
"""Gives the angle to π/32⁵, or about 10⁻⁷. With fewer, an upgrade would shift the intervals."""

_QUANTILE = (1 + CONFIDENCE) / 2


@dataclass(frozen=True, slots=True)
class Lift:
    estimate: float | None = None
    interval: tuple[float, float | None] | None = None


def lifts_of(
    sides: Floats,
    values: Floats,
    alpha: float,
    binary: bool,
    floor: float = -math.inf,
    wins: Flags | bool = False,
) -> list[Lift]:
    """The arrays end in (2, pairs): the arms and then their bases. Each is tested both ways."""
    # A stored win keeps the interval on its side of 0, even if the evidence has since faded.
    floors = np.where(wins, 1, 0 if binary else -np.inf)
    least = np.maximum(_least_ratios(sides, values, alpha, binary), floors)
    rows = np.concatenate([values * means(sides), least]).T.tolist()
    return [_lift(floor, *row) for row in rows]


def _lift(floor: float, worth: float, base: float, least: float, least_inverse: float) -> Lift:
    if base < 0 or base == worth == 0:
        return Lift()
    estimate = worth / base - 1 if base else None
    if least == -math.inf:
        return Lift(estimate)
    upper = 1 / least_inverse - 1 if least_inverse > 0 else None
    return Lift(estimate, (max(least - 1, floor), upper))


def _least_ratios(sides: Floats, values: Floats, alpha: float, binary: bool) -> Floats:
    """For each side the greatest x for which it is shown to be over x times the other, or −∞."""
    angles, step = np.full(values.shape, -math.pi / 2), math.pi
    for _ in range(_REFINEMENTS):
        step /= len(_GRID)
        trials = angles + step * _GRID
        a, b = values * np.cos(trials), values[::-1] * np.sin(trials)
        shown = exceeds(sides, sides[:, :, ::-1], a, b, alpha, binary)
        angles += step * (_GRID * shown).max(axis=0)
    return np.where(angles > -math.pi / 2, np.tan(angles), -np.inf)


def mean_interval(
    plays: float, total: float, squares: float, *, binary: bool
) -> tuple[float, float] | None:
    """For one look: Wilson's for a rate, otherwise Student's. None if the plays do not vary."""
    if plays < 0.5:
        return None
    mean = total / plays
    if binary:
        rate, prior = min(max(mean, 0.0), 1.0), float(ndtri(_QUANTILE)) ** 2 / plays
        centre = (rate + prior / 2) / (1 + prior)
        margin = math.sqrt(prior * rate * (1 - rate) + prior * prior / 4) / (1 + prior)
        return max(centre - margin, 0.0), min(centre + margin, 1.0)
    if plays < 1.5 or (spread := squares - total * mean) <= 0:
        return None
    margin = float(stdtrit(plays - 1, _QUANTILE)) * math.sqrt(spread / (plays - 1) / plays)
    return mean - margin, mean + margin
