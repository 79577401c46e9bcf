"""The one form that every aggregate has: a sparse table of sums, which add up in any order."""

import math
import zlib
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from manyarms.arrays import Flags, Floats, Integers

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
_FEWEST_PACKED = 64
"""For fewer rows, packing is not worth its time."""
_COMPRESSED = b"\xff" * 8
"""No other form starts with -1."""


class Sums(Struct, frozen=True, eq=False, gc=False):
    """Four sums for each period (its start, in epoch seconds) and index (from 0 to 2²⁸).

    For plays the four are their number, total reward, squared rewards and successes.
    """

    keys: Integers = np.zeros(0, np.int64)
    values: Floats = np.zeros((0, WIDTH))

    @classmethod
    def of(cls, periods: ArrayLike, indices: ArrayLike, terms: ArrayLike) -> Self:
        """Adds up rows of four `terms`. The periods and indices broadcast to one for each row."""
        values = np.asarray(terms, np.float64).reshape(-1, WIDTH)
        if not len(values):
            return cls()
        keys = np.asarray(periods, np.int64) << _INDEX_BITS | np.asarray(indices, np.int64)
        keys = keys.reshape(len(values)) << _PART_BITS
        if np.abs(values).max() >= _UNITS[0]:
            keys, values = _split(keys, values)
        return cls(*_merged(keys, values))

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        some = [part for part in parts if len(part.keys)]
        if len(some) < 2:
            return some[0] if some else cls()
        if all(one.keys.item(-1) < following.keys.item(0) for one, following in pairwise(some)):
            return cls(*_concatenated(some))
        return cls(*_merged(*_concatenated(some)))

    @classmethod
    def block_totals(cls, groups: Sequence[Sequence[Self]]) -> list[Self]:
        """The total of each group of blocks of one number, in far fewer steps than one by one."""
        if not groups:
            return []
        # While they are merged, each group's place stands in for its number.
        edges = np.arange(len(groups) + 1) << _BLOCK_BITS
        firsts = np.array([group[0].keys.item(0) for group in groups])
        shifts = (firsts >> _BLOCK_BITS << _BLOCK_BITS) - edges[:-1]
        keys, values = _concatenated([block for group in groups for block in group])
        keys -= shifts.repeat([sum(len(block.keys) for block in group) for group in groups])
        keys, values = _merged(keys, values)
        bounds = pairwise(keys.searchsorted(edges).tolist())
        keys += shifts[keys >> _BLOCK_BITS]
        return [cls(keys[start:stop], values[start:stop]) for start, stop in bounds]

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
        """The keys without the part's number, so that the parts of a split sum have the same."""
        return self.keys >> _PART_BITS << _PART_BITS

    def joined(self) -> Self:
        """With the parts of each sum added up, which is for reading only."""
        is_split = np.count_nonzero(self.keys & (1 << _PART_BITS) - 1)
        return type(self)(*_merged(self.row_keys, self.values)) if is_split else self

    def by_index(self, count: int) -> Floats:
        """Over all periods together, shaped (4, count). Higher indices are left out."""
        whole = self.joined()
        indices = whole.indices
        columns = [np.bincount(indices, column, count)[:count] for column in whole.values.T]
        return np.array(columns, np.float64)

    def between(self, start: float, end: float = END_OF_TIME) -> Self:
        """The periods from `start` up to, but not including, `end`."""
        if not self:
            return self
        first, stop = self._bounds(start, end)
        return type(self)(self.keys[first:stop], self.values[first:stop])

    def without(self, start: float, end: float) -> Self:
        """All that is not `between` those."""
        first, stop = self._bounds(start, end)
        return self if first == stop else self.between(ALL_TIME, start) + self.between(end)

    def _bounds(self, start: float, end: float) -> list[int]:
        bounds: list[int] = self.keys.searchsorted([_first_key(start), _first_key(end)]).tolist()
        return bounds

    @property
    def indices(self) -> Integers:
        """Of each of `values`, in which an index may stand several times for one period."""
        return self.keys >> _PART_BITS & (1 << _INDEX_BITS) - 1

    def where(self, wanted: Flags) -> Self:
        return type(self)(self.keys[wanted], self.values[wanted])

    def coarsened(self, span: int) -> Self:
        """In periods of `span` seconds."""
        if not self:
            return self
        if (period := self.keys.item(0) >> _PERIOD_SHIFT) == self.keys.item(-1) >> _PERIOD_SHIFT:
            return type(self)(self.keys - (period % span << _PERIOD_SHIFT), self.values)
        excess = (self.keys >> _PERIOD_SHIFT) % span
        if not excess.any():
            return self
        return type(self)(*_merged(self.keys - (excess << _PERIOD_SHIFT), self.values))

    def blocks(self) -> list[tuple[int, Self]]:
        """Numbered parts of one period and at most 1,024 indices, for storing as rows."""
        keys, blocks, start = self.keys, [], 0
        while start < len(keys):
            number = keys.item(start) >> _BLOCK_BITS
            stop = int(keys.searchsorted(number + 1 << _BLOCK_BITS))
            blocks.append((number, type(self)(keys[start:stop], self.values[start:stop])))
            start = stop
        return blocks

    def to_bytes(self) -> bytes:
        keys, values = self.keys, self.values
        if len(keys) >= _FEWEST_PACKED and keys[0] >> _BLOCK_BITS == keys[-1] >> _BLOCK_BITS:
            return _packed(keys, values)
        return np.asarray(keys, "<i8").tobytes() + np.asarray(values, "<f8").tobytes()

    def compressed(self) -> bytes:
        """Slower than `to_bytes` and smaller, for sums that are not expected to change again."""
        return _COMPRESSED + zlib.compress(self.to_bytes())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if data[:8] == _COMPRESSED:
            data = zlib.decompress(data[8:])
        if int.from_bytes(data[:8], "little", signed=True) < 0:
            return cls(*_unpacked(data))
        count = len(data) // (8 + 8 * WIDTH)
        return cls(
            np.ndarray(count, "<i8", data), np.ndarray((count, WIDTH), "<f8", data, 8 * count)
        )


class Grid:
    """Gives each cell of a table an index for `Sums`, in row-major order from `start`.

    `sizes` are those of every axis but the first, which is open-ended so that it can grow. Indices
    are stored, so a grid that is in use must never change.
    """

    def __init__(self, *sizes: int, start: int = 0) -> None:
        self._sizes, self._start = sizes, start

    def index(self, *coordinates: ArrayLike) -> Integers:
        index = np.asarray(coordinates[0], np.int64)
        for size, coordinate in zip(self._sizes, coordinates[1:], strict=True):
            index = index * size + np.asarray(coordinate, np.int64)
        return index + self._start if self._start else index

    def coordinates(self, indices: Integers) -> list[Integers]:
        """The first is negative for an index that comes before the grid."""
        found = [indices - self._start]
        for size in reversed(self._sizes):
            found[:1] = np.divmod(found[0], size)
        return found

    def table(self, sums: Sums, count: int) -> Floats:
        """Over all periods together, shaped (4, count, *sizes)."""
        dense = sums.by_index(self._start + count * math.prod(self._sizes))
        return dense[:, self._start :].reshape(WIDTH, count, *self._sizes)


def first_block(period: float) -> int:
    """The lowest number that a block of this period, or of a later one, can have."""
    return _first_key(period) >> _BLOCK_BITS


def period_of(block: int) -> int:
    return block >> _PERIOD_SHIFT - _BLOCK_BITS


def _first_key(period: float) -> int:
    return (math.ceil(min(max(period, 0), END_OF_TIME))) << _PERIOD_SHIFT


def _packed(keys: Integers, values: Floats) -> bytes:
    """Minus the count, the first key, each key's distance from it, and the values that are not 0.

    Most plays earn nothing, so most rows have a single value. No plain form starts below 0.
    """
    used = values != 0
    head, offsets = np.array([-len(keys), keys[0]], "<i8"), (keys - keys[0]).astype("<u2")
    parts = head, offsets, np.packbits(used), values[used].astype("<f8")
    return b"".join(part.tobytes() for part in parts)


def _unpacked(data: bytes) -> tuple[Integers, Floats]:
    head = np.frombuffer(data, "<i8", 2)
    offsets = np.frombuffer(data, "<u2", -head[0], head.nbytes)
    values, start = np.zeros((len(offsets), WIDTH)), head.nbytes + offsets.nbytes
    bits = np.frombuffer(data, np.uint8, math.ceil(values.size / 8), start)
    used = np.unpackbits(bits, count=values.size).view(np.bool_).nonzero()
    values.ravel()[used] = np.frombuffer(data, "<f8", offset=start + bits.nbytes)
    return offsets.astype(np.int64) + head[1], values


def _split(keys: Integers, values: Floats) -> tuple[Integers, Floats]:
    all_keys, parts = [], []
    for part, unit in reversed(list(enumerate(_UNITS, 1))):
        large = np.trunc(values / unit) * unit
        used = large.any(axis=1)
        all_keys.append(keys[used] + part)
        parts.append(large[used])
        values = values - large
    return np.concatenate([*all_keys, keys]), np.concatenate([*parts, values])


def _concatenated(parts: Sequence[Sums]) -> tuple[Integers, Floats]:
    return np.concatenate([p.keys for p in parts]), np.concatenate([p.values for p in parts])


def _merged(keys: Integers, values: Floats) -> tuple[Integers, Floats]:
    """In order, each key once, and without the rows that hold nothing."""
    order = keys.argsort(kind="stable")
    keys = keys[order]
    is_first = np.empty(len(keys), np.bool_)
    is_first[:1], is_first[1:] = True, keys[1:] != keys[:-1]
    (starts,) = is_first.nonzero()
    values = np.add.reduceat(values.take(order, axis=0), starts)
    # A row's four flags are read as one number, which is several times quicker than `any`.
    (used,) = (values != 0).view(np.uint32).ravel().nonzero()
    return keys[starts[used]], values.take(used, axis=0)
