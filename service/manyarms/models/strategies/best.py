"""Which arm looks best, how likely it is to be, and by how much. It proves nothing.

The arms' values per play are taken as normal draws about a common mean. Their spread is unknown
too, so the estimates are averaged over it (Gelman and others, Bayesian Data Analysis, section 5.4).
Drawing the rates together instead would flatter an arm that is dearer and sells less often.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from manyarms.arrays import TINY, Flags, Floats, across
from manyarms.models.strategies.pooled import LEAST_VARIANCE, pool
from manyarms.models.strategies.probability_best import best_of_normals
from manyarms.models.strategies.summary import Summary

_STEPS = np.linspace(-5, 11, 33)
_SPREADS = 0.26 * np.exp(0.45 * _STEPS)
"""How much arms may differ, as a share of their mean. The prior is log-normal, and was fitted to
the half of the Upworthy tests that benchmarks/regret/best.py leaves out."""
_NO_PLAYS = 1e-9
_LEAST_SCALE = 0.03
"""In standard deviations of one reward. Where gains and losses cancel, the mean gives no scale."""
_BORROWED_SUCCESSES = 100
"""An arm's variance leans on that of all arms until it has about so many. Fitted likewise."""
_MOST_CORRECTION = 0.1
"""The correction to a ratio holds only while it is small. Fitted likewise."""


class Best(NamedTuple):
    arm: int
    chances: Floats
    """That each arm is the best of the candidates. They add up to 1."""
    lift: float | None
    """Expected over the control. None unless the control clearly earns more than 0."""


def find_best(
    summary: Summary,
    candidates: Flags,
    effects: Floats | float = 0.0,
    *,
    lower_is_better: bool = False,
) -> Best:
    """Among one or more `candidates`. The other arms still show how much arms differ."""
    mean, variance = _posterior(summary, effects)
    chances = np.zeros(len(mean))
    sign = -1 if lower_is_better else 1
    worth = sign * mean
    chances[candidates] = best_of_normals(worth[candidates], np.sqrt(variance[candidates]))
    # A new arm that nobody has seen has a chance, but is not named before one with evidence.
    # The control may be, since it is what visitors would get without the experiment.
    if (seen := candidates & (summary.plays > _NO_PLAYS)).any():
        candidates = seen | (candidates & (np.arange(len(seen)) == 0))
    # With next to no data the estimates tie, and then what was really earned decides.
    ties = candidates & np.isclose(worth, worth[candidates].max(), rtol=1e-9, atol=0)
    arm = int(np.where(ties, sign * summary.total * summary.value, -np.inf).argmax())
    if mean[0] <= np.sqrt(variance[0]):
        return Best(arm, chances, None if arm else 0.0)
    # The mean of a ratio is above the ratio of the means, by the divisor's relative variance.
    ratio = mean[arm] / mean[0] * (1 + min(variance[0] / mean[0] ** 2, _MOST_CORRECTION))
    return Best(arm, chances, float(ratio - 1) if arm else 0.0)


def chances_best(summary: Summary) -> Floats:
    """`Best.chances` with every arm a candidate, for each row of the summary."""
    mean, variance = _posterior(summary)
    return best_of_normals(mean, np.sqrt(variance))


def _posterior(summary: Summary, effects: Floats | float = 0.0) -> tuple[Floats, Floats]:
    """The mean and variance of each arm's worth, in units that serve only to compare the arms.

    An arm is drawn toward the common mean plus the `effects` of its features.
    """
    value = summary.relative_value()
    summary = replace(summary, total=value * summary.total, squares=value**2 * summary.squares)
    pooled, plays = pool(summary), np.maximum(summary.plays, _NO_PLAYS)
    observed = pooled.total / plays
    scatter = np.maximum(summary.squares / pooled.unit / pooled.unit - pooled.total * observed, 0)
    borrowed = _BORROWED_SUCCESSES * pooled.plays / np.maximum(across(summary.successes), 1)
    # Among arms that earn alike, the variance grows in proportion to the value.
    earned = value * (summary.successes + 1e-9)
    usual = pooled.variance * value * across(earned) / across(value * earned)
    noise = (scatter + borrowed * usual) / (plays + borrowed) / plays
    if summary.binary:
        scale = pooled.mean * (1 - pooled.mean * pooled.unit)
    else:
        scale = np.hypot(pooled.mean, _LEAST_SCALE * np.sqrt(pooled.variance))

    expected = value * effects / pooled.unit
    observed = observed - expected
    # The first axis of these arrays runs over the spreads.
    between = np.multiply.outer(_SPREADS**2, scale * scale + LEAST_VARIANCE)
    precision = 1 / (between + noise)
    centre = across(precision * observed) / across(precision)
    misfit = across(precision * (observed - centre) ** 2 - np.log(precision))
    misfit += np.log(across(precision))
    weights = softmax(-0.5 * (misfit.T + _STEPS**2).T, axis=0)
    means = centre + between * precision * (observed - centre)

    mean = (weights * means).sum(axis=0)
    variance = (weights * (between * precision * noise + (means - mean) ** 2)).sum(axis=0)
    return mean + expected, variance + TINY
