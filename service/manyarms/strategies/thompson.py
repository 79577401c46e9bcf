"""Thompson sampling (Thompson, 1933)."""

from typing import Literal

import numpy as np
from pydantic import Field

from manyarms.strategies.arrays import Floats, highest, in_proportion
from manyarms.strategies.base import LearningStrategy
from manyarms.strategies.pooled import pool
from manyarms.strategies.probability_best import best_of_betas, best_of_normals
from manyarms.strategies.summary import Summary


class Thompson(LearningStrategy):
    """Each arm as often as a draw from its posterior would be the highest.

    The posterior is Beta(alpha, beta) for binary rewards, and normal for the mean of real ones.
    """

    type: Literal["thompson"] = "thompson"
    prior_alpha: float = Field(default=1, ge=0.001, le=1e12)
    """Successes credited to every arm before its first play."""
    prior_beta: float = Field(default=1, ge=0.001, le=1e12)
    """Failures credited to every arm before its first play."""

    @property
    def prior(self) -> tuple[float, float]:
        return self.prior_alpha, self.prior_beta

    def probabilities(self, summary: Summary) -> Floats:
        value = in_proportion(summary.value)
        value = np.maximum(value / highest(value), 1e-15)
        if summary.binary:
            failures = np.maximum(summary.plays - summary.successes, 0)
            alpha, beta = self.prior_alpha + summary.successes, self.prior_beta + failures
            return best_of_betas(alpha, beta, value)
        # The prior is one play that earned the mean of all arms.
        pooled, evidence = pool(summary), summary.plays + 1
        mean = (pooled.total + pooled.mean) / evidence
        return best_of_normals(value * mean, value * np.sqrt(pooled.variance / evidence))
