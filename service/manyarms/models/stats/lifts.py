"""Intervals: for a lift, the ratios that the sequential test cannot rule out; and for one mean."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from manyarms.arrays import Flags, Floats, Integers
from manyarms.models.stats.moments import NEGLIGIBLE, means, ratios_as_means, without_residue
from manyarms.models.stats.sequential import CONFIDENCE, exceeds
from manyarms.models.stats.standings import Standings

# A ratio is searched for as an angle, which has a finite range. The first grid holds a ratio of 1,
# so that an interval agrees with the test for a difference.
_GRID = np.arange(32)[:, None]
_REFINEMENTS = 5
"""Gives the angle to π/32⁵, which is about 10⁻⁷."""

_QUANTILE = (1 + CONFIDENCE) / 2


@dataclass(frozen=True, slots=True)
class Lift:
    estimate: float | None = None
    interval: tuple[float, float | None] | None = None

    def at_least(self, floor: float) -> "Lift":
        return Lift(
            self.estimate, self.interval and (max(self.interval[0], floor), self.interval[1])
        )


def lifts_between(standings: Standings, arms: Integers, bases: Integers) -> list[Lift]:
    """The lift of each of `arms` over the one of `bases` beside it."""
    moments, values = standings.moments, standings.values
    # A stored win keeps the interval on its side of 0, even if the evidence has since faded.
    higher = standings.wins.T if standings.lower_is_better else standings.wins
    wins = np.concatenate([higher[arms, bases], higher[bases, arms]])
    sides = [moments[..., arms, bases], moments[..., bases, arms]]
    lifts = _lifts(sides, [values[arms], values[bases]], standings.alpha, standings.binary, wins)
    met = standings.met[arms, bases]
    return [lift if has_met else Lift() for lift, has_met in zip(lifts, met, strict=True)]


def lifts_over_control(
    own: Floats, controls: Floats, values: Floats, alpha: float, binary: bool, ratio: bool = False
) -> dict[tuple[int, int], Lift]:
    """By group and arm, where the two have met. The moments are shaped (2, 4, groups, arms)."""
    if ratio:
        own, controls = ratios_as_means(own, controls), ratios_as_means(controls, own)
    groups, arms = (np.minimum(own[0, 0], controls[0, 0]) > NEGLIGIBLE).nonzero()
    sides = [without_residue(side[..., groups, arms]) for side in (own, controls)]
    lifts = _lifts(sides, [values[arms], np.full(len(arms), values[0])], alpha, binary)
    return dict(zip(zip(groups.tolist(), arms.tolist(), strict=True), lifts, strict=True))


def _lifts(
    sides: list[Floats],
    values: list[Floats],
    alpha: float,
    binary: bool,
    wins: Flags | bool = False,
) -> list[Lift]:
    """`sides` and `values` have the arms' and then their bases'. Each pair is tested both ways."""
    first, second, a, b = (
        np.concatenate(halves, axis=-1) for halves in (sides, sides[::-1], values, values[::-1])
    )
    floors = np.where(wins, 1, 0 if binary else -np.inf)
    least = np.maximum(_least_ratios(first, second, a, b, alpha, binary), floors)
    return [_lift(*row) for row in np.array([a * means(first), least]).reshape(4, -1).T.tolist()]


def _lift(worth: float, base: float, least: float, least_inverse: float) -> Lift:
    if base < 0 or base == worth == 0:
        return Lift()
    estimate = worth / base - 1 if base else None
    if least == -math.inf:
        return Lift(estimate)
    return Lift(estimate, (least - 1, 1 / least_inverse - 1 if least_inverse > 0 else None))


def _least_ratios(
    first: Floats, second: Floats, own: Floats, rival: Floats, alpha: float, binary: bool
) -> Floats:
    """For each pair the greatest x for which arm > x·base is shown, or −∞."""
    angles, step = np.full(len(own), -math.pi / 2), math.pi
    for _ in range(_REFINEMENTS):
        step /= len(_GRID)
        trials = angles + step * _GRID
        a, b = own * np.cos(trials), rival * np.sin(trials)
        angles += step * (_GRID * exceeds(first, second, a, b, alpha, binary)).max(axis=0)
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
