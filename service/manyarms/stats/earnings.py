"""What the experiment has earned by moving traffic between arms.

If a reward of arm i came from traffic that the baseline would have given to arm j, the baseline
would have earned rate_j / rate_i of it. Weighting rewards by 1/p instead needs no steady ratio,
but once a bandit has starved an arm, its interval is many times as wide as the earnings.
"""

from dataclasses import dataclass

import numpy as np

from manyarms.stats.arrays import Floats
from manyarms.stats.sums import Sums

# Wider than a fixed sample's 1.96, because a bandit stops sampling an arm while it looks bad.
STANDARD_ERRORS = 2.3


@dataclass(frozen=True, slots=True)
class Estimate:
    estimate: float
    interval: tuple[float, float]


@dataclass(frozen=True, slots=True)
class Earnings:
    """In units of reward, times the arms' values where they have any."""

    over_even_split: Estimate | None = None
    over_control: Estimate | None = None


def estimate_earnings(sums: Sums, values: Floats) -> Earnings:
    if sums.gains <= sums.negligible:
        return Earnings()
    from_control = np.zeros_like(sums.surplus)
    from_control[:, 0] += sums.against_control[0]
    from_control[0] -= sums.against_control[1]
    from_control[0, 0] = 0.0
    # Traffic is measured by the rewards of the arm that had more of it, and that arm may have none.
    met = sums.earned[0, 1:] + sums.earned[1:, 0] > sums.negligible
    measured = from_control[1:, 0] - from_control[0, 1:] > sums.negligible
    over_control = None if (met & ~measured).any() else _gain(sums, from_control, values)
    return Earnings(_gain(sums, sums.surplus, values), over_control)


def _gain(sums: Sums, moved: Floats, values: Floats) -> Estimate | None:
    """`moved[i, j]` is what arm i earned on traffic taken from j, or would have if given to j."""
    taker, giver = (np.abs(moved) > sums.negligible).nonzero()
    ahead, behind = (taker, giver), (giver, taker)
    base = sums.earned[ahead]
    if (base <= sums.negligible).any():
        return None
    ratios = sums.earned[behind] / base
    observed = sums.squares[behind] + ratios**2 * sums.squares[ahead]
    pooled = sums.pooled[ahead] + sums.pooled[behind]
    errors = np.sqrt(np.maximum(observed, pooled).clip(0) + sums.rounding) / base

    gain = float(moved[ahead] @ (values[taker] - values[giver] * ratios))
    # Pairs that share an arm err together, so their errors add up rather than their variances.
    margin = STANDARD_ERRORS * float(np.abs(moved[ahead]) @ (values[giver] * errors))
    return Estimate(gain, (gain - margin, gain + margin))
