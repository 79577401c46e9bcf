"""The one form that every aggregate has: a sparse table of sums, which add up in any order."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

WIDTH = 4
ALL_TIME = 0
"""The period of sums that are not kept by time."""
END_OF_TIME = 2**32

_PART_BITS, _INDEX_BITS, _BLOCK_BITS = 2, 28, 12
_PERIOD_SHIFT = _PART_BITS + _INDEX_BITS
# A term is split at these units, so that its large parts are whole multiples and add up exactly
# (Rump, Ogita and Oishi, Accurate floating-point summation, 2008). Taking a huge term out again
# then leaves the small ones as they were.
_UNITS = (2.0**16, 2.0**46, 2.0**76)


@dataclass(frozen=True, slots=True, eq=False)
class Sums:
    """Four sums for each period (its start, in epoch seconds) and index (from 0 to 2²⁸).

    For plays the four are their number, total reward, squared rewards and successes.
    """

    keys: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    values: Floats = field(default_factory=lambda: np.zeros((0, WIDTH)))

    @classmethod
    def of(cls, periods: ArrayLike, indices: ArrayLike, terms: ArrayLike) -> Self:
        """Adds up `terms`, shaped (n, 4). One period or index may stand for all of them."""
        values = np.asarray(terms, np.float64).reshape(-1, WIDTH)
        keys = np.empty(len(values), np.int64)
        keys[:] = periods
        keys <<= _INDEX_BITS
        keys |= np.asarray(indices, np.int64)
        keys <<= _PART_BITS
        if len(values) and np.abs(values).max() >= _UNITS[0]:
            keys, values = _split(keys, values)
        return cls(*_merged(keys, values))

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        some = [part for part in parts if part]
        if len(some) < 2:
            return some[0] if some else cls()
        keys, values = (np.concatenate(each) for each in zip(*map(_arrays, some), strict=True))
        return cls(*_merged(keys, values))

    def __add__(self, other: Self) -> Self:
        return self.total([self, other])

    def __neg__(self) -> Self:
        return type(self)(self.keys, -self.values)

    def __sub__(self, other: Self) -> Self:
        return self + -other

    def __bool__(self) -> bool:
        return len(self.keys) > 0

    def rows(self) -> tuple[Integers, Integers, Floats]:
        """Periods, indices and their sums, in that order and each pair once."""
        whole = self.joined()
        return whole.keys >> _PERIOD_SHIFT, whole.indices, whole.values

    @property
    def row_keys(self) -> Integers:
        """Those that the parts of one sum share."""
        return self.keys >> _PART_BITS << _PART_BITS

    def joined(self) -> Self:
        """With the parts of each sum added up, which is for reading only."""
        keys = self.row_keys
        return self if (keys == self.keys).all() else type(self)(*_merged(keys, self.values))

    def by_index(self, count: int) -> Floats:
        """Over all periods together, shaped (4, count). Higher indices are left out."""
        _, indices, values = self.rows()
        columns = [np.bincount(indices, column, count)[:count] for column in values.T]
        return np.array(columns, np.float64)

    def between(self, start: float, end: float = END_OF_TIME) -> Self:
        """The periods from `start` up to, but not including, `end`."""
        first, stop = self.keys.searchsorted([_first_key(start), _first_key(end)])
        return type(self)(self.keys[first:stop], self.values[first:stop])

    @property
    def indices(self) -> Integers:
        """Of each of `values`, in which an index may stand several times for one period."""
        return self.keys >> _PART_BITS & (1 << _INDEX_BITS) - 1

    def where(self, wanted: NDArray[np.bool_]) -> Self:
        return type(self)(self.keys[wanted], self.values[wanted])

    def coarsened(self, span: int) -> Self:
        """In periods of `span` seconds."""
        excess = (self.keys >> _PERIOD_SHIFT) % span
        if not excess.any():
            return self
        return type(self)(*_merged(self.keys - (excess << _PERIOD_SHIFT), self.values))

    def blocks(self) -> Iterator[tuple[int, Self]]:
        """Numbered parts of one period and at most 1,024 indices, for storing as rows."""
        numbers = self.keys >> _BLOCK_BITS
        starts = _starts(numbers).tolist()
        for start, stop in zip(starts, [*starts[1:], None], strict=False):
            yield numbers.item(start), type(self)(self.keys[start:stop], self.values[start:stop])

    def to_bytes(self) -> bytes:
        return self.keys.astype("<i8").tobytes() + self.values.astype("<f8").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        count = len(data) // (8 + 8 * WIDTH)
        values = np.frombuffer(data, "<f8", offset=8 * count).reshape(count, WIDTH)
        return cls(np.frombuffer(data, "<i8", count), values)


def first_block(period: float) -> int:
    """The lowest number that a block of this period, or of a later one, can have."""
    return _first_key(period) >> _BLOCK_BITS


def period_of(block: int) -> int:
    return block >> _PERIOD_SHIFT - _BLOCK_BITS


def _first_key(period: float) -> int:
    return (math.ceil(min(max(period, 0), END_OF_TIME))) << _PERIOD_SHIFT


def _arrays(sums: Sums) -> tuple[Integers, Floats]:
    return sums.keys, sums.values


def _split(keys: Integers, values: Floats) -> tuple[Integers, Floats]:
    all_keys, parts = [], []
    for part, unit in reversed(list(enumerate(_UNITS, 1))):
        large = np.trunc(values / unit) * unit
        used = large.any(axis=1)
        all_keys.append(keys[used] + part)
        parts.append(large[used])
        values = values - large
    return np.concatenate([*all_keys, keys]), np.concatenate([*parts, values])


def _starts(ordered: Integers) -> NDArray[np.intp]:
    is_first = np.ones(len(ordered), np.bool_)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return is_first.nonzero()[0]


def _merged(keys: Integers, values: Floats) -> tuple[Integers, Floats]:
    """In order, each key once, and without the rows that hold nothing."""
    order = keys.argsort(kind="stable")
    keys = keys[order]
    starts = _starts(keys)
    values = np.add.reduceat(values[order], starts)
    used = values.any(axis=1)
    return keys[starts][used], values[used]
