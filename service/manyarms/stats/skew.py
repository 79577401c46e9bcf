"""An always-valid check that the plays booked fit the probabilities they were drawn from.

`plays[0]` is each arm's count less its expected count, and `plays[1]` the variance of that.
By Bennett's inequality, exp(λ·excess − (e^λ − 1 − λ)·variance) is a supermartingale.
"""

import math

import numpy as np

from manyarms.stats.arrays import Floats, Indices

FALSE_ALARM_RATE = 1e-4

STAKES = 2.0 ** -np.arange(-1, 11)
COSTS = np.expm1(STAKES) - STAKES


def count_plays(plays: Floats, arms: Indices, vectors: Floats) -> None:
    chances = np.fmax(vectors, 0.0)
    plays[0] += np.bincount(arms, minlength=plays.shape[1]) - chances.sum(axis=0)
    plays[1] += (chances * (1 - chances)).sum(axis=0)


def counts_stray(plays: Floats) -> bool:
    excess, variance = plays[:, :, None]
    log_wealth = STAKES * np.abs(excess) - COSTS * variance
    # Each bet is placed on too many plays and on too few.
    bets = 2 * log_wealth.size
    return bool(np.logaddexp.reduce(log_wealth, axis=None) >= math.log(bets / FALSE_ALARM_RATE))
