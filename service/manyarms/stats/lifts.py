"""Each arm's lift over the control, with an interval made of the verdict's own evidence."""

import math
from dataclasses import dataclass

import numpy as np

from manyarms.stats.arrays import Floats, Indices
from manyarms.stats.evidence import log_evidence, log_threshold
from manyarms.stats.sums import Sums

LOG_FACTOR_RANGE = 40.0
BISECTIONS = 36

# A win rules out a lift of exactly 0 as well, so the interval stops just short of it.
JUST_ABOVE_ZERO = 1e-9


@dataclass(frozen=True, slots=True)
class Lift:
    """0.1 is 10% better than the control. An interval with an unbounded end is None."""

    estimate: float | None = None
    interval: tuple[float, float] | None = None


def lifts_over_control(sums: Sums, worth: Floats) -> list[Lift]:
    arms = np.arange(1, sums.size)
    control = np.zeros_like(arms)
    factors = _least_proven_factors(sums, np.r_[arms, control], np.r_[control, arms])
    lows, highs = 1 / factors[: len(arms)], factors[len(arms) :]
    return [Lift()] + [
        _lift(sums, int(arm), float(worth[arm, 0]), float(low), float(high))
        for arm, low, high in zip(arms, lows, highs, strict=True)
    ]


def _lift(sums: Sums, arm: int, worth: float, least_ratio: float, greatest_ratio: float) -> Lift:
    ratio = sums.ratio(arm, 0)
    if ratio is None:
        return Lift()
    estimate, low, high = (worth * each - 1 for each in (ratio, least_ratio, greatest_ratio))
    # What has once been ruled out stays so, in the interval as in the verdict.
    if sums.beats[arm, 0]:
        low = max(low, JUST_ABOVE_ZERO)
    if sums.beats[0, arm]:
        high = min(high, -JUST_ABOVE_ZERO)
    return Lift(estimate, (low, high) if low <= estimate <= high < math.inf else None)


def _least_proven_factors(sums: Sums, first: Indices, second: Indices) -> Floats:
    """For each pair the least x for which x·rate_first > rate_second is proven, or infinity."""
    threshold = log_threshold(sums)
    log_factors = np.full(len(first), LOG_FACTOR_RANGE)
    for step in LOG_FACTOR_RANGE / 2.0 ** np.arange(BISECTIONS):
        trial = log_factors - step
        holds = log_evidence(sums, first, second, np.exp(trial)) >= threshold
        log_factors = np.where(holds, trial, log_factors)
    return np.where(log_factors < LOG_FACTOR_RANGE, np.exp(log_factors), np.inf)
