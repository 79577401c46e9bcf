"""What the sequential test rests on: sums for each pair of arms that met in a draw."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from manyarms import stats
from manyarms.engine.aggregates.basis import Basis
from manyarms.engine.aggregates.batch import Batch
from manyarms.engine.aggregates.tallies import Tally, clipped, timely_total
from manyarms.learning import PROPENSITY
from manyarms.sums import ALL_TIME, Sums

COMPARISONS = "comparisons"
SINCE_PAUSES = "since_pauses"

_UPLOAD_SECONDS = 6 * 3600
_NOT_ELIGIBLE = np.array(np.nan, PROPENSITY).tobytes()


def compare(batch: Batch, starts: Iterable[tuple[int, int]] = ()) -> Sums:
    """Each of `starts` is an arm, and the second before which it is to meet no other."""
    if (plays := plays_of(batch, starts)) is None:
        return Sums()
    return stats.comparison_sums(plays, batch.basis.wait_seconds, batch.now)


def plays_of(batch: Batch, starts: Iterable[tuple[int, int]] = ()) -> stats.Plays | None:
    """Those that can be compared, if there are any."""
    basis = batch.basis
    rows = [row for row, tally in enumerate(batch.plays) if tally.propensities]
    if not (rows and basis.missing_is_zero):
        return None
    tallies = [batch.plays[row] for row in rows]
    rewards, times = np.zeros((2, len(rows))), batch.times[rows]
    for row, tally in enumerate(tallies):
        if given := tally.rewards:
            totals = given.total, timely_total(given, basis)
            rewards[:, row] = [given.weight * clipped(total, basis) for total in totals]
            if totals[1] and given.arrival and given.arrival > basis.wait_seconds:
                times[row] += _postponement(given.arrival, basis.wait_seconds)
    propensities = propensities_of(tallies)
    for arm, start in starts:
        propensities[batch.times[rows] < start, arm : arm + 1] = np.nan
    return stats.Plays(
        count=batch.sums[rows, 0],
        time=times,
        arm=batch.arms[rows],
        propensities=propensities,
        reward=rewards[0],
        timely_reward=rewards[1],
        deferred=np.array([each.deferred for each in tallies]),
    )


def propensities_of(tallies: Sequence[Tally]) -> NDArray[np.float32]:
    """Shaped (tallies, arms). Arms that were added after a decision were not eligible in it."""
    vectors = [each.propensities or b"" for each in tallies]
    padding = _NOT_ELIGIBLE * (max(map(len, vectors)) // PROPENSITY.itemsize)
    joined = b"".join([each + padding[len(each) :] for each in vectors])
    return np.frombuffer(bytearray(joined), PROPENSITY).reshape(len(tallies), -1)


def _postponement(arrival: float, wait_seconds: float) -> int:
    """A reward uploaded after the wait matures a while later: the rest of its upload may follow."""
    return int(arrival - wait_seconds + min(wait_seconds, _UPLOAD_SECONDS))


def compare_since_pauses(batch: Batch) -> Sums:
    """What a guardrail judges an arm by, once it has paused it."""
    return compare(batch, batch.basis.pauses) if batch.basis.pauses else Sums()


def next_maturing(comparisons: Sums, basis: Basis, now: float) -> float:
    """When more of the plays so far will have waited long enough to be judged."""
    periods = comparisons.between(max(now - basis.wait_seconds, ALL_TIME + 1)).rows()[0]
    return max(periods[0] + basis.wait_seconds, now + 1) if len(periods) else math.inf


def lifetime(basis: Basis) -> float:
    return stats.horizon(basis.wait_seconds)
