"""Ways to fill a contest."""

import numpy as np

from manyarms.stats import Contest

TWO, THREE = np.ones(2, bool), np.ones(3, bool)


def book(contest, counts, vector=None, old=0.0, new=1.0):
    """Credits counts[i] rewards to arm i, drawn from `vector` or an even split, and judges."""
    arms = np.repeat(np.arange(len(counts)), counts)
    vector = np.full(len(counts), 1 / len(counts)) if vector is None else vector
    ones = np.ones(len(arms))
    contest.credit(arms, np.tile(vector, (len(arms), 1)), old * ones, new * ones)
    contest.judge(np.ones(len(counts), bool))
    return contest


def clicks(*counts, vector=None):
    return book(Contest(len(counts), binary=True), counts, vector)
