"""A request's features as the bytes that its decisions keep, and as a row of a regression.

A number is replaced by its rank among the earlier ones, so its unit and its outliers do not matter,
and enters as Legendre polynomials of that rank. A category has the column that its hash names.
"""

import math
import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from manyarms.arrays import Flags, Floats, Indices

Attributes = Mapping[str, str | float | list[str] | None]

# The sizes in this file bound memory and time, and stored decisions and sums depend on them.
MAX_ATTRIBUTES, MAX_DEGREE = 64, 3
COLUMNS = 4096
NUMERIC_COLUMNS = 256
"""The first columns. Attribute a of n has degree d in column (d − 1)·n + a."""
KNOWN = MAX_ATTRIBUTES * COLUMNS
"""Added to a category's code if it had a place in the regression when the decision was made."""

_MOST_CATEGORIES = 128
"""Of one request."""
_MOST_POLYNOMIALS = 64
_RANKS = 255
_LARGEST = 1e18

MAX_CATEGORIES = 64
"""How many of the most frequent categories, over all attributes, enter the regression."""

_OCTAVES = 64
"""Numbers are counted by sign and power of two, with so many powers on either side of 1."""
_BINS = 4 * _OCTAVES + 1
PLACES = 2 * COLUMNS
"""For each attribute: its categories by column, and then its bins."""


class Encoded(NamedTuple):
    """A row for each request."""

    numbers: NDArray[np.float32]
    """A column for each attribute, with NaN where it is not a number."""
    ranks: NDArray[np.uint8]
    """From 1; 0 where there is none."""
    categories: NDArray[np.uint32]
    """Codes, followed by zeros."""

    @classmethod
    def of(cls, names: Sequence[str], requests: Sequence[Attributes | None]) -> Self:
        """Without ranks, and with no category known."""
        numbers, codes = [], []
        for request in requests:
            values: list[Any] = list(map((request or {}).get, names))
            own: list[int] = []
            for attribute, value in enumerate(values):
                if (kind := type(value)) is float or kind is int:
                    continue
                if kind is not list:
                    own.append(_code(attribute, value))
                elif len(own) < _MOST_CATEGORIES:
                    own += [_code(attribute, category) for category in categories_of(value)]
                values[attribute] = math.nan
            numbers.append(values)
            codes.append(own[:_MOST_CATEGORIES])
        width = max(map(len, codes), default=0)
        table = np.array(numbers, np.float64).reshape(len(requests), len(names))
        return cls(
            table.clip(-_LARGEST, _LARGEST).astype("<f4"),
            np.zeros(table.shape, np.uint8),
            np.array([own + [0] * (width - len(own)) for own in codes], "<u4"),
        )

    def to_bytes(self) -> list[bytes]:
        count, attributes = self.numbers.shape
        parts = np.full((count, 1), attributes, np.uint8), *(part.view(np.uint8) for part in self)
        table = np.concatenate(parts, axis=1)
        packed: list[bytes] = table.view(f"S{table.shape[1]}").ravel().tolist()
        return packed

    @classmethod
    def from_bytes(cls, packed: Sequence[bytes]) -> Self:
        """The requests must be of one experiment. Trailing zeros may have been left off."""
        count = packed[0][0]
        ends = 1 + 4 * count, 1 + 5 * count
        size = ends[1] + 4 * math.ceil(max(max(map(len, packed)) - ends[1], 0) / 4)
        table = np.array(packed, f"S{size}").view(np.uint8).reshape(len(packed), size)
        numbers, ranks, codes = (part.copy() for part in np.split(table, [1, *ends], axis=1)[1:])
        return cls(numbers.view("<f4"), ranks, codes.view("<u4"))

    def known_columns(self) -> Indices:
        """The numeric columns, and those of the known categories that occur."""
        numeric = np.flatnonzero(self.ranks.any(axis=0))
        count = self.ranks.shape[1]
        polynomials = (np.arange(degree_for(count))[:, None] * count + numeric).ravel()
        known = np.unique(self.categories[self.categories >= KNOWN] % COLUMNS)
        return np.concatenate([polynomials, known.astype(np.intp)])

    def rows(self, columns: Indices) -> Floats:
        """The values in these `columns`, which are in order."""
        count, attributes = self.ranks.shape
        rows = np.zeros((count, len(columns)))
        degrees, numeric = np.divmod(columns[columns < NUMERIC_COLUMNS], attributes)
        rows[:, : len(numeric)] = _BY_RANK[self.ranks[:, numeric], degrees]
        if len(numeric) < len(columns):
            requests, places = (self.categories >= KNOWN).nonzero()
            wanted = self.categories[requests, places] % COLUMNS
            found = columns.searchsorted(wanted) % len(columns)
            is_there = columns[found] == wanted
            rows[requests[is_there], found[is_there]] = 1
        return rows


def categories_of(value: Any) -> Sequence[str | bool | None]:
    """Being missing is a category too."""
    return list(dict.fromkeys(value)) if isinstance(value, list) else [value]


def degree_for(attribute_count: int) -> int:
    """The work grows with the square of the columns, so many attributes get lower degrees."""
    return min(_MOST_POLYNOMIALS // attribute_count, MAX_DEGREE)


def polynomials(shares: Floats) -> Floats:
    """Along a new last axis. For even shares, they are uncorrelated and have a variance of 1."""
    degrees = np.arange(1, MAX_DEGREE + 1)
    values = legvander(2 * shares - 1, MAX_DEGREE)[..., 1:] * np.sqrt(2 * degrees + 1)
    return np.asarray(values, np.float64)


_BY_RANK = np.vstack([np.zeros(MAX_DEGREE), polynomials((np.arange(_RANKS) + 0.5) / _RANKS)])


@lru_cache(maxsize=4096)
def _code(attribute: int, category: str | bool | None) -> int:
    text = category if isinstance(category, str) else f"\0{category}"
    digest = zlib.crc32(f"{attribute}={text}".encode(errors="replace"))
    return attribute * COLUMNS + NUMERIC_COLUMNS + digest % (COLUMNS - NUMERIC_COLUMNS)


def value_sums(encoded: Encoded, plays: Floats) -> tuple[Indices, Floats]:
    """Places and their terms: a count, and in a bin the sum of the mantissas and their squares."""
    bins, mantissas = _binned(encoded.numbers.astype(np.float64))
    count, is_number = bins.shape[1], ~np.isnan(mantissas)
    places, mantissas = (bins + _BINS * np.arange(count))[is_number], mantissas[is_number]
    weights = np.broadcast_to(plays[:, None], bins.shape)[is_number]
    powers = [np.bincount(places, weights * mantissas**power) for power in range(3)]
    (used,) = np.any(powers, axis=0).nonzero()
    requests, slots = encoded.categories.nonzero()
    attributes, columns = np.divmod(encoded.categories[requests, slots] % KNOWN, COLUMNS)
    terms = np.zeros((len(used) + len(requests), 4))
    terms[: len(used), :3] = np.transpose(powers)[used]
    terms[len(used) :, 0] = plays[requests]
    of_bins = used // _BINS * PLACES + COLUMNS + used % _BINS
    return np.concatenate([of_bins, attributes.astype(np.intp) * PLACES + columns]), terms


class Distributions:
    """What each attribute's values have been like: the ranks of numbers, and the usual categories.

    Numbers are taken to be uniform within a bin, with their own mean and variance, so that years,
    or latitudes within a town, are told apart as well as prices are.
    """

    def __init__(self, names: Sequence[str], places: Indices, sums: Floats) -> None:
        self.names = names
        attributes, places = np.divmod(places, PLACES)
        is_bin = places >= COLUMNS
        table = np.zeros((len(names), _BINS, 4))
        table[attributes[is_bin], places[is_bin] - COLUMNS] = sums[is_bin]
        counts = np.maximum(table[..., 0], 0)
        totals = counts.sum(axis=1, keepdims=True)
        self._means, squares = (table[..., at] / np.maximum(counts, 1e-9) for at in (1, 2))
        self._widths = np.sqrt(12 * np.maximum(squares - self._means**2, 1e-13))
        self._shares = counts / np.where(totals > 0, totals, np.nan)
        self._below = self._shares.cumsum(axis=1) - self._shares
        attributes, columns = attributes[~is_bin], places[~is_bin]
        usual = _usual(attributes, sums[~is_bin, 0])
        self.categories = np.sort(attributes[usual] * COLUMNS + columns[usual])
        """The codes of those that have a place."""
        self._known = self.categories
        # While categories are few, a new one is counted from its first play. Left out until it was
        # usual, it would make the early visitors look like a kind of their own.
        self._spare = MAX_CATEGORIES if len(columns) < 2 * MAX_CATEGORIES else 0

    def encode(self, requests: Sequence[Attributes | None]) -> Encoded:
        encoded = Encoded.of(self.names, requests)
        bins, mantissas = _binned(encoded.numbers.astype(np.float64))
        at = np.arange(bins.shape[1]), bins
        within = ((mantissas - self._means[at]) / self._widths[at] + 0.5).clip(0, 1)
        codes = encoded.categories
        if codes.size:
            codes = codes + self._are_known(codes) * np.uint32(KNOWN)
        ranks = np.minimum((self._below[at] + self._shares[at] * within) * _RANKS + 1, _RANKS)
        return Encoded(encoded.numbers, np.where(np.isnan(ranks), 0, ranks).astype(np.uint8), codes)

    def _are_known(self, codes: NDArray[np.uint32]) -> Flags:
        known = np.append(self._known, KNOWN)
        are_known: Flags = known[known.searchsorted(codes)] == codes
        if not (self._spare and len(new := codes[~are_known & (codes > 0)])):
            return are_known
        new, counts = np.unique(new, return_counts=True)
        new = new[np.argsort(-counts, kind="stable")[: self._spare]]
        self._known, self._spare = np.union1d(self._known, new), self._spare - len(new)
        return self._are_known(codes)


def _binned(numbers: Floats) -> tuple[Indices, Floats]:
    mantissas, exponents = np.frexp(numbers)
    steps = exponents.clip(1 - _OCTAVES, _OCTAVES) + _OCTAVES
    return 2 * _OCTAVES + np.where(numbers < 0, -steps, steps * (numbers > 0)), mantissas


def _usual(attributes: Indices, counts: Floats) -> Indices:
    """The categories six Poisson deviations above chance. An id fills all columns, so has none."""
    chance = np.zeros(len(counts))
    for attribute in np.unique(attributes):
        own = np.sort(counts[attributes == attribute])
        chance[attributes == attribute] = own[:-MAX_CATEGORIES].sum() / (COLUMNS - NUMERIC_COLUMNS)
    usual = np.flatnonzero(counts > chance + 6 * np.sqrt(np.abs(chance)) + 2)
    return usual[np.argsort(-counts[usual], kind="stable")[:MAX_CATEGORIES]]
