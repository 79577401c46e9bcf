"""Maillard sampling on an empirical-Bayes posterior, tuned by simulation."""

from typing import ClassVar, Literal

import numpy as np

from manyarms.strategies.arrays import Floats, across, highest, in_proportion
from manyarms.strategies.base import LearningStrategy
from manyarms.strategies.pooled import pool
from manyarms.strategies.summary import Summary


class Auto(LearningStrategy):
    """Loses the fewest clicks, with nothing to tune, for rewards of any scale."""

    weighs_delays: ClassVar[bool] = True
    spots_slumps: ClassVar[bool] = True

    type: Literal["auto"] = "auto"

    def probabilities(self, summary: Summary) -> Floats:
        plays, arm_count = summary.plays, summary.plays.shape[-1]
        total, all_plays, grand_mean, noise = pool(summary)
        spread = guess = (0.4 * grand_mean) ** 2 + noise * (1e-5 + arm_count / all_plays)
        for _ in range(3):
            shrink = 1 / (plays + noise / spread)
            known = across(plays * shrink) + 1e-30
            centre = across(total * shrink) / known
            spread = (2 * guess + across(((total - plays * centre) * shrink) ** 2)) / (2 + known)
        evidence = plays + noise / spread
        value = np.maximum(in_proportion(summary.value), 1e-30)
        mean = value * (total + noise / spread * centre) / evidence
        doubt = value * np.sqrt(noise / evidence)
        heat = 0.25 + 0.2 / arm_count
        if summary.remaining is not None:
            heat *= 1.5 * summary.remaining**2 + 1e-6
        urge = doubt * np.exp(-(((highest(mean) - mean) / doubt) ** 2) / (2 * heat))
        return 0.998 * in_proportion(urge) + 0.002 / arm_count
