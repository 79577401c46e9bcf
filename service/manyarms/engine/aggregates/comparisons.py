"""What the sequential test rests on: sums for each pair of arms that met in a draw."""

import numpy as np

from manyarms import stats
from manyarms.engine.aggregates.basis import Basis
from manyarms.engine.aggregates.batch import Batch
from manyarms.engine.aggregates.tallies import clipped, timely_total
from manyarms.learning import PROPENSITY
from manyarms.sums import Sums

COMPARISONS = "comparisons"

_NOT_ELIGIBLE = np.array(np.nan, PROPENSITY).tobytes()


def compare(batch: Batch) -> Sums:
    basis = batch.basis
    rows = [row for row, tally in enumerate(batch.plays) if tally.propensities]
    if not (rows and basis.missing_is_zero):
        return Sums()
    tallies = [batch.plays[row] for row in rows]
    vectors = [each.propensities or b"" for each in tallies]
    # Arms that were added after a decision were not eligible in it.
    padding = _NOT_ELIGIBLE * (max(map(len, vectors)) // PROPENSITY.itemsize)
    joined = b"".join([each + padding[len(each) :] for each in vectors])
    rewards = np.zeros((2, len(rows)))
    for row, tally in enumerate(tallies):
        if given := tally.rewards:
            totals = given.total, timely_total(given, basis)
            rewards[:, row] = [given.weight * clipped(total, basis) for total in totals]
    plays = stats.Plays(
        count=batch.sums[rows, 0],
        time=batch.times[rows],
        arm=batch.arms[rows],
        propensities=np.frombuffer(joined, PROPENSITY).reshape(len(rows), -1),
        reward=rewards[0],
        timely_reward=rewards[1],
        deferred=np.array([each.deferred for each in tallies]),
    )
    return stats.comparison_sums(plays, basis.wait_seconds, batch.now)


def lifetime(basis: Basis) -> float:
    return stats.horizon(basis.wait_seconds)
