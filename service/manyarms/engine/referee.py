"""Brings an experiment's rewards before its contest, a batch at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from manyarms.engine.allocation import VECTOR
from manyarms.engine.arm import Schedule
from manyarms.schemas.settings import ExperimentSettings
from manyarms.stats import Contest, Verdict, why_no_verdict
from manyarms.store.records import DecisionRecord
from manyarms.strategies.arrays import Flags

_NOT_ELIGIBLE = np.array(np.nan, VECTOR).tobytes()


class Referee:
    def __init__(self, stored: bytes | None, settings: ExperimentSettings, arm_count: int) -> None:
        binary = settings.reward.type == "binary"
        self.contest = Contest.from_bytes(stored) if stored else Contest(arm_count, binary)
        self._credits: list[tuple[int, bytes, float, float]] = []
        self._timings: list[tuple[int, bytes, float, float]] = []
        self._sightings: list[tuple[int, bytes]] = []
        self.revise(settings, arm_count)

    def revise(self, settings: ExperimentSettings, arm_count: int) -> None:
        self.contest.grow(arm_count)
        self._unsuited = why_no_verdict(
            arm_count,
            randomised=settings.strategy.overlaps,
            missing_is_zero=settings.reward.missing == "zero",
        )

    @property
    def obstacle(self) -> str | None:
        """Why there can be no verdict."""
        return self._unsuited or self.contest.obstacle

    def credit(self, decision: DecisionRecord, old_total: float, new_total: float) -> None:
        if decision.vector is not None and old_total != new_total:
            self._credits.append((decision.arm, decision.vector, old_total, new_total))

    def time(self, decision: DecisionRecord, now: float) -> None:
        """Notes that a decision's first reward has arrived."""
        if decision.vector is not None:
            self._timings.append((decision.arm, decision.vector, now - decision.time, now))

    def sight(self, decision: DecisionRecord) -> None:
        """Notes that a deferred decision has come to count."""
        if decision.vector is not None:
            self._sightings.append((decision.arm, decision.vector))

    def judge(self, schedule: Schedule) -> None:
        if self._sightings:
            arms, vectors = zip(*self._sightings, strict=True)
            self.contest.expect(arms, self._matrix(vectors))
        if self._credits:
            arms, vectors, old_totals, new_totals = zip(*self._credits, strict=True)
            self.contest.credit(arms, self._matrix(vectors), old_totals, new_totals)
        if self._timings:
            arms, vectors, delays, arrivals = zip(*self._timings, strict=True)
            self.contest.time(arms, self._matrix(vectors), delays, arrivals)
        self._sightings, self._credits, self._timings = [], [], []
        if not self._unsuited:
            self.contest.judge(schedule.contending, schedule.values)

    def beaten(self, schedule: Schedule) -> Flags:
        if self._unsuited:
            return schedule.nobody
        return self.contest.beaten(schedule.contending)

    def verdict(self, schedule: Schedule) -> Verdict:
        if self._unsuited:
            return Verdict("collecting")
        return self.contest.verdict(schedule.contending, schedule.values)

    def _matrix(self, vectors: Sequence[bytes]) -> ArrayLike:
        """Arms that were added after a decision were not eligible in it."""
        padding = _NOT_ELIGIBLE * self.contest.arm_count
        joined = b"".join([vector + padding[len(vector) :] for vector in vectors])
        return np.frombuffer(joined, VECTOR).reshape(len(vectors), -1)
