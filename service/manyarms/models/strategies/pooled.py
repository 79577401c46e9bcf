"""What the arms' rewards say when taken together."""

from typing import NamedTuple

import numpy as np

from manyarms.arrays import TINY, Floats, across, highest
from manyarms.models.strategies.summary import Summary

# These three only guard against dividing by zero and against rounding errors.
_FEWEST_PLAYS = 1e-9
_NEGLIGIBLE = 1e-9
LEAST_VARIANCE = 1e-15

HIGHEST_BUYING_RATE = 0.5
"""If more plays than this earn something, the rewards are not taken for orders. A judgement."""


class Pooled(NamedTuple):
    """Rewards in units of their own typical size, so that cents and dollars look the same."""

    total: Floats
    """Each arm's sum of rewards."""
    plays: Floats
    """Of all arms together; more than 0."""
    mean: Floats
    variance: Floats
    """Of one reward about its arm's mean; more than 0."""
    unit: Floats

    def or_else(self, whole: "Pooled") -> "Pooled":
        """Arms that have earned nothing give no scale, so they take that of the `whole`."""
        is_blank = self.unit < _NEGLIGIBLE * whole.unit
        rest = (np.where(is_blank, *pair) for pair in zip(whole[1:], self[1:], strict=True))
        return Pooled(self.total * ~is_blank, *rest)


def pool(summary: Summary) -> Pooled:
    """Pools the arms. While plays are few, the variance leans on the spread of all rewards."""
    plays = np.maximum(summary.plays, _FEWEST_PLAYS)
    # Refunds can leave a sum of squares a rounding error below 0.
    all_plays, all_squares = across(plays), np.maximum(across(summary.squares), 0)
    unit = np.sqrt(all_squares / all_plays) + highest(np.abs(summary.total) / plays) + TINY
    total = summary.total / unit
    mean = across(total) / all_plays
    explained = across(total * total / plays)
    squares = np.maximum(all_squares / unit / unit, explained)
    overall = squares / all_plays - mean * mean
    played = across(np.minimum(plays, 1))
    variance = (squares - explained + played * overall) / all_plays
    return Pooled(total, all_plays, mean, np.maximum(variance, LEAST_VARIANCE), unit)


def split_revenue(pooled: Pooled, successes: Floats) -> tuple[Pooled, Pooled]:
    """What each arm would have earned had every order been of the mean size, and the rest.

    The rest is everything, unless most plays earn nothing and the mean reward is above 0. Both
    parts keep the mean of the whole, as the scale of how much arms may differ.
    """
    count = across(successes)
    rate = count / pooled.plays
    mean = np.maximum(pooled.mean, 0) * (rate < HIGHEST_BUYING_RATE)
    order = mean * pooled.plays / np.maximum(count, 1)
    variance = np.clip(order * order * rate * (1 - rate), LEAST_VARIANCE, pooled.variance)
    buying = Pooled(order * successes, pooled.plays, mean, variance, pooled.unit)
    rest = np.maximum(pooled.variance - variance, LEAST_VARIANCE)
    return buying, pooled._replace(total=pooled.total - buying.total, variance=rest)
