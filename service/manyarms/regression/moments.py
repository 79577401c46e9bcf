"""All that is learned from requests' features, as one table of sums.

Each arm has Σx and Σxy. Each of the first arms also has its Σxxᵀ, and the rest share one, so that a
catalogue takes room in proportion to its items times the columns, and not their square.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manyarms.regression.distributions import PLACES, Distributions, value_sums
from manyarms.regression.encoding import (
    COLUMNS,
    MAX_ATTRIBUTES,
    MAX_DEGREE,
    NUMERIC_COLUMNS,
    Encoded,
)
from manyarms.regression.priors import Columns
from manyarms.strategies.arrays import Floats, Indices
from manyarms.strategies.periods import groups
from manyarms.sums import WIDTH, Sums

OWN_COVARIANCES = 32
MAX_POSITION = 2**16
"""The plays of later arms are left out. Those arms are still judged by what others have shown."""

_ONE, _REWARD = NUMERIC_COLUMNS - 2, NUMERIC_COLUMNS - 1
"""Columns that no attribute has. They give each arm's plays, total reward and squared rewards."""
_PAIRS = COLUMNS * (COLUMNS + 1) // 2
# Where each part of the table begins, counted in single sums.
_OF_ARMS = WIDTH * MAX_ATTRIBUTES * PLACES
_OF_PAIRS = _OF_ARMS + 2 * COLUMNS * MAX_POSITION


def moment_sums(period: int, arms: ArrayLike, inputs: Sequence[bytes], sums: Floats) -> Sums:
    """What some decisions add. Linear in `sums`, their changes of plays, total and squares."""
    shown, encoded = np.asarray(arms, np.intp), Encoded.from_bytes(inputs)
    columns = encoded.known_columns()
    rows = encoded.rows(columns)
    plays, totals, squares = sums[:, :3].T * (shown < MAX_POSITION)
    terms = np.empty((len(rows), len(columns) + 2, 2))
    terms[:, :-2] = rows[:, :, None] * np.stack([plays, totals], axis=1)[:, None]
    terms[:, -2:] = np.stack([plays, totals, 0 * plays, squares], axis=1).reshape(-1, 2, 2)
    order = shown.argsort(kind="stable")
    played, starts = np.unique(shown[order], return_index=True)
    cells = np.append(columns, [_ONE, _REWARD]) * MAX_POSITION + played[:, None] % MAX_POSITION
    places: list[Indices] = [np.add.outer(_OF_ARMS + 2 * cells, [0, 1]).ravel()]
    values = [np.add.reduceat(terms[order], starts).ravel()]
    high, low = np.tril_indices(len(columns))
    pairs = _pair(columns[high], columns[low])
    for group, own in groups(np.minimum(shown, OWN_COVARIANCES).astype(np.float64)):
        places.append(_OF_PAIRS + int(group) * _PAIRS + pairs)
        values.append(((rows[own].T * plays[own]) @ rows[own])[high, low])
    indices, lanes = np.divmod(np.concatenate(places), WIDTH)
    spread = np.concatenate(values)[:, None] * np.eye(WIDTH)[lanes]
    of_values, counts = value_sums(encoded, sums[:, 0])
    return Sums.of(period, np.concatenate([of_values, indices]), np.concatenate([counts, spread]))


class Moments(NamedTuple):
    """The sums about each arm's own means, so that an arm's level says nothing of its slopes."""

    distributions: Distributions
    columns: Columns
    plays: Floats
    rewards: Floats
    """Each arm's mean."""
    means: Floats
    """A row for each arm."""
    products: Floats
    """Likewise, Σ(x − x̄)(y − ȳ)."""
    scatter: Floats
    """Σ(x − x̄)(x − x̄)ᵀ for each arm that has its own, and then for all the others."""
    residual: float
    """Σ(y − ȳ)² of all arms."""


def read(names: Sequence[str], arm_count: int, indices: Indices, sums: Floats) -> Moments:
    """From the table's rows, in order and each once."""
    of_arms, of_pairs = indices.searchsorted([_OF_ARMS // WIDTH, _OF_PAIRS // WIDTH])
    distributions = Distributions(names, indices[:of_arms], sums[:of_arms])
    # A row holds one column's two sums for two arms.
    in_column, arms = np.divmod(2 * (indices[of_arms:of_pairs] - _OF_ARMS // WIDTH), MAX_POSITION)
    is_seen = np.bincount(in_column, minlength=COLUMNS) > 0
    owners = np.full(COLUMNS, -1)
    owners[:_ONE] = np.arange(_ONE) % max(len(names), 1)
    owners[distributions.categories % COLUMNS] = distributions.categories // COLUMNS
    (columns,) = (is_seen & (owners >= 0)).nonzero()
    # The last place takes the columns that are no longer in use.
    place = np.full(COLUMNS, len(columns) + 2)
    place[np.append(columns, [_ONE, _REWARD])] = np.arange(len(columns) + 2)
    table = np.zeros((len(columns) + 3, max(arm_count, arms.max(initial=0)) // 2 + 1, WIDTH))
    table[place[in_column], arms // 2] = sums[of_arms:of_pairs]
    by_plays, by_rewards = table.reshape(len(table), -1, 2)[:-1, :arm_count].T
    plays = np.where(by_plays[:, -2] > 1e-6, by_plays[:, -2], 0)
    share = np.divide(1, plays, out=np.zeros(arm_count), where=plays > 0)
    means, totals = by_plays[:, :-2] * share[:, None], by_rewards[:, -2]
    products = (by_rewards[:, :-2] - means * totals[:, None]) * (plays > 0)[:, None]
    scatter = _squares(columns, min(arm_count, OWN_COVARIANCES + 1), indices, sums)
    for group, square in enumerate(scatter):
        own = slice(group, None if group == OWN_COVARIANCES else group + 1)
        square -= (means[own].T * plays[own]) @ means[own]
    residual = float((by_rewards[:, -1] - totals**2 * share) @ (plays > 0))
    kinds = np.where(columns < _ONE, columns // max(len(names), 1), MAX_DEGREE)
    return Moments(
        distributions,
        Columns(columns, owners[columns], kinds),
        plays,
        totals * share,
        means,
        products,
        scatter,
        residual,
    )


def _squares(columns: Indices, count: int, indices: Indices, sums: Floats) -> Floats:
    squares = np.zeros((count, len(columns), len(columns)))
    high, low = np.tril_indices(len(columns))
    places = _OF_PAIRS + np.arange(count)[:, None] * _PAIRS + _pair(columns[high], columns[low])
    wanted, lanes = np.divmod(places, WIDTH)
    found = indices.searchsorted(wanted) % max(len(indices), 1)
    squares[:, high, low] = squares[:, low, high] = sums[found, lanes] * (indices[found] == wanted)
    return squares


def _pair(high: Indices, low: Indices) -> Indices:
    return high * (high + 1) // 2 + low
