"""Sticky tests of a shop's customers, with and without what they spent before."""

from pathlib import Path

import numpy as np

from benchmarks.verdict.worlds import Random, look
from manyarms.arrays import Floats, Integers
from manyarms.models.stats.covariates import adjusted, covariate_powers
from manyarms.models.stats.moments import pair_moments, powers_of
from manyarms.models.strategies.race import TRAILING_WEIGHT

LOOKS, TEST_DAYS, HALF_LIFE_DAYS, KEPT_DAYS = 100, 60, 60, 180


def spending(customers: Integers, days: Floats, amounts: Floats) -> tuple[Floats, Floats]:
    """Each customer's faded total as the service keeps it on day 0, and their total in the test."""
    faded = amounts * 2 ** (days / HALF_LIFE_DAYS) * ((days < 0) & (days > -KEPT_DAYS))
    during = amounts * ((days >= 0) & (days < TEST_DAYS))
    return np.bincount(customers, faded), np.bincount(customers, during)


def cdnow(path: Path) -> tuple[Floats, Floats]:
    """All customers of CDNOW_master.txt, in a test from 1 October 1997."""
    customers, dates, _, amounts = np.loadtxt(path, skiprows=1, unpack=True)
    stamps = [f"{d // 10_000}-{d // 100 % 100:02}-{d % 100:02}" for d in dates.astype(int).tolist()]
    days = (np.array(stamps, "datetime64[D]") - np.datetime64("1997-10-01")).astype(float)
    return spending(customers.astype(int) - 1, days, amounts)


def regulars(random: Random, count: int = 50_000) -> tuple[Floats, Floats]:
    """Each has their own rate of orders, two a month on average, and their own usual size."""
    span = KEPT_DAYS + TEST_DAYS
    customers = np.arange(count).repeat(random.poisson(random.gamma(2, 1 / 30, count) * span))
    amounts = random.lognormal(3.5, 0.5, count)[customers] * random.lognormal(
        0, 0.5, len(customers)
    )
    return spending(customers, random.uniform(-KEPT_DAYS, TEST_DAYS, len(customers)), amounts)


def run(
    shop: tuple[Floats, Floats],
    lift: float,
    visitors: int,
    runs: int,
    random: Random,
    *,
    adjusts: bool = True,
    race: bool = False,
    lag: int = 0,
) -> tuple[Floats, Floats]:
    """For each run, the visitors until an arm wins, and whether an interval ever missed the lift.

    With a `lag`, half of every reward comes that many looks late, and a win waits as long. The
    rewards then also double over the test.
    """
    size, runs_of = visitors // LOOKS, np.arange(runs)[:, None] * 2
    whole = [np.zeros((2, 2, 4, runs, 2, 2))]
    won_at, missed = np.full(runs, np.inf), np.zeros(runs, np.bool_)
    standings, early = look(whole[0][0]), [whole[0]]

    def sums(rewards: Floats) -> Floats:
        powers = powers_of(rewards)[0], covariate_powers(rewards, past)[0]
        cells = (runs_of + arms).ravel()
        totals = [[np.bincount(cells, one.ravel(), 2 * runs) for one in kind] for kind in powers]
        return np.array([pair_moments(chances, np.reshape(t, (4, -1, 2))) for t in totals])

    def moments(both: Floats) -> Floats:
        return adjusted(both, both.swapaxes(-1, -2)) if adjusts else both[0]

    for step in range(1, LOOKS + 1):
        weights = np.where(standings.trailing, TRAILING_WEIGHT, 1) if race else np.ones((runs, 2))
        chances = weights / weights.sum(axis=1, keepdims=True)
        arms = (random.random((runs, size)) < chances[:, 1:]).astype(int)
        drawn = random.integers(len(shop[0]), size=(runs, size))
        past = shop[0][drawn]
        rewards = shop[1][drawn] * (1 + lift * arms) * (1 + bool(lag) * step / LOOKS)
        whole.append(whole[-1] + sums(rewards))
        early.append(early[-1] + sums(rewards / 2) if lag else whole[-1])
        old = max(step - lag, 0)
        so_far, matured = moments(whole[old] + early[-1] - early[old]), moments(whole[old])
        standings = look(so_far, matured.copy, standings.wins, binary=False)
        won_at = np.minimum(won_at, np.where(standings.beaten.any(axis=1), step * size, np.inf))
        true_ratios = np.array([[1, 1 / (1 + lift)], [1 + lift, 1]])
        missed |= standings.shown(so_far, true_ratios)[:, [0, 1], [1, 0]].any(axis=1)
    return won_at, missed
