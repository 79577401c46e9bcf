"""Journal entries as the columns that aggregates work on."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from manyarms.arrays import Flags, Floats, Integers
from manyarms.domain.basis import Basis, Measure
from manyarms.domain.tallies import Entry
from manyarms.durations import MINUTE
from manyarms.models.contextual import draw_records
from manyarms.models.stats.moments import overlap_weights
from manyarms.models.stats.propensities import CONTROL, Draws, decode_propensities
from manyarms.sums import WIDTH, Sums


class Batch:
    """The arrays have a row for each of `plays`."""

    def __init__(
        self, entries: Sequence[Entry], basis: Basis, now: float, event: int | None = None
    ) -> None:
        self.basis = basis
        self.now = now
        self.event = event
        """For a metric, the number of the event that its rewards are read from."""
        self.denominator: Batch | None = None
        """For a ratio, the same plays with what it is divided by."""
        self.observed = Sums.total(Sums.from_bytes(e.observed) for e in entries if e.observed)
        self.decisions = [tally for entry in entries for tally in entry.tallies]
        """Unlike `plays`, these include the unseen and the excluded."""
        self.plays = plays = [tally for tally in self.decisions if tally.is_play(basis)]
        self.earners = [(p, p.rewards) for p in plays if p.rewards and p.rewards.total]
        self.times: Integers = np.array([play.time for play in plays], np.int64)
        self.minutes = self.times // MINUTE * MINUTE
        self.arms: Integers = np.array([play.arm for play in plays], np.int64)
        self.counts: Floats = np.array([play.count for play in plays], np.float64)
        self.totals: Floats = np.array([p.rewards.total if p.rewards else 0 for p in plays], float)
        self._shared: dict[object, Sums] = {}
        self._of_metrics: dict[int, Batch] = {}

    def once(self, work: Callable[["Batch"], Sums]) -> Sums:
        """Caches `work`, for aggregates that start from the same sums."""
        if work not in self._shared:
            self._shared[work] = work(self)
        return self._shared[work]

    def of_metric(self, metric: int) -> "Batch":
        """The same decisions with another metric's rewards and basis, and no observations."""
        if metric not in self._of_metrics:
            basis = self.basis.of_metric(metric)
            batch = self._measured(basis, basis.measure_of(metric))
            if basis.per:
                batch.denominator = self._measured(replace(basis, clip=None), basis.per)
            self._of_metrics[metric] = batch
        return self._of_metrics[metric]

    def _measured(self, basis: Basis, measure: Measure) -> "Batch":
        tallies = [tally.measured(measure) for tally in self.decisions if tally.time >= basis.since]
        is_binary = measure.type == "binary"
        if measure.type == "logged":
            is_binary = self.basis.of_metric(measure.event).binary
        return Batch([Entry(tallies)], replace(basis, binary=is_binary), self.now, measure.event)

    @cached_property
    def since_pauses(self) -> "Batch":
        """As if no arm had been eligible before this guardrail paused it, so it starts afresh."""
        later = copy(self)
        later._shared = {}
        later.denominator = self.denominator and self.denominator.since_pauses
        later.draws = [old._replace(propensities=old.propensities.copy()) for old in self.draws]
        for rows, positions, propensities in later.draws:
            for arm, start in self.basis.pauses:
                propensities[np.ix_(self.times[rows] < start, positions == arm)] = np.nan
        return later

    @cached_property
    def sums(self) -> Floats:
        """As `Tally.sums`, but a ratio has the total of its denominator in place of the squares."""
        totals = self.totals
        third = self.denominator.totals if self.denominator else totals * totals
        sums: Floats = np.array([np.ones(len(totals)), totals, third, totals > 0]) * self.counts
        return sums.T

    @cached_property
    def draws(self) -> list[Draws]:
        """The plays that have propensities."""
        return list(decode_propensities([tally.propensities for tally in self.plays]))

    @cached_property
    def with_control(self) -> tuple[Integers, Integers, Flags, Floats]:
        """A play of the control meets every other eligible arm, and any other play the control.

        Each meeting has its play's row, the other arm, whether the control was shown, and w.
        """
        found = [(self.arms[:0], self.arms[:0], self.totals[:0])]
        for rows, positions, propensities in self.draws if self.basis.missing_is_zero else ():
            chances, shown = np.fmax(propensities, 0, dtype=np.float64), self.arms[rows, None]
            meets = ((shown == CONTROL) != (positions == CONTROL)) & (shown <= positions[-1])
            at, rivals = (meets & (chances > 0)).nonzero()
            own = positions.searchsorted(shown[at, 0])
            weights = overlap_weights(chances[at, own], chances[at, rivals])
            found.append((rows[at], positions[np.maximum(own, rivals)], weights))
        rows, arms, weights = map(np.concatenate, zip(*found, strict=True))
        return rows, arms, self.arms[rows] == CONTROL, weights

    def clipped(self, totals: Floats) -> Floats:
        clip = self.basis.clip
        return totals if clip is None else totals.clip(-clip, clip)

    def scaled_along(self, totals: Floats, denominators: Floats) -> Floats:
        """The denominators, shrunk as `clipped` shrinks the totals, so that ratios stay."""
        clip = self.basis.clip
        shares = 1.0 if clip is None else clip / np.maximum(np.abs(totals), clip)
        return shares * denominators

    @cached_property
    def has_covariates(self) -> bool:
        """Ratios are not adjusted."""
        return not self.denominator and any(play.past for play in self.plays)

    @cached_property
    def covariates(self) -> Floats:
        """A user's past total for an amount, their count for a count, and its log for a rate."""
        totals, counts = np.array([play.past_of(self.event or 0) for play in self.plays], float).T
        if self.basis.binary:
            counts = np.log1p(counts)
        covariates: Floats = counts if self.basis.counts_events else np.maximum(totals, 0)
        return covariates

    @property
    def clipped_covariates(self) -> Floats:
        return self.clipped(self.covariates).clip(0, self.basis.past_clip)

    @cached_property
    def buckets(self) -> Integers:
        """-1 for a play that has none."""
        return np.array([-1 if play.bucket is None else play.bucket for play in self.plays])

    @cached_property
    def cells(self) -> Integers:
        """Of context, from 1. A play without one has 0."""
        if not any(play.features for play in self.plays):
            return np.zeros(len(self.plays), np.int64)
        records = draw_records.from_bytes([play.features or b"" for play in self.plays])
        return draw_records.cells_in(records).astype(np.int64) + 1

    @cached_property
    def robust_sums(self) -> Floats:
        is_plain = self.basis.clip is None and all(r.learning_weight == 1 for _, r in self.earners)
        # No strategy learns from a ratio.
        if is_plain or self.denominator:
            return self.sums
        sums = [tally.robust_sums(self.basis) for tally in self.plays]
        return np.array(sums, np.float64).reshape(-1, WIDTH)
