"""The sums by which two arms are compared on the visitors who could have had either.

A play of arm i, drawn from the propensities p, counts against arm j with the overlap weight
w = p_j / (p_i + p_j). Both arms then expect the same weight from every decision, whatever p is, so
a base rate that drifts while traffic moves favours neither.

Moments are shaped (2, 4, ..., arms, arms). Entry [a, b, ..., i, j] sums over the plays of arm i
the product of (w, w²)[a] and (1, r, r², r ≠ 0)[b], where r is the play's reward. A ratio Σr/Σx
keeps w·(x, r, x ≠ 0, r ≠ 0) and w²·(x², xr, r², 0) instead, which `ratios_as_means` converts.

With repeat visitors there is a third row, from `clusters`. Its entries 1 and 2 are for pairs of
one user's plays: both of arm i, and one each of arms i and j.
"""

import numpy as np

from manyarms.arrays import TINY, Floats

NEGLIGIBLE = 1e-6
"""Less weight than this may be what rounding left of plays that were taken out again."""


def overlap_weights(own: Floats, rival: Floats) -> Floats:
    weights: Floats = rival / (own + rival + TINY)
    return weights


def powers_of(rewards: Floats, denominators: Floats | None = None) -> Floats:
    """What w and w² are multiplied by, shaped (2, 4, *rewards.shape)."""
    r, x = rewards, denominators
    if x is None:
        return np.array([[np.ones_like(r), r, r * r, r != 0]] * 2)
    return np.array([[x, r, x != 0, r != 0], [x * x, x * r, r * r, np.zeros_like(r)]])


def ratios_as_means(own: Floats, rival: Floats) -> Floats:
    """From a ratio's sums, the moments of a plain split whose means are as certain as the ratios.

    By the delta method, a ratio R has the variance Σw²(r − Rx)² / (Σwx)². Each arm gets Kish's
    effective number of plays, (Σwx)² / Σw²x², so that a few plays with many events, or many plays
    with none, weigh no more in the test than a few plays do.
    """
    (x, r, with_x, with_r), (xx, xr, rr, _) = own[:2]
    plays, rival_plays = _effective_plays(own), _effective_plays(rival)
    ratio = r * (with_r > NEGLIGIBLE) / np.where(plays > 0, x, np.inf)
    spread = np.maximum(rr - ratio * (2 * xr - ratio * xx), 0) / np.where(plays > 0, xx, np.inf)
    earners = np.minimum(with_r / np.maximum(with_x, NEGLIGIBLE), 1)
    totals = plays * np.array([np.ones_like(ratio), ratio, ratio * ratio + spread, earners])
    weights = overlap_weights(plays, rival_plays)
    return without_residue(np.array([weights * totals, weights * weights * totals, *own[2:]]))


def _effective_plays(sums: Floats) -> Floats:
    (x, _, with_x, _), (xx, *_) = sums[:2]
    plays: Floats = x * x / np.where((with_x > NEGLIGIBLE) & (x > 0) & (xx > 0), xx, np.inf)
    return plays


def pair_moments(propensities: Floats, totals: Floats) -> Floats:
    """The moments of plays that share their propensities, in many simulated runs at once.

    `propensities` is shaped (..., arms) and `totals` (4, ..., arms): each arm's plays, reward,
    squared rewards and plays with a reward. Moments add up, so rewards can follow their plays.
    """
    weights = overlap_weights(propensities[..., :, None], propensities[..., None, :])
    weights = np.broadcast_to(weights, totals.shape[1:] + totals.shape[-1:])
    moments: Floats = np.stack([weights, weights * weights])[:, None] * totals[..., None]
    return moments


def without_residue(moments: Floats) -> Floats:
    """With exact zeros where every play, or every reward, has been taken out again."""
    kept: Floats = moments * (moments[0, [0, 3, 3, 3]] > NEGLIGIBLE)
    return kept


def reward_counts(moments: Floats) -> Floats:
    """Kish's effective number of plays that earned, which is the plain one under steady shares."""
    counts: Floats = moments[0, 3] ** 2 / np.maximum(moments[1, 3], NEGLIGIBLE**2)
    return counts


def means(moments: Floats) -> Floats:
    """Each arm's mean reward where it met each rival, or 0 if it did not."""
    by_pair: Floats = moments[0, 1] / np.maximum(moments[0, 0], NEGLIGIBLE)
    return by_pair
