"""Sums of the plays that have propensities, on which the verdict and the earnings rest."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from manyarms.aggregates.batch import Batch
from manyarms.arrays import Flags, Floats, Integers
from manyarms.domain.basis import Basis
from manyarms.domain.events import CLOCK_SKEW_SECONDS
from manyarms.domain.tallies import timely_total
from manyarms.durations import HOUR
from manyarms.models.stats.counterfactual import reward_powers
from manyarms.models.stats.covariates import covariate_powers
from manyarms.models.stats.earnings import baseline_moments, moved_traffic
from manyarms.models.stats.evidence import longest_shift, period_seconds, stored
from manyarms.models.stats.moments import overlap_weights, powers_of
from manyarms.models.stats.pace import pace_powers
from manyarms.sums import ALL_TIME, WIDTH, Grid, Sums

COMPARISONS = "comparisons"
SINCE_PAUSES = "since_pauses"
COVARIATES = "covariates"
BASELINES = "baselines"

_BASELINE_GRID = Grid(2, 3)
"""By arm, baseline and power of the weight."""
_UPLOAD_SECONDS = 6 * HOUR
"""A judgement of the longest that one upload of late rewards takes."""
_CHUNK = 4096
_HUGE_TERM = 2.0**28
"""A judgement: sums of smaller terms, such as the squares of rewards, round negligibly."""


class Drawn(NamedTuple):
    """Plays that were drawn from the same arms. The tables have a column for each `positions`."""

    rows: Integers
    positions: Integers
    propensities: Floats
    """NaN for an arm that was not eligible."""
    shown: Flags
    weights: Floats
    """The overlap weight against each arm."""


def drawn(batch: Batch, wanted: Flags | None = None) -> Iterator[Drawn]:
    """The plays that can be compared, in order of arm and time."""
    for rows, positions, propensities in batch.draws if batch.basis.missing_is_zero else ():
        shown = positions == batch.arms[rows, None]
        # In 32 bits a probability can round to 0.
        had_chance = (shown & (propensities > 0)).any(axis=1)
        (kept,) = (had_chance if wanted is None else had_chance & wanted[rows]).nonzero()
        kept = kept[np.lexsort((batch.times[rows[kept]], batch.arms[rows[kept]]))]
        for start in range(0, len(kept), _CHUNK):
            chunk = kept[start : start + _CHUNK]
            chances = propensities[chunk].astype(np.float64)
            weights = overlap_weights(chances[shown[chunk]][:, None], np.fmax(chances, 0))
            yield Drawn(rows[chunk], positions, chances, shown[chunk], weights)


def compare(batch: Batch, covariates: Floats | None = None) -> Sums:
    """Laid out for `Evidence`. Periods that are past their lifetime are left out."""
    if not (batch.basis.missing_is_zero and batch.draws):
        return Sums()
    powers, ends = _powers(batch, covariates)
    # A huge reward is a group of its own, so that `Sums` can take it out again exactly.
    alone = np.abs(powers).max(axis=(0, 1)) >= _HUGE_TERM
    powers *= batch.counts
    parts = []
    for plays in drawn(batch):
        rows, oldest = plays.rows, batch.now - lifetime(batch.basis)
        periods = ends[rows] * (ends[rows] + longest_shift(plays.positions) >= oldest)
        keys = np.array([batch.arms[rows], periods, alone[rows] * rows + alone[rows]])
        (starts,) = np.concatenate([[True], (keys[:, 1:] != keys[:, :-1]).any(axis=0)]).nonzero()
        arms, periods, _ = keys[:, starts]

        weights, squares = plays.weights, plays.weights**2
        left, right = powers[..., rows], np.array([weights, squares] * 2 + [weights] * 2)
        groups = pairwise([*starts.tolist(), len(rows)])
        terms = np.array([left[..., a:b] @ right[:, a:b] for a, b in groups]).swapaxes(2, 3)
        # For all time the fifth row is the traffic. By period, the pace takes the first two rows.
        in_all, by_period = both = np.array([terms[:, :5], terms[:, [4, 5, 2, 3, 4]]])
        in_all[:, 4] = np.add.reduceat(_traffic(batch, plays), starts) if covariates is None else 0
        by_period[:, 4] = by_period[periods == ALL_TIME] = 0
        all_time = np.full_like(periods, ALL_TIME)
        parts.append(stored(np.array([all_time, periods]), arms, plays.positions, both))
    return Sums.total(parts)


def _powers(batch: Batch, covariates: Floats | None) -> tuple[Floats, Integers]:
    """Two rows each for all rewards, timely rewards and the pace; and each play's period."""
    wait, (timely, times, delays) = batch.basis.wait_seconds, _timely(batch)
    rewards, per = batch.clipped(np.array([batch.totals, timely])), None
    if other := batch.denominator:
        pairs = (batch.totals, other.totals), (timely, _timely(other)[0])
        per = np.array([batch.scaled_along(*pair) for pair in pairs])
    both = powers_of(rewards, per) if covariates is None else covariate_powers(rewards, covariates)
    powers, ends = np.zeros((6, WIDTH, len(times))), np.full_like(times, ALL_TIME)
    powers[:2] = both[:, :, 0]
    if wait:
        step = period_seconds(wait)
        powers[2:4], ends = both[:, :, 1], (times // step + 1) * step
        if covariates is None:
            to_end = both[0, 0, 1] * (ends - times) / wait
            powers[4:] = pace_powers(to_end, timely != 0, delays / wait)
    return powers, ends


def _timely(batch: Batch) -> tuple[Floats, Integers, Floats]:
    """Each play's total within the wait, the time from which it matures, and its first delay."""
    timely, times, wait = batch.totals.copy(), batch.times.copy(), batch.basis.wait_seconds
    delays = np.zeros(len(times))
    for row, tally in enumerate(batch.plays) if wait else ():
        if not (given := tally.rewards):
            continue
        delays[row] = arrival = given.arrival or 0.0
        # Most often there is one reward, which arrived within the wait.
        if given.arrival is None or arrival > wait or len(given.amounts) > 1:
            timely[row] = timely_total(given, batch.basis)
            delays[row] = max(arrival, next((at for at, amount in given.amounts if amount), 0))
            if timely[row] and arrival > wait:
                # It was uploaded late, so it matures only once the rest of its upload should be in.
                times[row] += int(arrival - wait + min(wait, _UPLOAD_SECONDS))
    return timely, times, delays


def _traffic(batch: Batch, plays: Drawn) -> Floats:
    """For each play and arm, two terms for the earnings and two for the sample ratio.

    The latter are for deferred plays: 1 if the arm was shown, minus its probability; and the
    variance of that.
    """
    terms, counts = np.zeros((*plays.shown.shape, WIDTH)), batch.counts[plays.rows, None, None]
    if (rewards := batch.clipped(batch.totals[plays.rows])).any():
        terms[..., :2] = moved_traffic(plays.propensities, plays.shown) * rewards[:, None, None]
    if (deferred := np.array([batch.plays[row].deferred for row in plays.rows.tolist()])).any():
        chances = np.fmax(plays.propensities[deferred], 0)
        chances /= chances.sum(axis=1, keepdims=True)
        excess = plays.shown[deferred] - chances
        terms[deferred, :, 2:] = np.stack([excess, chances * (1 - chances)], axis=-1)
    return terms * counts


def sum_covariates(batch: Batch) -> Sums:
    """What users did before their decisions."""
    return compare(batch, batch.clipped_covariates) if batch.has_covariates else Sums()


def lifetime(basis: Basis) -> float:
    return basis.wait_seconds + CLOCK_SKEW_SECONDS


def weigh_for_baselines(batch: Batch) -> Sums:
    """What the earnings of an experiment with context rest on."""
    parts = []
    for rows, _, propensities, shown, _ in drawn(batch) if batch.basis.has_context else ():
        powers = reward_powers(batch.clipped(batch.totals[rows])) * batch.counts[rows, None]
        terms = baseline_moments(shown.argmax(axis=1), propensities, powers)
        indices = _BASELINE_GRID.index(*np.ix_(batch.arms[rows], np.arange(2), np.arange(3)))
        parts.append(Sums.of(ALL_TIME, indices.ravel(), terms))
    return Sums.total(parts)


def baselines_by_arm(baselines: Sums, arm_count: int) -> Floats:
    return np.moveaxis(_BASELINE_GRID.table(baselines, arm_count), 0, -1)
