"""Histograms of how long decisions took to earn: until the news arrived, and until it happened."""

import numpy as np

from manyarms.aggregates.batch import Batch
from manyarms.arrays import Floats
from manyarms.models.strategies.delays import DELAY_BUCKETS, delay_bucket
from manyarms.sums import ALL_TIME, WIDTH, Sums

DELAYS = "delays"
_COLUMNS = np.eye(2, WIDTH)


def count_delays(batch: Batch) -> Sums:
    counts, delays = [], []
    for play, rewards in batch.earners:
        if rewards.arrival is not None:
            counts.append(play.count)
            first = next((delay for delay, amount in rewards.amounts if amount), 0.0)
            delays.append((rewards.arrival, first))
    if not counts:
        return Sums()
    return Sums.of(ALL_TIME, delay_bucket(delays), np.multiply.outer(counts, _COLUMNS))


def histograms(delays: Sums) -> Floats:
    """Two rows: until the news arrived, and until it happened."""
    return delays.by_index(DELAY_BUCKETS)[:2]
