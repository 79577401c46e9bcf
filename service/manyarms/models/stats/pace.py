"""How many of an arm's rewards may still be on their way, judging by those that have come.

Let F(t) be the share of rewards that come within t of their decision. For exponential, Weibull,
gamma, log-normal and log-logistic delays, log F is concave in log t: no doubling of a play's age
multiplies its rewards by more than the last one did. So the last doubling, repeated up to the end
of the wait, bounds what can still come. The plays' mean age stands in for each one's own.

Times are in units of the wait, and w is a play's overlap weight. The pace is eight sums: first w
times the time to the end of the play's period, then w of the first rewards later than each cutoff.
"""

from typing import NamedTuple

import numpy as np

from manyarms.arrays import Flags, Floats
from manyarms.models.stats.moments import NEGLIGIBLE

_CUTOFFS = 4.0 ** np.arange(-7, 0)
"""Rewards before the first count as coming at once. Of a week, it is 37 seconds."""
_CHANCE_ERRORS = 3.0
"""Equal paces differ by more standard errors than this in 3 of 1,000 looks."""


def pace_powers(to_period_end: Floats, earned: Flags, delays: Floats) -> Floats:
    """What w is multiplied by, shaped (2, 4, plays)."""
    return np.array([to_period_end, *(earned & (delays > _CUTOFFS[:, None]))]).reshape(2, 4, -1)


class Pace(NamedTuple):
    """Tables of each arm against each rival."""

    ages: Floats
    """The mean age of the pair's plays that have not matured."""
    immature: Floats
    """Their share of all plays."""
    late: Floats
    """Their pace over their rewards: for each cutoff, the share that came later."""
    rewards: Floats
    """How many the arm has had."""

    def early(self) -> Floats:
        """The share of the rewards that took under half the age. By concavity this errs low."""
        late = self.late.reshape(-1, *self.ages.shape)[1:].clip(0, 1)
        logs = np.log1p(-late * self.rewards / (self.rewards + 1))
        steps = np.log2(np.maximum(self.ages / 2, _CUTOFFS[0]) / _CUTOFFS[:, None, None]) / 2
        share: Floats = np.exp((logs * np.maximum(1 - np.abs(steps), 0)).sum(axis=0))
        return share

    def least_arrived(self) -> Floats:
        """A lower bound on the share of the rewards that has come."""
        doublings = np.log2(2 / self.ages.clip(_CUTOFFS[0], 1))
        share: Floats = 1 - self.immature + self.immature * self.early() ** doublings
        return share

    def expected_gain(self) -> Floats:
        """The log of the factor by which the arm will still gain on the rival.

        It is taken as exponential, with the bound at four times its mean: its 98th percentile. It
        is shrunk towards 0 as by James and Stein, since arms with the same delays gain nothing.
        """
        early, counts = self.early(), np.maximum(self.rewards, NEGLIGIBLE)
        pooled = (counts * early + (counts * early).T) / (counts + counts.T)
        by_chance = _CHANCE_ERRORS**2 * pooled * (1 - pooled) * (1 / counts + 1 / counts.T)
        shown = 1 - by_chance / np.maximum((early - early.T) ** 2, NEGLIGIBLE**2)
        logs = np.log(self.least_arrived())
        gain: Floats = (logs.T - logs) / 4 * np.maximum(shown, 0)
        return gain
