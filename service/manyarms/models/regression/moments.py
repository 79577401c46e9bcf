"""All that is learned from requests' features, as one table of sums.

Each arm has Σx and Σxy. Each of the first arms also has its Σxxᵀ, and the rest share one, so that a
catalogue takes room in proportion to its items times the columns, and not their square.

The indices of one period have room for 65,536 arms. Each further 65,536 are on a page of their own,
whose number is added to the period.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manyarms.arrays import Floats, Indices
from manyarms.models.regression import encoding
from manyarms.models.regression.encoding import COLUMNS, NUMERIC_COLUMNS, Distributions, Encoded
from manyarms.models.regression.priors import Columns
from manyarms.models.strategies.periods import groups
from manyarms.sums import END_OF_TIME, WIDTH, Grid, Sums

OWN_COVARIANCES = 32
"""A bound on memory. With none, the `spend` world of benchmarks/features loses a third more."""

_PAGE = 2**16
_ONE, _REWARD = NUMERIC_COLUMNS - 2, NUMERIC_COLUMNS - 1
"""Columns that no attribute has. They give each arm's plays, total reward and squared rewards."""
_PAIRS = COLUMNS * (COLUMNS + 1) // 2
# Where each part of the table begins, counted in single sums.
_OF_ARMS = WIDTH * encoding.MAX_ATTRIBUTES * encoding.PLACES
_OF_PAIRS = _OF_ARMS + 2 * COLUMNS * _PAGE
_BY_ARM = Grid(_PAGE, 2, start=_OF_ARMS)
"""By column, arm, and whether it is Σx or Σxy."""
_BY_PAIR = Grid(_PAIRS, start=_OF_PAIRS)
"""By the arm whose Σxxᵀ it is, and pair of columns."""


def period_seconds(half_life: float | None) -> int:
    """The length of the periods by which sums are kept. Without a half-life, there is only one."""
    return max(int(2 * half_life), 1) if half_life else END_OF_TIME


def moment_sums(period: int, arms: ArrayLike, inputs: Sequence[bytes], sums: Floats) -> Sums:
    """What some decisions add. Linear in `sums`, their changes of plays, total and squares."""
    shown, encoded = np.asarray(arms, np.intp), Encoded.from_bytes(inputs)
    columns = encoded.known_columns()
    rows = encoded.rows(columns)
    plays, totals, squares = sums[:, :3].T
    terms = np.empty((len(rows), len(columns) + 2, 2))
    terms[:, :-2] = rows[:, :, None] * np.stack([plays, totals], axis=1)[:, None]
    terms[:, -2:] = np.stack([plays, totals, 0 * plays, squares], axis=1).reshape(-1, 2, 2)
    order = shown.argsort(kind="stable")
    played, starts = np.unique(shown[order], return_index=True)
    pages, on_page = np.divmod(played, _PAGE)
    stored = np.append(columns, [_ONE, _REWARD])
    places = [_BY_ARM.index(stored[:, None], on_page[:, None, None], [0, 1]).ravel()]
    values = [np.add.reduceat(terms[order], starts).ravel()]
    high, low = np.tril_indices(len(columns))
    pairs = _pair(columns[high], columns[low])
    for group, own in groups(np.minimum(shown, OWN_COVARIANCES).astype(np.float64)):
        places.append(_BY_PAIR.index(int(group), pairs))
        values.append(((rows[own].T * plays[own]) @ rows[own])[high, low])
    indices, lanes = np.divmod(np.concatenate(places), WIDTH)
    spread = np.concatenate(values)[:, None] * np.eye(WIDTH)[lanes]
    of_values, counts = encoding.value_sums(encoded, sums[:, 0])
    periods = np.full(len(indices) + len(of_values), period)
    periods[: len(places[0])] += pages.repeat(2 * len(stored))
    return Sums.of(periods, np.concatenate([indices, of_values]), np.concatenate([spread, counts]))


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


def read(names: Sequence[str], arm_count: int, by_page: Sums) -> Moments:
    """From the sums of all periods together, with the page's number in place of the period."""
    pages, indices, sums = by_page.rows()
    first_page = slice(pages.searchsorted(1))
    start, stop = indices[first_page].searchsorted([_OF_ARMS // WIDTH, _OF_PAIRS // WIDTH])
    distributions = Distributions(names, indices[:start], sums[:start])
    of_arms = np.r_[start:stop, first_page.stop : len(pages)]
    # A row holds one column's two sums for two arms.
    in_column, arms, _ = _BY_ARM.coordinates(indices[of_arms] * WIDTH)
    arms += pages[of_arms] * _PAGE
    is_seen = np.bincount(in_column, minlength=COLUMNS) > 0
    owners = np.full(COLUMNS, -1)
    owners[:_ONE] = np.arange(_ONE) % max(len(names), 1)
    owners[distributions.categories % COLUMNS] = distributions.categories // COLUMNS
    (columns,) = (is_seen & (owners >= 0)).nonzero()
    # The last place takes the columns that are no longer in use.
    place = np.full(COLUMNS, len(columns) + 2)
    place[np.append(columns, [_ONE, _REWARD])] = np.arange(len(columns) + 2)
    table = np.zeros((len(columns) + 3, max(arm_count, arms.max(initial=0)) // 2 + 1, WIDTH))
    table[place[in_column], arms // 2] = sums[of_arms]
    by_plays, by_rewards = table.reshape(len(table), -1, 2)[:-1, :arm_count].T
    plays = np.where(by_plays[:, -2] > 1e-6, by_plays[:, -2], 0)
    share = np.divide(1, plays, out=np.zeros(arm_count), where=plays > 0)
    means, totals = by_plays[:, :-2] * share[:, None], by_rewards[:, -2]
    products = (by_rewards[:, :-2] - means * totals[:, None]) * (plays > 0)[:, None]
    group_count = min(arm_count, OWN_COVARIANCES + 1)
    scatter = _squares(columns, group_count, indices[first_page], sums[first_page])
    for group, square in enumerate(scatter):
        own = slice(group, None if group == OWN_COVARIANCES else group + 1)
        square -= (means[own].T * plays[own]) @ means[own]
    residual = float((by_rewards[:, -1] - totals**2 * share) @ (plays > 0))
    kinds = np.where(columns < _ONE, columns // max(len(names), 1), encoding.MAX_DEGREE)
    used = Columns(columns, owners[columns], kinds)
    return Moments(distributions, used, plays, totals * share, means, products, scatter, residual)


def _squares(columns: Indices, count: int, indices: Indices, sums: Floats) -> Floats:
    squares = np.zeros((count, len(columns), len(columns)))
    high, low = np.tril_indices(len(columns))
    places = _BY_PAIR.index(np.arange(count)[:, None], _pair(columns[high], columns[low]))
    wanted, lanes = np.divmod(places, WIDTH)
    found = indices.searchsorted(wanted) % max(len(indices), 1)
    squares[:, high, low] = squares[:, low, high] = sums[found, lanes] * (indices[found] == wanted)
    return squares


def _pair(high: Indices, low: Indices) -> Indices:
    return high * (high + 1) // 2 + low
