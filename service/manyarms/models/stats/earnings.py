"""What the experiment has earned by moving traffic between arms.

If a reward of arm i came from traffic that the baseline would have given to arm j, the baseline
would have earned rate_j / rate_i of it. Weighting rewards by 1/p instead needs no steady ratio,
but once a bandit has starved an arm, its interval is many times as wide as the earnings. So
that is done only for experiments with context, where no ratio holds for all visitors.
"""

from dataclasses import dataclass

import numpy as np

from manyarms.arrays import Flags, Floats, Integers
from manyarms.models.stats.counterfactual import counterfactual
from manyarms.models.stats.moments import means
from manyarms.models.stats.sequential import score

# Wider than a fixed sample's 1.96, because a bandit stops sampling an arm while it looks bad.
# The figure has no derivation. The tests of `Comparison` check its coverage on an uneven split.
STANDARD_ERRORS = 2.3

_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Estimate:
    estimate: float
    interval: tuple[float, float]


@dataclass(frozen=True, slots=True)
class Earnings:
    """In units of reward, times the arms' values. Where lower is better, what was avoided."""

    over_even_split: Estimate | None = None
    over_control: Estimate | None = None


def moved_traffic(propensities: Floats, shown: Flags) -> Floats:
    """The share of each play that an even split, and the control alone, would have given a rival.

    Traffic between an arm and the control is measured by whichever of the two had more of it.
    """
    eligible, odds = ~np.isnan(propensities), np.fmax(propensities, 0) / propensities[shown, None]
    moved = np.empty((*odds.shape, 2))
    moved[..., 0] = np.maximum(eligible - odds, 0) / eligible.sum(axis=1, keepdims=True)
    moved[..., 1] = odds * ((odds <= 1) & shown[:, :1])
    moved[:, 0, 1] = eligible[:, 0] & (odds[:, 0] < 1)
    return moved


def estimate_earnings(
    moments: Floats, from_even_split: Floats, with_control: Floats, values: Floats
) -> Earnings:
    """`from_even_split[i, j]` is what arm i earned on traffic that an even split gives to j.

    `with_control[i, 0]` is what arm i earned while it had more traffic than the control, and
    `with_control[0, j]` what the control would have earned on the traffic of j at other times.
    """
    rewarded = moments[0, 3] > 0
    if not rewarded.any():
        return Earnings()
    negligible = _ROUNDING * np.abs(moments[0, 1]).max()
    from_even_split, from_control = (
        np.where(rewarded.diagonal()[:, None] & (np.abs(moved) > negligible), moved, 0.0)
        for moved in (from_even_split, with_control)
    )
    from_control[0] *= -1
    # Traffic is measured by the rewards of the arm that had more of it, and that arm may have none.
    unmeasured = (rewarded[0] | rewarded[:, 0]) & (from_control[0] == 0) & (from_control[:, 0] == 0)
    over_control = None if unmeasured[1:].any() else _gain(moments, from_control, values)
    return Earnings(_gain(moments, from_even_split, values), over_control)


def _gain(moments: Floats, moved: Floats, values: Floats) -> Estimate | None:
    """`moved[i, j]` is what arm i earned on traffic taken from j, or would have if given to j."""
    taker, giver = moved.nonzero()
    first, second = moments[..., taker, giver], moments[..., giver, taker]
    base = means(first)
    if (base <= 0).any():
        return None
    ratios = means(second) / base
    # The variance at a ratio of 1 keeps an arm that has earned nothing from looking certain.
    _, weight, variances, _ = score(first, second, np.array([ratios, np.ones_like(ratios)]), 1.0)
    if not weight.all():
        return None
    errors = np.sqrt(variances.max(axis=0)) / (weight * base)

    amounts = moved[taker, giver]
    gain = float(amounts @ (values[taker] - values[giver] * ratios))
    # Pairs that share an arm err together, so their errors add up rather than their variances.
    margin = STANDARD_ERRORS * float(np.abs(amounts) @ np.abs(values[giver] * errors))
    return Estimate(gain, (gain - margin, gain + margin))


def baseline_moments(arms: Integers, propensities: Floats, powers: Floats) -> Floats:
    """Each play's `counterfactual` moments under an even split and the control: (plays, 2, 3, 4).

    `propensities` has NaN for arms that were not eligible. Without the control, its baseline is
    what was served.
    """
    own, eligible = propensities[np.arange(len(arms)), arms], ~np.isnan(propensities)
    even = 1 / (eligible.sum(axis=1) * own)
    control = np.where(eligible[:, 0], (arms == 0) / own, 1.0)
    weights = np.stack([even, control], axis=1)[..., None] ** np.arange(3)
    moments: Floats = weights[..., None] * powers[:, None, None]
    return moments


def design_effect(moments: Floats) -> float:
    """The factor by which repeat visitors raise the variances of all pairs together."""
    return variance_ratio(moments, moments[:2])


def variance_ratio(moments: Floats, base: Floats) -> float:
    """Of the scores of all pairs of arms together."""
    own, other = (
        np.triu(score(table, table.swapaxes(-1, -2), 1.0, 1.0).variance, 1).sum()
        for table in (moments, base)
    )
    return float(own / other) if other else 1.0


def earnings_by_weights(moments: Floats, values: Floats, design_effect: float = 1.0) -> Earnings:
    """For when the ratios differ by visitor. `moments` has each arm's `baseline_moments`."""
    scales = values[:, None] ** np.array([0, 1, 2, 0])
    baselines = (moments * scales[:, None, None]).sum(axis=0)
    return Earnings(*(_gain_over(baseline, design_effect) for baseline in baselines))


def _gain_over(baseline: Floats, design_effect: float) -> Estimate | None:
    # A bandit starves arms that earn less than the rest, and for those the interval errs wide.
    found, plays = counterfactual(baseline, fewest_rewards=1), float(baseline[0, 0])
    if found.obstacle:
        return None
    gain = -found.gain * plays
    margin = STANDARD_ERRORS * found.gain_error * design_effect**0.5 * plays
    return Estimate(gain, (gain - margin, gain + margin))
