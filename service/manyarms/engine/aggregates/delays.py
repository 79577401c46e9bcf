"""Histograms of how long decisions took to earn: until the news arrived, and until it happened."""

from manyarms.engine.aggregates.batch import Batch
from manyarms.strategies import DELAY_BUCKETS, delay_bucket
from manyarms.sums import ALL_TIME, Floats, Sums

DELAYS = "delays"


def count_delays(batch: Batch) -> Sums:
    buckets, terms = [], []
    for tally, rewards in batch.earners:
        if rewards.arrival is not None:
            happened = next(delay for delay, amount in rewards.amounts if amount)
            buckets += [delay_bucket(rewards.arrival), delay_bucket(happened)]
            terms += [(tally.count, 0, 0, 0), (0, tally.count, 0, 0)]
    return Sums.of(ALL_TIME, buckets, terms)


def until_arrival(delays: Sums) -> Floats:
    histogram: Floats = delays.by_index(DELAY_BUCKETS)[0]
    return histogram


def until_happening(delays: Sums) -> Floats:
    histogram: Floats = delays.by_index(DELAY_BUCKETS)[1]
    return histogram
