"""An always-valid test that one arm's mean reward exceeds a multiple of another's.

A play adds w·(r − m) to the score S if it showed the first arm, and takes that off if it showed the
second. Between equal arms S is a martingale for every centre m, and exp(λS − λ²V/2) is a
supermartingale for every λ, if V is at least a third of the observed squares plus two thirds of
their expectation (Delyon, Exponential inequalities for sums of weakly dependent variables, 2009).
That needs no bound on the rewards. Ville's inequality then limits how often a mixture over λ ever
reaches 1/α (Robbins, Statistical methods related to the law of the iterated logarithm, 1970).

The centre and the scale of λ are estimated at the look. An error in m is multiplied only by the
chance imbalance of the plays, so it stays bounded while the spread of S grows as √n. That makes
this an asymptotic confidence sequence (Waudby-Smith and others, Time-uniform central limit theory
and asymptotic confidence sequences, 2024).
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from manyarms.arrays import TINY, Flags, Floats
from manyarms.models.stats.moments import NEGLIGIBLE, means, reward_counts

CONFIDENCE = 0.95

# The prior on the difference decides which differences are found soonest, not how often the test
# errs. It is a mixture of half-normals, whose unit is a typical lift, kept within a range of
# standard deviations of one reward: where nearly everyone converts, no large lift is possible.
# The numbers have no derivation. `benchmarks.verdict speed` measures what they give.
_TYPICAL_LIFT = 0.14
_EFFECT_SIZES = 0.01, 0.052
_SCALES = np.array([1.0, 4.0, 20.0])
_WEIGHTS = np.array([0.87, 0.11, 0.02])

_LOG_INFORMATION = np.linspace(-16.0, 32.0, 961)
"""The points at which critical values are worked out, and between which they are interpolated."""

_FALSE_MISMATCH_RATE = 1e-4
"""A judgement: rare enough that someone with hundreds of experiments can trust the warning."""
_STAKES = 2.0 ** -np.arange(-1, 11)[:, None]
"""The values of λ that are mixed. Each is best at finding a relative mismatch of about its size."""

ENOUGH_REWARDS = 10
"""To tell an arm's size of reward, or its pace. A judgement, checked by `benchmarks.verdict`."""
_REWARDS_IN_ONE = 200
"""No test can tell an arm without rewards from one whose rewards are rare and large enough.

One that earns fifty times as rarely has none beside 200 with a probability of exp(-4), or 1.8%.
"""

_ROUNDING = 1e-12


class Score(NamedTuple):
    difference: Floats
    weight: Floats
    """S is this times the difference of the means. It is 0 if the arms never met."""
    variance: Floats
    """Of S."""
    centre: Floats


def error_rate(arm_count: int, archived: int = 0) -> float:
    """For one direction of one pair. `arm_count` includes the `archived` arms.

    Bonferroni's correction covers the arms that run together. If arms are replaced for ever, its
    shares 1/K add up without limit, whereas those of 1/(K·(archived + 1)) have a finite sum.
    """
    return (1 - CONFIDENCE) / (max(arm_count, 2) * (archived + 1))


def score(
    first: Floats, second: Floats, a: Floats | float, b: Floats | float, *, sized: bool = False
) -> Score:
    """Compares `a` times the rewards of one arm with `b` times those of another, from moments.

    If rewards are `sized`, the variance allows for those that a rare earner has missed by chance.
    """
    (n1, s1, q1, _), (nn1, ss1, qq1, _) = first[:2]
    (n2, s2, q2, _), (nn2, ss2, qq2, _) = second[:2]
    mean1, mean2 = a * means(first), b * means(second)
    # w·(1 − w) is the same whichever of the two arms a decision showed, so it pools them.
    pooled1 = np.maximum(n1 - nn1, TINY)
    pooled_plays = pooled1 + np.maximum(n2 - nn2, TINY)
    share = pooled1 / pooled_plays
    difference = mean1 - mean2
    centre = mean2 + share * difference

    linear = a * ss1 + b * ss2
    squares = a * a * qq1 + b * b * qq2
    observed = squares + centre * (centre * (nn1 + nn2) - 2 * linear)
    if sized:
        missed = _missed_squares(first, a, centre) + _missed_squares(second, b, centre)
        observed = observed + np.maximum(missed, 0)
    # The expected squares, had each reward been as likely on the other arm. They keep an arm with
    # few plays and no reward yet from looking certain.
    expected = a * b * (q1 - qq1 + q2 - qq2)
    expected += centre * (centre * pooled_plays - 2 * (a * s1 + b * s2 - linear))
    variance = np.maximum(np.maximum(observed, expected), 0) + _ROUNDING * np.abs(squares)
    if len(first) > 2:
        repeats = a * a * qq1 * first[2, 1] + b * b * qq2 * second[2, 1]
        repeats -= 2 * a * b * np.sqrt(np.abs(qq1 * qq2)) * first[2, 2]
        variance = variance + np.maximum(repeats, 0)
    weight = (n1 + share * (n2 - n1)) * (np.minimum(n1, n2) > NEGLIGIBLE)
    return Score(difference, weight, variance, centre)


def _missed_squares(moments: Floats, factor: Floats | float, centre: Floats) -> Floats:
    """What the squares would gain if the arm earned often enough for its mean to be the centre.

    As in Rao's score test, the variance is then that of equal arms. Each missed reward is of the
    arm's own typical size r, and takes a play's square from m² to (r − m)².
    """
    size = np.abs(factor) * np.sqrt(np.abs(moments[0, 2]) / np.maximum(moments[0, 3], NEGLIGIBLE))
    mean = factor * means(moments)
    shortfall = moments[1, 0] * (centre - mean) * np.sign(mean)
    squares: Floats = shortfall * np.maximum(size - 2 * np.abs(centre), 0)
    return squares


def z_score(
    first: Floats, second: Floats, a: Floats | float, b: Floats | float, binary: bool
) -> tuple[Floats, Floats]:
    """With its information, which is (the unit of the prior / the standard error)²."""
    difference, weight, variance, centre = score(first, second, a, b, sized=not binary)
    if binary:
        # Allows for one play that goes the other way, since a run of successes has no variance.
        size = (first[0, 1] + second[0, 1]) / np.maximum(first[0, 3] + second[0, 3], NEGLIGIBLE)
        variance = variance + np.abs(a * b) * size * size / 4
    else:
        # An arm with rare, large rewards looks surely worse until the first few of them have come.
        fewer, more = np.sort([reward_counts(first), reward_counts(second)], axis=0).round()
        weight = weight * ((fewer >= ENOUGH_REWARDS) | (more >= _REWARDS_IN_ONE))
    variance = variance + TINY
    typical = np.minimum((_TYPICAL_LIFT * centre) ** 2 * weight, _EFFECT_SIZES[1] ** 2 * variance)
    information = weight * np.maximum(typical / variance, _EFFECT_SIZES[0] ** 2)
    return weight * difference / np.sqrt(variance), information


def exceeds(
    first: Floats, second: Floats, a: Floats | float, b: Floats | float, alpha: float, binary: bool
) -> Flags:
    """Whether `a` times the first arm's mean is shown to be above `b` times the second's."""
    z, information = z_score(first, second, a, b, binary)
    return z > critical_value(information, alpha)


def critical_value(information: Floats, alpha: float) -> Floats:
    """The z-score to pass."""
    logs = np.log(information + TINY)
    return np.interp(logs, _LOG_INFORMATION, _critical_values(alpha), left=1e100)


@lru_cache(maxsize=256)
def _critical_values(alpha: float) -> Floats:
    """Where the mixture reaches 1/α. Its log is convex in z, so Newton's steps stay above that."""
    information = np.exp(_LOG_INFORMATION) * _SCALES[:, None] ** 2
    shrinkage = np.sqrt(information / (1 + information))
    log_weights = np.log(2 * _WEIGHTS[:, None]) - np.log1p(information) / 2
    z = 10 / shrinkage[-1]
    for _ in range(12):
        x = z * shrinkage
        log_ratios = x * x / 2 + log_ndtr(x)
        log_mixture = np.logaddexp.reduce(log_weights + log_ratios)
        slopes = shrinkage * (x + np.exp(-log_ratios) / math.sqrt(2 * math.pi))
        slope = (np.exp(log_weights + log_ratios - log_mixture) * slopes).sum(axis=0)
        z -= (log_mixture + math.log(alpha)) / slope
    values: Floats = z
    return values


def is_mismatched(excess: Floats, variance: Floats) -> bool:
    """Whether the plays fail to fit their propensities. `excess` is each arm's over its expected.

    By Bennett's inequality, exp(λ·excess − (e^λ − 1 − λ)·variance) is a supermartingale.
    """
    log_wealth = _STAKES * np.abs(excess) - (np.expm1(_STAKES) - _STAKES) * variance
    # Each λ is tested in both directions: too many plays, and too few.
    threshold = math.log(2 * log_wealth.size / _FALSE_MISMATCH_RATE)
    return bool(np.logaddexp.reduce(log_wealth, axis=None) >= threshold)
