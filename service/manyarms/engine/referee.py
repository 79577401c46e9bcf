"""Brings an experiment's rewards before its contest, a batch at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from manyarms.engine.arm import Schedule
from manyarms.learning import PROPENSITY
from manyarms.schemas.settings import ExperimentSettings
from manyarms.stats import MAX_CONTEST_ARMS, Contest, Verdict, why_no_verdict
from manyarms.store.records import DecisionRecord
from manyarms.strategies.arrays import Flags, Floats

_NOT_ELIGIBLE = np.array(np.nan, PROPENSITY).tobytes()


class Referee:
    def __init__(self, stored: bytes | None, settings: ExperimentSettings, arm_count: int) -> None:
        binary = settings.reward.type == "binary"
        self.contest = Contest.from_bytes(stored) if stored else Contest(arm_count, binary)
        self._credits: list[tuple[int, bytes, float, float]] = []
        self._timings: list[tuple[int, bytes, float, float]] = []
        self._sightings: list[tuple[int, bytes]] = []
        self.revise(settings, arm_count)

    def revise(self, settings: ExperimentSettings, arm_count: int) -> None:
        """Arms that are added past the limit stay outside the contest, which keeps its wins."""
        self.contest.grow(min(arm_count, MAX_CONTEST_ARMS))
        self._unsuited = why_no_verdict(
            self.contest.arm_count,
            randomised=settings.strategy.overlaps,
            missing_is_zero=settings.reward.missing == "zero",
        )

    def obstacle(self, schedule: Schedule) -> str | None:
        """Why there can be no verdict."""
        if self.verdict(schedule).arm is not None:
            return None
        return why_no_verdict(len(schedule.open)) or self._unsuited or self.contest.obstacle

    def terms(self, schedule: Schedule) -> tuple[Flags, Floats]:
        """Of the arms in the contest: which contend, and their values."""
        size = self.contest.arm_count
        return schedule.contending[:size], schedule.values[:size]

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
            self.contest.judge(*self.terms(schedule))

    def beaten(self, schedule: Schedule) -> Flags:
        if self._unsuited:
            return schedule.nobody
        beaten, (contending, _) = schedule.nobody.copy(), self.terms(schedule)
        beaten[: len(contending)] = self.contest.beaten(contending)
        return beaten

    def verdict(self, schedule: Schedule) -> Verdict:
        if self._unsuited or schedule.contending[self.contest.arm_count :].any():
            return Verdict("collecting")
        return self.contest.verdict(*self.terms(schedule))

    def _matrix(self, vectors: Sequence[bytes]) -> ArrayLike:
        """Arms that were added after a decision were not eligible in it."""
        padding = _NOT_ELIGIBLE * self.contest.arm_count
        joined = b"".join([vector + padding[len(vector) :] for vector in vectors])
        return np.frombuffer(joined, PROPENSITY).reshape(len(vectors), -1)
