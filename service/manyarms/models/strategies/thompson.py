"""Thompson sampling (Thompson, 1933)."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from manyarms.arrays import Flags, Floats, across
from manyarms.models.strategies.base import LearningStrategy, Rule, maillard_weights
from manyarms.models.strategies.pooled import pool
from manyarms.models.strategies.probability_best import best_of_betas, best_of_normals
from manyarms.models.strategies.summary import Summary


class Thompson(LearningStrategy):
    """Each arm as often as a draw from its posterior would be the highest.

    The posterior is Beta(alpha, beta) for binary rewards, and normal for the mean of real ones.
    """

    follows_counters: ClassVar[bool] = True
    uses_context: ClassVar[bool] = True
    can_seek_verdict: ClassVar[bool] = True

    type: Literal["thompson"] = "thompson"
    prior_alpha: float = Field(default=1, ge=0.001, le=1e12)
    """Successes credited to every arm before its first play."""
    prior_beta: float = Field(default=1, ge=0.001, le=1e12)
    """Failures credited to every arm before its first play."""

    @property
    def prior(self) -> tuple[float, float]:
        return self.prior_alpha, self.prior_beta

    def probabilities(self, summary: Summary) -> Floats:
        value = summary.relative_value()
        if summary.binary:
            return best_of_betas(*self._shapes(summary), value)
        mean, variance = self._moments(summary)
        return best_of_normals(value * mean, value * np.sqrt(variance))

    def among(self, summary: Summary) -> Rule:
        """An eligible arm keeps its chance of being the best of all. That of the barred arms is
        shared out by Maillard sampling, a closed form of the same idea (Bian and Jun, 2022)."""
        overall, value = self.probabilities(summary), summary.relative_value()
        mean, variance = self._moments(summary)
        mean, steepness = value * mean, 0.5 / (value * value * variance)

        def rule(eligible: Flags) -> Floats:
            chances, _ = maillard_weights(mean, steepness, eligible)
            chances *= np.vecdot(overall, ~eligible)[..., None] / across(chances)
            chances += overall * eligible
            return chances

        return rule

    def _shapes(self, summary: Summary) -> tuple[Floats, Floats]:
        successes = np.maximum(summary.successes, 0)
        failures = np.maximum(summary.plays - successes, 0)
        return self.prior_alpha + successes, self.prior_beta + failures

    def _moments(self, summary: Summary) -> tuple[Floats, Floats]:
        """Each posterior's mean and variance."""
        if summary.binary:
            alpha, beta = self._shapes(summary)
            size = alpha + beta
            return alpha / size, alpha * beta / (size * size * (size + 1))
        # The prior is one play that earned the mean of all arms.
        pooled, evidence = pool(summary), summary.plays + 1
        return (pooled.total + pooled.mean) / evidence, pooled.variance / evidence
