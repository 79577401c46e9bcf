"""Each arm's lift over the control, with an interval made of the verdict's own evidence."""

from dataclasses import dataclass

import numpy as np

from manyarms.stats.arrays import Floats, Indices
from manyarms.stats.delays import handicaps
from manyarms.stats.evidence import log_evidence, log_threshold
from manyarms.stats.sums import Sums

LOG_FACTOR_RANGE = 40.0
BISECTIONS = 26


@dataclass(frozen=True, slots=True)
class Lift:
    """0.1 is 10% better than the control.

    The interval is None if it has no upper end, or if the estimate has left it.
    """

    estimate: float | None = None
    interval: tuple[float, float] | None = None


def lifts_over_control(sums: Sums, worth: Floats, settled: Floats) -> list[Lift]:
    """`settled` narrows the intervals: what the verdict has once ruled out stays ruled out."""
    arms = np.arange(1, sums.size)
    control = np.zeros_like(arms)
    pairs = np.r_[arms, control], np.r_[control, arms]
    shown = (worth * handicaps(sums))[pairs] / _least_proven_factors(sums, *pairs)
    least = np.maximum(shown, settled[pairs])
    over_control, under_control = least.reshape(2, -1).tolist()
    return [Lift()] + [
        _lift(sums.ratio(arm, 0), float(worth[arm, 0]), over, under)
        for arm, over, under in zip(arms.tolist(), over_control, under_control, strict=True)
    ]


def _lift(ratio: float | None, worth: float, least: float, least_inverse: float) -> Lift:
    if ratio is None:
        return Lift()
    estimate = worth * ratio
    if least_inverse > 0 and least <= estimate <= 1 / least_inverse:
        return Lift(estimate - 1, (least - 1, 1 / least_inverse - 1))
    return Lift(estimate - 1)


def _least_proven_factors(sums: Sums, first: Indices, second: Indices) -> Floats:
    """For each pair the least x for which x·rate_first > rate_second is proven, or infinity."""
    threshold = log_threshold(sums)
    log_factors = np.full(len(first), LOG_FACTOR_RANGE)
    for step in LOG_FACTOR_RANGE / 2.0 ** np.arange(BISECTIONS):
        trial = log_factors - step
        holds = log_evidence(sums, first, second, np.exp(trial)) >= threshold
        log_factors = np.where(holds, trial, log_factors)
    return np.where(log_factors < LOG_FACTOR_RANGE, np.exp(log_factors), np.inf)
