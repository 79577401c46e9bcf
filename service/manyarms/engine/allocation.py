"""The strategy's probabilities for one state of the data, and draws from them."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from manyarms.engine.arm import Schedule
from manyarms.stats import MAX_CONTEST_ARMS
from manyarms.strategies import Strategy, Summary, draw
from manyarms.strategies.arrays import Floats, Indices
from manyarms.strategies.auto import Auto

VECTOR = np.dtype("<f4")
_MOST_CACHED_PROBABILITIES = 200_000
_MOST_DRAWN_AHEAD = 256


class Eligibility(NamedTuple):
    """The positions of the arms that a request allows (None for all) and bars."""

    allowed: frozenset[int] | None = None
    barred: frozenset[int] = frozenset()

    def admits(self, position: int) -> bool:
        return position not in self.barred and (self.allowed is None or position in self.allowed)

    def without(self, position: int) -> "Eligibility":
        return Eligibility(self.allowed, self.barred | {position})


ANY_ARM = Eligibility()


class Offer:
    """Some arms, each with its chance."""

    __slots__ = ("_ahead", "_drawn", "positions", "probabilities", "vector")

    def __init__(self, positions: Indices, probabilities: Floats, arm_count: int) -> None:
        self.positions = positions
        self.probabilities = probabilities
        self.vector: bytes | None = None
        """What the log keeps of this offer, for the verdict."""
        if arm_count <= MAX_CONTEST_ARMS:
            vector = np.full(arm_count, np.nan, VECTOR)
            vector[positions] = probabilities
            self.vector = vector.tobytes()
        self._drawn: list[tuple[int, float]] = []
        self._ahead = 1

    def draw(self, random: np.random.Generator) -> tuple[int, float]:
        """An arm's position and its probability. A busy offer draws ahead, in bulk."""
        if not self._drawn:
            picks = draw(self.probabilities, random.random(self._ahead))
            positions, chances = self.positions[picks], self.probabilities[picks]
            self._drawn = list(zip(positions.tolist(), chances.tolist(), strict=True))
            self._ahead = min(self._ahead * 4, _MOST_DRAWN_AHEAD)
        return self._drawn.pop()


class Allocation:
    def __init__(self, strategy: Strategy, summary: Summary, schedule: Schedule) -> None:
        self.schedule = schedule
        self._strategy = strategy
        self._summary = summary
        self._offers: dict[Eligibility, Offer | None] = {}

    def offer(self, eligibility: Eligibility) -> Offer | None:
        """None if no arm is both open and eligible."""
        try:
            return self._offers[eligibility]
        except KeyError:
            if len(self._offers) * (len(self.schedule.open) + 50) > _MOST_CACHED_PROBABILITIES:
                self._offers.clear()
            offer = self._offers[eligibility] = self._make_offer(eligibility)
            return offer

    @cached_property
    def leader(self) -> int | None:
        """The contender that looks best: the one to play if there were no time left to learn."""
        (contenders,) = self.schedule.contending.nonzero()
        if not len(contenders):
            return None
        last_chance = replace(self._summary.select(contenders), remaining=0.0)
        return int(contenders[Auto().probabilities(last_chance).argmax()])

    def _make_offer(self, eligibility: Eligibility) -> Offer | None:
        """The strategy runs on the eligible arms alone.

        Rescaling its probabilities for all arms would give wrong odds when the leader is barred.
        """
        positions = self._eligible(eligibility)
        if not len(positions):
            return None
        arm_count = len(self.schedule.open)
        summary = self._summary if len(positions) == arm_count else self._summary.select(positions)
        return Offer(positions, self._strategy.probabilities(summary), arm_count)

    def _eligible(self, eligibility: Eligibility) -> Indices:
        allowed, barred = eligibility
        is_open = self.schedule.open
        if allowed is not None:
            listed = np.array(sorted(allowed - barred), dtype=np.intp)
            return listed[is_open[listed]]
        if barred:
            is_open = is_open.copy()
            is_open[list(barred)] = False
        return is_open.nonzero()[0]
