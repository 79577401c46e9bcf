"""Strategies: pure functions from what is known of the arms to a probability for each."""

from manyarms.strategies.base import Rule, Strategy, afresh
from manyarms.strategies.decayed_counts import DecayedCounts
from manyarms.strategies.delays import DELAY_BUCKETS, delay_bucket
from manyarms.strategies.registry import STRATEGIES, AnyStrategy
from manyarms.strategies.sampler import cumulative, draw
from manyarms.strategies.summary import Summary

__all__ = [
    "DELAY_BUCKETS",
    "STRATEGIES",
    "AnyStrategy",
    "DecayedCounts",
    "Rule",
    "Strategy",
    "Summary",
    "afresh",
    "cumulative",
    "delay_bucket",
    "draw",
]
