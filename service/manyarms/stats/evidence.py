"""Always-valid evidence that one arm's rate exceeds a multiple of another's.

A gambler stakes a share λ of their wealth on each reward: it grows by λ·r·w·x when arm i earns
r, and shrinks by λ·r·w when arm j does. While x·rate_i ≤ rate_j that game is not in their
favour, so by Ville's inequality they ever multiply their wealth by c with probability at most
1/c. The functions here bound that wealth from below by the running sums, averaged over stakes.
"""

import math

import numpy as np

from manyarms.stats.arrays import Floats, Indices, Mask
from manyarms.stats.sums import Sums

ALPHA = 0.05

# A stake is best at finding a lift of about its own size. The weights say which lifts matter.
STAKES = np.array([0.8, 0.32, 0.125, 0.05, 0.02, 0.008])
LOG_WEIGHTS = np.log([0.04, 0.08, 0.7, 0.1, 0.06, 0.02])

# ln(1 + λy) ≥ λy − cost·y², with one cost for y ≥ 0 and Fan's for −1 ≤ y < 0.
WIN_COST = STAKES**2 / 2
LOSS_COST = -np.log1p(-STAKES) - STAKES


def log_threshold(sums: Sums) -> float:
    return math.log(max(sums.arm_count, 2) / ALPHA)


def log_evidence(sums: Sums, first: Indices, second: Indices, factors: Floats) -> Floats:
    """For each pair of arms, the log of the evidence that factor·rate_first > rate_second."""
    mixed: Floats = np.logaddexp.reduce(_log_wealth(sums, first, second, factors), axis=1)
    return mixed


def proven(sums: Sums, factors: Floats, asked: Mask) -> Mask:
    """Which of the asked pairs [i, j] have shown that factors[i, j]·rate_i > rate_j."""
    return weigh(sums, factors, asked)[0]


def weigh(sums: Sums, factors: Floats, asked: Mask) -> tuple[Mask, Floats]:
    """The pairs that are `proven`, and for each a level that `earned` must pass before it can be.

    The levels hold for as long as totals only rise from 0, since all else lowers the evidence.
    """
    threshold, factors = log_threshold(sums), np.maximum(factors, 1e-100)
    # No stake can do better than exp(lead² / 2·variance), which rules out most pairs cheaply.
    variance = np.maximum(sums.squares * factors**2 + sums.squares.T, 0.0)
    levels = np.where(asked, (sums.earned.T + np.sqrt(2 * threshold * variance)) / factors, np.inf)
    found: Mask = sums.earned > levels
    close = first, second = found.nonzero()
    if len(first):
        log_shares = _log_wealth(sums, first, second, factors[close]) - threshold
        found[close] = np.logaddexp.reduce(log_shares, axis=1) >= 0
        # A real reward changes the unit, and with it the evidence of every pair.
        if sums.binary:
            levels[close] = sums.earned[close] + _least_winnings(log_shares) / factors[close]
    return found, levels


def _least_winnings(log_shares: Floats) -> Floats:
    """What a bet must win, at least, before its stakes' shares of the threshold add up to 1.

    Winning x multiplies a share by exp(λx) at most. Each stake is allotted a part of what is
    missing, mostly by its share, and one of them must outgrow its part.
    """
    shares = np.exp(np.minimum(np.maximum(log_shares, -100), 0))
    reached = shares.sum(axis=1, keepdims=True)
    parts = np.maximum(1 - reached, 0) * (0.9 * shares / reached + 0.1 / len(STAKES))
    least: Floats = (np.log1p(parts / shares) / STAKES).min(axis=1)
    return least


def _log_wealth(sums: Sums, first: Indices, second: Indices, factors: Floats) -> Floats:
    """A row for each pair, and a column for each stake, which starts with its weight."""
    ahead, behind, unit = (first, second, None), (second, first, None), sums.unit
    wins, losses = sums.earned[ahead] / unit, sums.earned[behind] / unit
    win_squares = (sums.squares[ahead] + sums.rounding) / unit / unit
    loss_squares = (sums.squares[behind] + sums.rounding) / unit / unit

    # The wealth rises with the factor, but its bound peaks, so the bound is held at its peak.
    peak = wins / np.maximum(STAKES * win_squares, 1e-100)
    factor = np.where(wins > 0, np.minimum(factors[:, None], peak), factors[:, None])
    cost = WIN_COST * win_squares * factor**2 + LOSS_COST * loss_squares
    if not sums.binary:
        # Real rewards have no bound, so an arm may not have met its large ones yet.
        pooled = (sums.pooled[ahead] + sums.pooled[behind]) / unit / unit
        cost = np.maximum(cost, LOSS_COST * pooled * factor)
    log_wealth: Floats = STAKES * (wins * factor - losses) - cost + LOG_WEIGHTS
    return log_wealth
