"""The cluster-robust variance (Liang and Zeger, 1986), by which a user's visits count together.

Each reward adds x = w·r to its arm's side of a pair. The variance of the pair's score gains the
products of x for different plays of one user, with a minus where their sides differ.

Those products are not sums over plays, so no refund or exclusion could take its share out again.
Instead users are hashed into buckets, and each bucket's total is kept, which is such a sum. The
spread of the totals gives the products without bias (Chamandy and others, Estimating uncertainty
for massive data streams, 2012). With B buckets, chance adds about √(2/B) of Σx² either way.
"""

import math

import numpy as np

from manyarms.arrays import Floats, Integers

MOST_BUCKETS, FEWEST_BUCKETS = 1024, 64
_BUCKETS_OF_ALL_PAIRS = 2**15
"""A limit on cost, since the pairs grow with the square of the number of arms."""
SQUARES = 0
"""A side has this slot for the sum of x², and then one for each bucket."""


def bucket_count(arm_count: Integers | int) -> Integers:
    """A power of two, so that sums in more buckets can be folded into fewer."""
    affordable = 2 ** np.floor(np.log2(_BUCKETS_OF_ALL_PAIRS / np.square(arm_count)))
    counts: Integers = affordable.clip(FEWEST_BUCKETS, MOST_BUCKETS).astype(np.int64)
    return counts


def products(
    pairs: Integers, sides: Integers, slots: Integers, sums: Floats, count: int, buckets: int
) -> Floats:
    """For each side of `count` pairs, shaped (2, 4, count): at 1 its own, at 2 those across."""
    used = np.bincount(pairs, minlength=count) > 0
    shape = 2, int(used.sum()), 1 + buckets
    columns = np.where(slots == SQUARES, 0, 1 + (slots & buckets - 1))
    cells = (sides * shape[1] + (used.cumsum() - 1)[pairs]) * shape[2] + columns
    table = np.bincount(cells, sums, math.prod(shape)).astype(np.float64).reshape(shape)
    totals = table[..., 1:]
    totals -= totals.mean(axis=-1, keepdims=True)
    covariances = np.einsum("ipb,jpb->ijp", totals, totals) * buckets / (buckets - 1)
    rows = np.zeros((2, 4, count))
    rows[:, 1, used] = covariances[[0, 1], [0, 1]] - table[..., SQUARES]
    rows[:, 2, used] = covariances[0, 1]
    return rows


def with_products(own: Floats, rival: Floats, products: Floats) -> Floats:
    """The moments `own` with a third row: the products as multiples of the squares.

    In that form the row also serves the matured plays. There it errs high, since products grow
    with the square of a user's visits. A ratio also has its denominators' products, at 0 and 3,
    or a user with many events of the value 0 would go unnoticed.
    """
    row = np.zeros(products.shape)
    for squares, on_own_side, across in (2, 1, 2), (0, 0, 3):
        first, second = (np.where(s[1, squares] > 0, s[1, squares], np.inf) for s in (own, rival))
        row[1] += products[on_own_side] / first
        row[2] += products[across] / np.sqrt(first * second)
    return np.concatenate([own, [row]])
