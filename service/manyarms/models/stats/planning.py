"""How many visitors an even split needs, found by running the sequential test on made-up ones."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from manyarms.models.stats.planned_end import boundary
from manyarms.models.stats.sequential import error_rate, exceeds

_PAIRS = 4_000
"""Pairs of arms in all runs together. Like the next three, it trades precision for time."""
_FEWEST_RUNS = 200
_GROWTH = 1.02
"""The factor by which the visitors grow from one look to the next."""
_FIRST_LOOK = 0.5
"""In units of the visitors at which the difference is one standard error."""

_PLANNED_PAIRS, _PLANNED_LOOKS = 100_000, 30
"""More looks only add power, so a plan holds with about one a day for a month."""


class Visitors(NamedTuple):
    """The visitors, in all arms, by which this share of tests has the better arm as its leader."""

    half: int
    four_in_five: int


@lru_cache(maxsize=256)
def visitors_needed(rate: float, lift: float, arm_count: int) -> Visitors:
    """One arm converts at `rate` times 1 + `lift`, and all others at `rate`."""
    rates = np.array([rate * (1 + lift), *[rate] * (arm_count - 1)])
    runs = max(_PAIRS // (arm_count - 1), _FEWEST_RUNS)
    # Seeded, so that the same question always gets the same answer.
    random, successes = np.random.default_rng(0), np.zeros((runs, arm_count))
    variance = float((rates[:2] * (1 - rates[:2])).sum())
    plays, step = 0, max(int(_FIRST_LOOK * variance / (rate * lift) ** 2), 1)
    stops: list[int] = []
    sign = -1.0 if lift < 0 else 1.0
    while len(stops) <= 0.8 * runs:
        plays += step
        successes += random.binomial(step, rates, successes.shape)
        sums = np.stack([np.full_like(successes, plays), successes, successes, successes])
        # In an even split every play has the overlap weight ½.
        best, others = np.split(np.stack([sums / 2, sums / 4]), [1], axis=-1)
        leads = exceeds(best, others, sign, sign, error_rate(arm_count), True).all(axis=1)
        stops += [plays * arm_count] * int(leads.sum())
        successes, step = successes[~leads], max(int(plays * (_GROWTH - 1)), 1)
    return Visitors(*(_rounded(stops[int(share * runs)]) for share in (0.5, 0.8)))


def visitors_to_plan(rate: float, lift: float, arm_count: int) -> int:
    """The `planned_visitors` with which four tests in five name the better arm."""
    pooled = rate * (1 + lift / 2)
    in_each_arm = _drift_needed(arm_count) ** 2 * 2 * pooled * (1 - pooled) / (rate * lift) ** 2
    return _rounded(round(arm_count * in_each_arm))


@lru_cache(maxsize=256)
def _drift_needed(arm_count: int) -> float:
    """The difference in standard errors at the end. Each arm's total is a Gaussian random walk."""
    shape = _PLANNED_LOOKS, _PLANNED_PAIRS // arm_count, arm_count
    walks = np.random.default_rng(0).normal(0, (2 * _PLANNED_LOOKS) ** -0.5, shape).cumsum(axis=0)
    progress = np.arange(1, _PLANNED_LOOKS + 1)[:, None, None] / _PLANNED_LOOKS
    to_pass = (boundary(error_rate(arm_count)) - walks[..., :1] + walks[..., 1:]) / progress
    # The better arm must pass each rival, at any look.
    return float(np.quantile(to_pass.min(axis=0).max(axis=1), 0.8))


def _rounded(visitors: int) -> int:
    return round(visitors, 3 - len(str(visitors)))
