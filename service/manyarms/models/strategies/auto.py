"""Maillard sampling (Bian and Jun, 2022) on an empirical-Bayes posterior.

docs/strategies.md has the formulas. Their numbers were tuned together, on the kinds of workload in
benchmarks/regret and on the half of the Upworthy tests that it leaves out. No theorem covers them.
"""

from dataclasses import replace
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from manyarms.arrays import TINY, Flags, Floats, Indices, across, highest, in_proportion, spread
from manyarms.models.strategies.base import LearningStrategy, Rule, maillard_weights
from manyarms.models.strategies.pooled import HIGHEST_BUYING_RATE, Pooled, pool, split_revenue
from manyarms.models.strategies.summary import Summary

_LEADER_SHARE = 0.25
"""Set aside for the leader, so that no trial takes all the traffic and a verdict has overlap."""
_EVEN_SHARE = 0.002
"""Spread over all arms, so that an unlucky start is never final."""
_SOME_REQUESTS = 0.02
"""An arm must win this share of requests to count as best for some. It is a judgement."""
_USEFUL_PRECISION = 1000
"""Mean² over error²: an even split would have measured each arm's order size to about 3%."""


class Auto(LearningStrategy):
    """Loses the fewest clicks, with nothing to tune, for rewards of any scale."""

    weighs_delays: ClassVar[bool] = True
    detects_changes: ClassVar[bool] = True
    uses_context: ClassVar[bool] = True
    uses_features: ClassVar[bool] = True
    corrects_lists: ClassVar[bool] = True
    can_seek_verdict: ClassVar[bool] = True
    robust_rewards: ClassVar[bool] = True

    type: Literal["auto"] = "auto"

    def probabilities(self, summary: Summary) -> Floats:
        return self.among(summary)(np.ones(summary.plays.shape, np.bool_))

    def among(self, summary: Summary) -> Rule:
        return _rule(_estimate(summary), summary.remaining)


class _Posterior(NamedTuple):
    """What each arm is believed to earn."""

    mean: Floats
    variance: Floats
    maturity: Floats
    """How far the data outweigh the prior: all plays, divided by the prior's strength in plays."""


def _rule(posterior: _Posterior, remaining: float | None) -> Rule:
    """Traffic goes to arms that are uncertain, and near the leader for their uncertainty."""
    mean, variance, maturity = posterior
    arm_count = mean.shape[-1]
    focus = 0.7 * arm_count**0.25 * np.minimum(1 + maturity / arm_count, 30) ** 0.4
    if remaining is not None:
        focus /= 1.2 * remaining**1.5 + 1e-6
    steepness, uncertainty = focus / variance, np.maximum(variance / highest(variance), 1e-60) ** 2

    def rule(eligible: Flags) -> Floats:
        chances, is_best = maillard_weights(mean, steepness, eligible)
        chances *= uncertainty
        chances *= (1 - _EVEN_SHARE) * (1 - _LEADER_SHARE) / across(chances)
        chances += spread((1 - _EVEN_SHARE) * _LEADER_SHARE, is_best)
        chances += spread(_EVEN_SHARE, eligible)
        return chances

    return rule


class Levels:
    """What each arm earns beyond what its features, and those of its visitors, account for."""

    def __init__(
        self, summary: Summary, offsets: Floats, noise_share: float, whole: "Levels | None" = None
    ) -> None:
        """`offsets` are what features have added to each arm's mean reward.

        `noise_share` is the part of the rewards' variance that features leave unexplained. If the
        `summary` is of some arms only, `whole` are the levels of all.
        """
        pooled = pool(summary)
        if whole:
            pooled = pooled.or_else(whole._pooled)
        else:
            # Once all rewards have faded or been refunded, an infinite unit cancels stale effects.
            pooled = pooled._replace(unit=np.where(pooled.unit > TINY, pooled.unit, np.inf))
        self._pooled: Pooled = pooled
        self._scale, self._remaining = _value_shares(summary) / pooled.unit, summary.remaining
        rest = pooled._replace(
            total=pooled.total - summary.plays * offsets / pooled.unit,
            variance=pooled.variance * noise_share,
        )
        self._posterior = _posterior(summary, rest)
        self.prior_plays = pooled.plays / self._posterior.maturity
        """The strength, in plays, of the prior that the other arms' levels give to each arm."""

    def means(self, arms: Indices, effects: Floats) -> Floats:
        """The levels plus the features' `effects`, in units that serve only to compare arms."""
        return self._at(arms, effects, np.zeros(1)).mean

    def clearly_best(self, arms: Indices, effects: Floats, variances: Floats) -> Indices:
        """The `arms` that win some requests: the overall best, or a standard error ahead of it."""
        mean, variance, _ = self._at(arms, effects, variances)
        usual = [mean.mean(axis=0).argmax()]
        is_clear = mean - mean[:, usual] >= np.sqrt(variance + variance[:, usual])
        is_clear[:, usual] = True
        shares = (is_clear & (mean == highest(mean))).mean(axis=0)
        best: Indices = arms[shares >= _SOME_REQUESTS]
        return best

    def _at(self, arms: Indices | slice, effects: Floats, variances: Floats) -> _Posterior:
        """The posterior of `arms` for each request. `effects` are in units of reward."""
        mean, variance, maturity = self._posterior
        scale = self._scale[..., arms]
        return _Posterior(
            mean[..., arms] + scale * effects,
            variance[..., arms] + scale * scale * variances,
            maturity * (effects.shape[-1] / mean.shape[-1]),
        )

    def rule(self, arms: Indices | slice, effects: Floats, variances: Floats) -> Rule:
        return _rule(self._at(arms, effects, variances), self._remaining)


def best_arms(summary: Summary) -> Indices:
    """For each row, the arm that would be played if there were no time left to learn."""
    best: Indices = _rule(_estimate(summary), 0)(np.ones(summary.plays.shape, np.bool_)).argmax(1)
    return best


def _in_like_plays(summary: Summary) -> tuple[Summary, Floats]:
    """As far as dearer arms sell less often, a cheap arm's play counts as several of the dearest's.

    Each arm earns the same as before, but the rates are then alike, as the prior takes them to be.
    How far is the slope of log rate on log cheapness, by ridge regression. Also returns the
    relative variance that the slope's error adds to each arm's prior.
    """
    successes, is_priced = np.maximum(summary.successes, 0) + 0.5, summary.value > 0
    # A log rate has the variance 1 / successes, and arms differ by about 30% besides.
    weights = (summary.plays > 0) * is_priced / (1 / successes + 0.3**2) + 1e-9
    cheapness = -np.log(summary.relative_value()) * is_priced
    centred = cheapness - across(weights * cheapness) / across(weights)
    rates = np.log(successes / (summary.plays + 1))
    # The slope's prior is standard normal. A higher mean would keep an unlucky dear arm down.
    precision = across(weights * centred**2) + 1
    slope = across(weights * centred * rates) / precision
    factor = np.exp(slope.clip(0, 2) * cheapness)
    alike = replace(summary, plays=summary.plays * factor, value=summary.value * factor)
    return alike, centred**2 / precision


def _estimate(summary: Summary) -> _Posterior:
    doubt: Floats | float = 0.0
    if summary.value.min() < summary.value.max() and _are_sales(summary):
        summary, doubt = _in_like_plays(summary)
    pooled = pool(summary)
    if summary.binary:
        return _posterior(summary, pooled, doubt)
    # Arms may differ in buying and not in order size, or the reverse: each has its own prior.
    of_buying, of_size = split_revenue(pooled, summary.successes)
    buying, size = _posterior(summary, of_buying, doubt), _posterior(summary, of_size, doubt)
    size_share = of_size.variance / pooled.variance
    # Uncertainty about sizes is worth little exploring until the traffic suffices to settle it.
    precision = pooled.plays / summary.plays.shape[-1] * of_buying.mean**2 / of_size.variance
    worth_exploring = np.clip(precision / _USEFUL_PRECISION, size_share**3, 1)
    return _Posterior(
        buying.mean + size.mean,
        buying.variance + worth_exploring * size.variance,
        (1 - size_share**2) * buying.maturity + size_share**2 * size.maturity,
    )


def _are_sales(summary: Summary) -> bool:
    """Real rewards are, if most plays earn nothing and no arm makes a loss."""
    are_rare = summary.successes.sum() <= HIGHEST_BUYING_RATE * summary.plays.sum()
    return summary.binary or bool(are_rare and summary.total.min() >= 0)


def _posterior(summary: Summary, pooled: Pooled, doubt: Floats | float = 0.0) -> _Posterior:
    prior_mean, prior_plays = _fit_prior(summary.plays, pooled)
    value, maturity = _value_shares(summary), pooled.plays / prior_plays
    prior_plays = prior_plays / (1 + doubt * (prior_plays * prior_mean**2 / pooled.variance))
    evidence = summary.plays + prior_plays
    mean = value * (pooled.total + prior_plays * prior_mean) / evidence
    return _Posterior(mean, value * value * pooled.variance / evidence, maturity)


def _value_shares(summary: Summary) -> Floats:
    return np.maximum(in_proportion(summary.value), 1e-30)


def _fit_prior(plays: Floats, pooled: Pooled) -> tuple[Floats, Floats]:
    """The mean of a typical arm, and how many plays that knowledge is worth."""
    total, all_plays, grand_mean, noise, _ = pooled
    # Arms are first guessed to differ by 20%. The second term keeps an open mind near a mean of 0.
    between = guess = (0.2 * grand_mean) ** 2 + noise * (1e-5 + 4 * plays.shape[-1] / all_plays)
    for _ in range(3):
        shrink = 1 / (plays + noise / between)
        known = across(plays * shrink) + 1e-30
        centre = across(total * shrink) / known
        between = (2 * guess + across(((total - plays * centre) * shrink) ** 2)) / (2 + known)
    return centre, noise / between
