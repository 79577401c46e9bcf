"""The running sums of one experiment, and their stored form."""

import math
import struct
from functools import cache
from itertools import accumulate
from typing import Self

import numpy as np

from manyarms.stats.arrays import Floats, Indices, Mask
from manyarms.stats.limits import MAX_CONTEST_ARMS

FORMAT = 1
HEADER = struct.Struct("<B?xxI")  # format, binary, arm count

# Taking a huge reward out again leaves rounding error where the other squares were.
# Counting this share of what was taken out keeps the variance from coming out too small.
ROUNDING_ALLOWANCE = 1e-12

LEAST_CHANCE = float(np.finfo(np.float32).tiny)
# Up to this many terms, a loop is done before numpy has set its matrices up.
_FEW_TERMS = 64


@cache
def layout(size: int) -> np.dtype[np.void]:
    """The record that follows the header. Any change to it needs a new FORMAT."""
    return np.dtype(
        [
            ("moments", "<f8", (4,)),
            ("pairs", "<f8", (4, size, size)),
            ("against_control", "<f8", (2, size)),
            ("plays", "<f8", (2, size)),
            ("timing", "<f8", (4, size, size)),
            ("timed_until", "<f8", (1,)),
            ("beats", "?", (size, size)),
        ]
    )


class Sums:
    """Views into one record. Above MAX_CONTEST_ARMS the record has room for no arm.

    Entry [i, j] of a pair sum runs over the decisions that showed arm i, with r the
    decision's total reward, p its probabilities and w = p_j / (p_i + p_j):

        earned    r·w            in expectation, earned[i, j] / earned[j, i] = rate_i / rate_j
        squares   (r·w)²         the variance of `earned`, as observed
        pooled    r²·w·(1 − w)   that variance, had r been as likely on either arm
        surplus   the part of r that comes from traffic an even split would have given to j

    `timing` holds the sums of w, w·√delay, w·delay and w·(time of arrival) over first rewards.
    """

    def __init__(self, arm_count: int, binary: bool, body: bytes | None = None) -> None:
        self.arm_count = arm_count
        self.binary = binary
        self.size = arm_count if arm_count <= MAX_CONTEST_ARMS else 0
        dtype = layout(self.size)
        self._body = bytearray(dtype.itemsize) if body is None else bytearray(body)
        self._record = np.frombuffer(self._body, dtype).reshape(())
        self._moments: Floats = self._record["moments"]
        self._pairs: Floats = self._record["pairs"]
        self.earned, self.squares, self.pooled, self.surplus = self._pairs
        self.against_control: Floats = self._record["against_control"]
        self.plays: Floats = self._record["plays"]
        self.timing: Floats = self._record["timing"]
        self.timed_until: Floats = self._record["timed_until"]
        self.beats: Mask = self._record["beats"]
        self.only_rose = True
        """Cleared whenever a total falls, or had been negative."""

    def to_bytes(self) -> bytes:
        return HEADER.pack(FORMAT, self.binary, self.arm_count) + self._body

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        version, binary, arm_count = HEADER.unpack_from(data)
        if version != FORMAT:
            raise ValueError(f"The sums are stored in format {version}; this is format {FORMAT}.")
        return cls(arm_count, binary, data[HEADER.size :])

    def grown(self, arm_count: int) -> "Sums":
        larger = Sums(arm_count, self.binary)
        if larger.size:
            for name in layout(self.size).names or ():
                field = self._record[name]
                larger._record[name][tuple(map(slice, field.shape))] = field
        return larger

    @property
    def gains(self) -> float:
        """The sum of the positive totals."""
        return float(self._moments[0])

    @property
    def losses(self) -> float:
        """The size of the sum of the negative totals."""
        return float(self._moments[1])

    @property
    def rounding(self) -> float:
        """How much a sum of squares may have lost to rounding."""
        return 0.0 if self.binary else ROUNDING_ALLOWANCE * float(self._moments[3])

    @property
    def negligible(self) -> float:
        """A sum of rewards no larger than this may be the residue of refunds."""
        return ROUNDING_ALLOWANCE * (self.gains + math.sqrt(self._moments[3])) + 1e-100

    @property
    def unit(self) -> float:
        """The size of a typical reward, weighted by size: 1 if rewards are binary."""
        squares, sizes = float(self._moments[2]) + self.rounding, self.gains + self.losses
        return squares / sizes if squares > 0 and sizes > self.negligible else 1.0

    def ratio(self, arm: int, base: int) -> float | None:
        """The rate of `arm` over that of `base`, if `base` earned anything where the two met."""
        earned = float(self.earned[base, arm])
        return float(self.earned[arm, base]) / earned if earned > self.negligible else None

    def credit(self, arms: Indices, vectors: Floats, old: Floats, new: Floats) -> None:
        """Replace the terms of each decision's old total with those of its new one."""
        if len(arms) * (self.size + 4) > _FEW_TERMS:
            self._credit_many(arms, vectors, old, new)
            return
        for each in zip(arms.tolist(), vectors.tolist(), old.tolist(), new.tolist(), strict=True):
            self._credit_one(*each)

    def _credit_one(self, arm: int, vector: list[float], old: float, new: float) -> None:
        """`_credit_many` in plain floats."""
        moments, earned, squares, pooled, surplus, against_control = self._cells()
        change, square_change = new - old, new * new - old * old
        own = max(vector[arm], LEAST_CHANCE)
        eligible = [(rival, chance) for rival, chance in enumerate(vector) if chance == chance]
        for rival, chance in eligible:
            pair, weight = arm * self.size + rival, chance / (own + chance)
            earned[pair] += change * weight
            squares[pair] += square_change * weight * weight
            pooled[pair] += square_change * weight * (1 - weight)
            if chance < own:
                surplus[pair] += change * (1 - chance / own) / len(eligible)
            if arm == 0 and chance <= own:
                against_control[self.size + rival] += change * chance / own
        if vector[0] < own:
            against_control[arm] += change

        gained = max(new, 0.0) - max(old, 0.0)
        moments[0] += gained
        moments[1] += gained - change
        moments[2] += square_change
        moments[3] += old * old
        self.only_rose &= new >= old >= 0

    def _cells(self) -> list["memoryview[float]"]:
        """Flat views, whose items are quicker to reach than an array's. Kept, they take 3 kB."""
        floats = memoryview(self._body)[: -self.beats.size].cast("d")
        sizes = 0, self._moments.size, *[self.size**2] * len(self._pairs)
        return [floats[start:] for start in accumulate(sizes)]

    def _credit_many(self, arms: Indices, vectors: Floats, old: Floats, new: Floats) -> None:
        eligible = vectors == vectors
        chances = np.fmax(vectors, 0.0)
        shown = np.arange(self.size)[:, None] == arms
        own = np.maximum(chances[shown.T], LEAST_CHANCE)[:, None]
        old_squares = old * old
        change, square_change = new - old, new * new - old_squares
        by_arm, squares_by_arm = shown * change, shown * square_change

        weights = chances / (own + chances)
        weight_squares = weights * weights
        odds = chances / own
        even_share = eligible / eligible.sum(axis=1, keepdims=True)
        self.earned += by_arm @ weights
        self.squares += squares_by_arm @ weight_squares
        self.pooled += squares_by_arm @ (weights - weight_squares)
        self.surplus += by_arm @ (np.maximum(1 - odds, 0.0) * even_share)

        # Each arm's traffic is measured by whichever of it and the control had more of it.
        self.against_control[0] += by_arm @ (eligible[:, 0] & (odds[:, 0] < 1))
        self.against_control[1] += by_arm[0] @ (odds * (odds <= 1))

        gained = (np.maximum(new, 0.0) - np.maximum(old, 0.0)).sum()
        self._moments += (gained, gained - change.sum(), square_change.sum(), old_squares.sum())
        self.only_rose &= bool(min(change.min(), old.min()) >= 0)
