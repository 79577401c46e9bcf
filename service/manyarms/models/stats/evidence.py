"""How the sums of pairs of arms are stored, and the moments that a look reads from them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from manyarms.arrays import Floats, Integers
from manyarms.models.stats.clusters import with_products
from manyarms.models.stats.covariates import adjusted
from manyarms.models.stats.moments import (
    NEGLIGIBLE,
    ratios_as_means,
    reward_counts,
    without_residue,
)
from manyarms.models.stats.pace import Pace
from manyarms.sums import ALL_TIME, END_OF_TIME, Grid, Sums

# For all time, each ordered pair of arms has five rows: two of moments of all rewards, two of
# moments of timely rewards, and one for earnings and the sample ratio. By period it has the timely
# moments too, and the pace in the first two rows. A period is named after its end.
_ALL_REWARDS = _PACE = slice(0, 2)
_TIMELY_REWARDS, _TRAFFIC = slice(2, 4), 4
_PAIR_ROWS = Grid(5)
# The lower half of the indices holds the pairs of the first 5,181 arms, which is page 0. All later
# pages share the upper half, and are told apart by the remainder of the period when it is divided
# by the number of pages. There are enough of them for a million arms.
_PAIRS_IN_A_PAGE = 2**27 // 5
_PAGES = 37_253
_ALL_TIME_OF_LATER_PAGES = END_OF_TIME - _PAGES

_PERIODS_IN_WAIT = 32
"""A judgement: a play matures at most 3% of the wait too late, and few periods are stored."""


def period_seconds(wait_seconds: float) -> int:
    return max(math.ceil(wait_seconds / _PERIODS_IN_WAIT), 1)


def longest_shift(positions: Integers) -> int:
    """On a later page, a period ends at the next second that names the page: up to 11 hours on."""
    return _PAGES if positions[-1] >= math.isqrt(_PAIRS_IN_A_PAGE) else 0


def stored(periods: Integers, arms: Integers, rivals: Integers, terms: Floats) -> Sums:
    """`terms` are shaped (..., groups, rows, rivals, 4), and `periods` (..., groups)."""
    periods, pairs = periods[..., None, None], _pairs(arms, rivals)[:, None]
    if longest_shift(rivals):
        pages, pairs = np.divmod(pairs, _PAIRS_IN_A_PAGE)
        ends = np.where(periods == ALL_TIME, _ALL_TIME_OF_LATER_PAGES, periods)
        periods = np.where(pages > 0, ends + (pages - ends) % _PAGES, periods)
        pairs += _PAIRS_IN_A_PAGE * (pages > 0)
    return Sums.of(periods, _PAIR_ROWS.index(pairs, np.arange(terms.shape[-3])[:, None]), terms)


def _pairs(arms: Integers, rivals: Integers) -> Integers:
    """A number for each [arm, rival], by Szudzik's pairing, which later arms do not change."""
    arms = arms[:, None]
    return np.where(arms < rivals, rivals * rivals + arms, arms * arms + arms + rivals)


def _among(sums: Sums, arms: Integers) -> Sums:
    """The sums of the pairs of these positions, numbered row by row of their table."""
    periods, indices, values = sums.rows()
    pairs, rows = _PAIR_ROWS.coordinates(indices)
    pages = np.where(pairs < _PAIRS_IN_A_PAGE, 0, periods % _PAGES)
    pairs = pages * _PAIRS_IN_A_PAGE + pairs % _PAIRS_IN_A_PAGE
    periods = np.where(periods < _ALL_TIME_OF_LATER_PAGES, periods, ALL_TIME)
    wanted = _pairs(arms, arms).ravel()
    order = wanted.argsort()
    places = order[wanted[order].searchsorted(pairs) % len(order)]
    kept = wanted[places] == pairs
    return Sums.of(periods[kept], _PAIR_ROWS.index(places, rows)[kept], values[kept])


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the sums hold at the time `now`, in tables of the pairs of the positions `arms`."""

    sums: Sums
    arms: Integers
    now: float
    wait: float
    ratio: bool = False
    matured_only: bool = False
    """Whether a play counts for nothing until it is as old as the wait."""
    products: Floats | None = None
    """Of repeat visitors' rewards, if there are any."""
    covariates: Sums = field(default_factory=Sums)

    @cached_property
    def moments(self) -> Floats:
        """Of all rewards so far."""
        return self.matured if self.matured_only else self._from(self._all_time[:, _ALL_REWARDS])

    @cached_property
    def matured(self) -> Floats:
        """The moments of the plays that are as old as the wait, and their rewards within it."""
        return self._from((self._all_time - self._immature)[:, _TIMELY_REWARDS])

    def maturing(self) -> Iterator[tuple[int, Floats]]:
        """The end of each immature period, with the timely moments of all plays up to it."""
        tables = self._all_time - self._immature
        for end in np.unique(self._parts[0].between(self._first_immature).rows()[0]).tolist():
            tables = tables + self._tables(end, end + 1)
            yield end, self._from(tables[:, _TIMELY_REWARDS])

    @property
    def matures_at(self) -> float:
        """When more of the plays so far will have waited long enough to be judged."""
        ends = self._parts[0].between(max(self.now - self.wait, ALL_TIME + 1)).rows()[0]
        return max(ends.item(0) + self.wait, self.now + 1) if len(ends) else math.inf

    @property
    def traffic(self) -> Floats:
        """The two tables that the earnings need, and then the two of the sample ratio."""
        tables: Floats = self._all_time[0, _TRAFFIC]
        return tables

    @cached_property
    def pace(self) -> Pace:
        wait, pace = max(self.wait, NEGLIGIBLE), self._immature[0, _PACE]
        plays, _, _, earners = np.maximum(self._immature[0, _TIMELY_REWARDS][0], NEGLIGIBLE)
        ends, indices, values = self._parts[0].between(self._first_immature).rows()
        since_ends = Sums.of(ALL_TIME, indices, values * (self.now - ends[:, None]) / wait)
        ages = self._table(since_ends)[_TIMELY_REWARDS][0, 0] + pace[0, 0]
        ages = (ages + ages.T) / (plays + plays.T)
        immature = plays / np.maximum(self._all_time[0, _TIMELY_REWARDS][0, 0], plays)
        return Pace(ages, immature, pace / earners, reward_counts(self.moments))

    def _from(self, tables: Floats) -> Floats:
        """The moments, from two rows of each of `_parts`."""
        sums = adjusted(tables, tables.swapaxes(-1, -2)) if self.covariates else tables[0]
        sums = np.concatenate([sums, self._repeats])
        return ratios_as_means(sums, sums.swapaxes(-1, -2)) if self.ratio else without_residue(sums)

    @cached_property
    def _repeats(self) -> Floats:
        """The moments' row for repeat visitors, or no row."""
        sums: Floats = self._all_time[0, _ALL_REWARDS]
        if self.products is not None:
            sums = with_products(sums, sums.swapaxes(-1, -2), self.products)
        return sums[2:]

    @cached_property
    def _all_time(self) -> Floats:
        return self._tables(ALL_TIME, ALL_TIME + 1)

    @cached_property
    def _immature(self) -> Floats:
        return self._tables(self._first_immature, END_OF_TIME)

    @property
    def _first_immature(self) -> int:
        return max(math.floor(self.now - self.wait), ALL_TIME) + 1

    @cached_property
    def _parts(self) -> list[Sums]:
        parts = (self.sums, self.covariates) if self.covariates else (self.sums,)
        return [_among(part, self.arms) for part in parts]

    def _tables(self, start: int, end: int) -> Floats:
        return np.array([self._table(part.between(start, end)) for part in self._parts])

    def _table(self, sums: Sums) -> Floats:
        """Over all periods together, shaped (5, 4, arms, arms)."""
        size = len(self.arms)
        return _PAIR_ROWS.table(sums, size * size).transpose(2, 0, 1).reshape(5, 4, size, size)
