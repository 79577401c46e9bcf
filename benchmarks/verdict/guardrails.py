"""Guardrails in many simulated runs at once, judged by the service's own test."""

import numpy as np
from scipy.stats import lognorm

from benchmarks.verdict.worlds import EVEN, clicks
from manyarms.durations import HOUR, MINUTE, WEEK
from manyarms.models.stats.guardrails import Guardrail
from manyarms.models.stats.moments import pair_moments
from manyarms.models.stats.pace import Pace, pace_powers

# Each is a rate, whether lower is better, and whether it is binary. The last is revenue.
FIVE = [
    (0.03, True, True),
    (0.002, True, True),
    (0.4, True, True),
    (0.1, False, True),
    (0.03, False, False),
]


def looks(visitors):
    """The visitors between one look and the next: 20 at first, and then 2% of those so far."""
    seen = 0
    while seen < visitors:
        yield (step := max(20, seen // 50))
        seen += step


def first_breaches(rates, shares, guardrail, steps, runs, random, arriving=1.0):
    """Shaped (runs, arms): an arm's visitors when it is first shown to breach, or infinity.

    Before each look, the share `arriving` of the outstanding rewards comes in.
    """
    shape = runs, len(shares)
    totals, outstanding, found = np.zeros((4, *shape)), np.zeros(shape, int), np.full(shape, np.inf)
    for step in steps:
        plays = random.multinomial(step, shares, runs)
        outstanding += random.binomial(plays, rates)
        outstanding -= (arrived := random.binomial(outstanding, arriving))
        earned = squares = arrived
        if not guardrail.binary:
            owners = np.repeat(np.arange(arrived.size), arrived.ravel())
            orders = random.lognormal(3, 1, len(owners))
            earned, squares = (
                np.bincount(owners, each, arrived.size).reshape(shape)
                for each in (orders, orders**2)
            )
        totals += [plays, earned, squares, arrived]
        breached = guardrail.judge(pair_moments(np.broadcast_to(shares, shape), totals)).breached
        found = np.where(breached, np.minimum(found, totals[0]), found)
    return found


def false_alarms(shares, tolerance, visitors, runs, random, arriving=1.0):
    """The share of runs in which any of five guardrails pauses any of some equal arms."""
    found = [
        first_breaches(
            rate,
            shares,
            Guardrail(tolerance, lower, binary, len(FIVE)),
            looks(visitors),
            runs,
            random,
            arriving,
        )
        for rate, lower, binary in FIVE
    ]
    return np.isfinite(found).any(axis=(0, 2)).mean()


def hours_to_pause(rates, median_hours, weekly_visitors, runs, random):
    """Within the week's wait, for each run: were all rewards taken to be in, and by default.

    Delays are log-normal (σ 1.5) and the tolerance is 5%. The first look is after a minute, and
    each later one after 5% more. Times are in weeks.
    """
    times, edges = np.geomspace(MINUTE / WEEK, 1, 190), np.geomspace(1e-8, 1, 400)
    shares = lognorm.cdf(edges * WEEK / HOUR, 1.5, scale=np.vstack(median_hours))
    per_week = np.diff(shares / shares[:, -1:]) * np.vstack(rates) * weekly_visitors / 2
    delays = np.sqrt(edges[1:] * edges[:-1])
    due = np.maximum(times[:, None, None] - delays, 0) * per_week
    # Delays between the same two cutoffs add the same to the pace, so they are drawn together.
    kinds, kind = np.unique(pace_powers(0 * delays, True, delays), axis=-1, return_inverse=True)
    expected = np.diff(due @ np.eye(kinds.shape[-1])[kind], axis=0, prepend=0)

    guardrail, paused = Guardrail(0.05, False, True, 1), np.full((2, runs), np.inf)
    arrived = np.zeros((runs, *expected.shape[1:]))
    for time, new in zip(times, expected, strict=True):
        arrived += random.poisson(new, arrived.shape)
        sales, ages = arrived.sum(axis=-1), np.full((runs, 2), time / 2)
        late = np.einsum("abk,rik->abri", kinds, arrived) / sales.clip(1)
        least = Pace(ages, 1, late, sales).least_arrived().min(axis=1, keepdims=True)
        so_far = pair_moments(EVEN, clicks(np.maximum(time * weekly_visitors / 2, sales), sales))
        shown = [guardrail.judge(so_far, 0 * so_far, 1, share).breached for share in (1, least)]
        paused = np.minimum(paused, np.where(np.array(shown)[..., 1], time * WEEK / HOUR, np.inf))
    return paused


def visitors_to_warn(rate, runs, random):
    """For each run, those of an arm that sells nothing beside a control that sells at this rate."""
    grave = Guardrail(0, False, True, 1).grave()
    return first_breaches([rate, 0], EVEN, grave, looks(50_000), runs, random)[:, 1]


def visitors_to_pause(guardrail_count, runs, random):
    """For each run, those of an arm whose error rate is 9% against 3%, at a tolerance of 10%."""
    guardrail = Guardrail(0.1, True, True, guardrail_count)
    return first_breaches([0.03, 0.09], [0.5, 0.5], guardrail, looks(10_000), runs, random)[:, 1]
