"""Puts an interval on what a policy would have earned, or says why the log cannot tell."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from manyarms.arrays import Floats, Indices
from manyarms.models.stats.counterfactual import (
    Counterfactual,
    Obstacle,
    counterfactual,
    reward_powers,
    weighted_moments,
)
from manyarms.models.stats.sequential import CONFIDENCE
from manyarms.simulation.replay.log import Log

_Z = float(ndtri((1 + CONFIDENCE) / 2))

_EXPLANATIONS: dict[Obstacle, str] = {
    "too_little_data": "The log has too few decisions like its own: they are worth "
    "{plays:,.0f} plays, which would bring too few rewards.",
    "not_covered": "The log has decisions like its own for only {mean:.0%} of the visitors. An "
    "arm had no chance with the others, rows were removed, or the probabilities are too high.",
    "wrong_probabilities": "Its arms were shown {mean:.2f} times as often as their probabilities "
    "say. Those are too low, or rows were removed.",
}


@dataclass(frozen=True, kw_only=True)
class Finding:
    """The mean reward of a decision under a policy, or the `reason` why the log cannot tell."""

    estimate: float | None = None
    interval: tuple[float, float] | None = None
    gain: float | None = None
    """Over what the log earned."""
    gain_interval: tuple[float, float] | None = None
    effective_plays: int
    reason: Obstacle | None = None
    message: str | None = None


class Estimator:
    """Self-normalised inverse propensity scoring on one log."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._powers = reward_powers(log.rewards)
        self._sums = self._powers.sum(axis=0)
        self._is_signed = bool(log.rewards.min() < 0)
        deviations = log.rewards - log.rewards.mean()
        self._by_user = None if log.users is None else np.bincount(log.users, deviations)

    def policy(self, chances: Floats) -> Finding:
        """`chances` has the policy's probability of each row's arm."""
        return self._finding(np.arange(len(chances)), chances / self._log.probabilities)

    def even_split(self) -> Finding:
        return self.policy(np.full(len(self._log), 1 / len(self._log.arms.values)))

    def fixed_arms(self) -> dict[str, Finding]:
        codes, keys = self._log.arms
        groups = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
        return {
            key: self._finding(rows, 1 / self._log.probabilities[rows])
            for key, rows in zip(keys, groups, strict=True)
        }

    def _finding(self, rows: Indices, weights: Floats) -> Finding:
        """`weights` is π/p for the `rows`, and 0 for the rest of the log."""
        moments = weighted_moments(weights, self._powers[rows])
        # The unweighted sums describe the log itself, so they cover all of its rows.
        moments[0] = self._sums
        found = counterfactual(moments)
        effective = round(found.effective_plays)
        if found.obstacle:
            message = _EXPLANATIONS[found.obstacle].format(plays=effective, mean=found.mean_weight)
            return Finding(effective_plays=effective, reason=found.obstacle, message=message)
        by_user = self._user_errors(rows, weights, found)
        margin, gain_margin = (_Z * np.maximum([found.error, found.gain_error], by_user)).tolist()
        return Finding(
            estimate=found.mean,
            interval=self._interval(found, margin),
            gain=found.gain,
            gain_interval=(found.gain - gain_margin, found.gain + gain_margin),
            effective_plays=effective,
        )

    def _interval(self, found: Counterfactual, margin: float) -> tuple[float, float]:
        low = found.mean - margin if self._is_signed else max(found.mean - margin, 0.0)
        if self._log.is_binary:
            return low, min(found.mean + margin, 1.0)
        # A sample that lacks the large orders understates its own error too, so the upper end is
        # taken on the scale of logarithms.
        scale = max(abs(found.mean), abs(found.mean - found.gain), margin)
        return low, found.mean + scale * math.expm1(margin / scale)

    def _user_errors(self, rows: Indices, weights: Floats, found: Counterfactual) -> Floats:
        """The standard errors of the mean and the gain, given that a user's rows are alike."""
        log = self._log
        if log.users is None or self._by_user is None:
            return np.zeros(2)
        residuals = weights * (log.rewards[rows] - found.mean) / found.mean_weight
        users, which = np.unique(log.users[rows], return_inverse=True)
        own, logged = np.bincount(which, residuals), self._by_user
        paired = own @ own - 2 * own @ logged[users] + logged @ logged
        errors: Floats = np.sqrt(np.array([own @ own, paired]).clip(0)) / len(log)
        return errors
