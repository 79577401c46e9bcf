"""Plays grouped by age, in bounded space."""

from bisect import bisect_right

import numpy as np

from manyarms.strategies.arrays import Floats, Indices

_FINEST_SECONDS = 1.0
_WIDTH_PER_AGE = 0.4
_MERGE_EVERY = 8


class Cohorts:
    """Neighbours merge as they age, so a month of traffic takes about 60 groups."""

    def __init__(self, arm_count: int, window_seconds: float) -> None:
        self._window = window_seconds
        self._starts: list[float] = []
        self._merge_at = _MERGE_EVERY
        self.plays = np.zeros((0, arm_count))
        """Each cohort's plays of each arm, as weighted by the caller."""
        self._moments = np.zeros((0, 2))
        """Each cohort's unweighted plays, and the sum of their times."""

    def add(self, time: float, arms: Indices, plays: Floats, count: float) -> None:
        """Books `count` plays made at `time`, whose weights for the arms are `plays`."""
        if not self._starts or time >= self._starts[-1] + _FINEST_SECONDS:
            self._open(time)
        cohort = max(bisect_right(self._starts, time) - 1, 0)
        self.plays[cohort][arms] += plays
        self._moments[cohort, 0] += count
        self._moments[cohort, 1] += count * time

    def grow(self, arm_count: int) -> None:
        self.plays = np.pad(self.plays, ((0, 0), (0, arm_count - self.plays.shape[1])))

    def ages_and_plays(self, now: float) -> tuple[Floats, Floats]:
        """Each cohort's mean age, and its number of plays."""
        counts, times = self._moments.T
        return now - times / np.maximum(counts, 1), np.maximum(counts, 0)

    def share_since(self, start: float, now: float) -> Floats:
        """The part of each cohort that was played after `start`, if its plays were even."""
        starts = np.array(self._starts)
        widths = np.maximum(np.diff(starts, append=now), _FINEST_SECONDS)
        share: Floats = 1 - (start - starts) / widths
        return share.clip(0, 1)

    def _open(self, now: float) -> None:
        if len(self._starts) >= self._merge_at:
            self._merge(now)
        self._starts.append(now)
        self.plays = np.concatenate([self.plays, np.zeros((1, self.plays.shape[1]))])
        self._moments = np.concatenate([self._moments, np.zeros((1, 2))])

    def _merge(self, now: float) -> None:
        kept = [0]
        for cohort, end in enumerate(self._starts[2:], start=1):
            age = now - end
            if age < self._window and end - self._starts[kept[-1]] > _WIDTH_PER_AGE * age:
                kept.append(cohort)
        kept.append(len(self._starts) - 1)
        self._starts = [self._starts[cohort] for cohort in kept]
        self.plays = np.add.reduceat(self.plays, kept)
        self._moments = np.add.reduceat(self._moments, kept)
        self._merge_at = len(kept) + _MERGE_EVERY
