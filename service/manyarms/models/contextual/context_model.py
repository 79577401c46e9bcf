"""What a learner knows of context, slots and eligibility lists."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manyarms.arrays import Flags, Floats, Indices
from manyarms.models.contextual.cells import LISTED, TOP_SLOT, CellSums, RunningSums, sum_by
from manyarms.models.contextual.context_fit import ContextFit
from manyarms.models.contextual.draw_records import DrawRecords, blank, cells_in, from_bytes
from manyarms.models.contextual.lists import list_rows
from manyarms.models.contextual.segments import Context, Segment, SegmentIndex
from manyarms.models.contextual.slots import MAX_SLOTS, slot_rows
from manyarms.models.strategies.auto import best_arms
from manyarms.models.strategies.base import Strategy
from manyarms.models.strategies.summary import Summary

_REFIT_AFTER = 0.01
"""Refit once plays or successes grow by this share. A judgement of freshness against CPU time."""


class Favourite(NamedTuple):
    context: dict[str, str | None]
    """None stands for the values that are missing or rare."""
    share: float
    """Of all plays."""
    arm: int
    mean: float
    """The arm's estimated mean reward for this segment."""


class Candidates(NamedTuple):
    """Some arms as some requests see them. An array of one dimension holds for all requests."""

    arms: Indices
    summary: Summary
    factors: Floats
    """The factor on each arm's rate in each request's segment."""
    segments: Sequence[Segment]


class ContextModel:
    """Its lasting state is `segments` and the sum of the recorded rows.

    Its sums and its fit are made when they are first needed, which for most experiments is never.
    """

    def __init__(
        self, strategy: Strategy, attributes: Sequence[str] = (), *, lists: bool = True
    ) -> None:
        """`lists` says whether to correct for the selection bias of eligibility lists."""
        self._lists = lists and strategy.corrects_lists
        self.attributes = tuple(attributes)
        self.needs_rivals = False
        """Whether every draw must sample rivals, because eligibility lists are corrected for."""
        self._strategy, self._index = strategy, SegmentIndex(attributes)
        self._corrects = False
        self._plays_left = self._successes_left = self._fitted_at = 0.0

    @property
    def segments(self) -> Sequence[Segment]:
        """By cell. `new_records` may append some."""
        return self._index.segments

    def add_segments(self, segments: Iterable[Sequence[str | None]]) -> None:
        self._index.extend(segments)

    def take_back_segments(self, kept: int) -> list[Segment]:
        return self._index.take_back(kept)

    def expect_lists(self) -> None:
        self.needs_rivals = self._lists

    def record(self, time: float, rows: CellSums, *, now: float) -> None:
        """`time` is when the rows' decisions were made."""
        if not len(rows.cells):
            return
        self._sums.record(time, rows, now=now)
        self._corrects |= bool(rows.cells.min() < 0)
        if LISTED in rows.cells:
            self.expect_lists()
        plays, _, _, successes = np.abs(rows.sums).sum(axis=0).tolist()
        self._plays_left -= plays
        self._successes_left -= successes

    def corrected(self, summary: Summary, now: float) -> Summary:
        """The summary of all arms, with the effects of slots and lists taken out."""
        if not self._corrects:
            return summary
        return self._fitted(summary, now).restate(summary, [], np.arange(len(summary.plays)))[0]

    def view(
        self,
        summary: Summary,
        corrected: Summary,
        now: float,
        contexts: Sequence[Context | None],
        arms: Indices,
    ) -> Candidates:
        """`arms` is shaped (k,), or (requests, k). The summaries are of all arms."""
        model = self._fitted(summary, now)
        segments = list(map(self._index.segment_of, contexts)) if self.attributes else []
        if segments and self._strategy.uses_context:
            arms = np.broadcast_to(arms, (len(segments), arms.shape[-1]))
            return Candidates(arms, *model.restate(summary, segments, arms), segments)
        return Candidates(arms, corrected.select(arms), model.mix[arms], segments)

    def new_records(self, view: Candidates, count: int, slots: int) -> DrawRecords:
        records = blank((count, slots))
        if view.segments:
            cells = [self._index.cell_of(own, self._model.arm_count) for own in view.segments]
            records["cell"] = np.add(cells, 1)[:, None]
        if slots > 1:
            places = np.minimum(np.arange(slots), MAX_SLOTS - 1)
            records["slot"] = places + 1
            records["position_discount"] = 1 - self._model.slots.effects[places]
        return records

    def with_floor(
        self, view: Candidates, records: DrawRecords, chances: Floats, eligible: Flags
    ) -> Floats:
        """The `chances`, raised for arms that a request's segment has hardly been shown."""
        if not (view.segments and self._strategy.uses_context):
            return chances
        return self._model.floor.applied(chances, cells_in(records), view.arms, eligible)

    def sample_rivals(
        self,
        view: Candidates,
        records: DrawRecords,
        drawn: Indices,
        chances: Floats,
        rng: np.random.Generator,
    ) -> None:
        if self.needs_rivals:
            reference = self._model.reference
            reference.sample_rivals(records, drawn, view.arms, chances, view.factors, rng)

    def favourites(
        self, summary: Summary, now: float, eligible: Indices, limit: int = 50
    ) -> list[Favourite]:
        """The best of the `eligible` arms for each of the largest segments, largest first."""
        plays = self._plays_by_cell(now)
        cells = np.argsort(-plays, kind="stable")[: min(limit, np.count_nonzero(plays))]
        if not (len(cells) and len(eligible)):
            return []
        segments = [self.segments[cell] for cell in cells]
        seen, _ = self._fitted(summary, now).restate(summary, segments, eligible)
        shares, means = plays[cells] / plays.sum(), seen.total / np.maximum(seen.plays, 1e-9)
        return [
            Favourite(
                dict(zip(self.attributes, segments[row], strict=True)),
                float(shares[row]),
                int(eligible[best]),
                float(means[row, best]),
            )
            for row, best in enumerate(best_arms(seen))
        ]

    def audiences(
        self, summary: Summary, now: float, eligible: Indices, limit: int = 128
    ) -> tuple[Floats, Summary] | None:
        """A systematic sample of the traffic: the shares of some segments, and a row for each."""
        if not (self.segments and self._strategy.uses_context and len(eligible)):
            return None
        edges = np.maximum(self._plays_by_cell(now), 0).cumsum()
        if not edges.any():
            return None
        marks = (np.arange(limit) + 0.5) / limit * edges[-1]
        cells, counts = np.unique(edges.searchsorted(marks), return_counts=True)
        segments = [self.segments[cell] for cell in cells]
        return counts / limit, self._fitted(summary, now).restate(summary, segments, eligible)[0]

    def wins_somewhere(self, summary: Summary, now: float, eligible: Indices) -> Flags:
        """For every arm, whether it is the best of the `eligible` ones for some segment."""
        found = np.zeros(len(summary.plays), np.bool_)
        if self.segments and len(eligible):
            seen, _ = self._fitted(summary, now).restate(summary, self.segments, eligible)
            found[eligible[best_arms(seen)]] = True
        return found

    def slot_effects(self, summary: Summary, now: float) -> list[float]:
        """Each used slot's rate of success relative to the top one's, for the same arm."""
        if not self._corrects:
            return []
        in_use = max(TOP_SLOT + 1 - self._sums.at(now).cells.min(initial=0), 0)
        effects: list[float] = self._fitted(summary, now).slots.effects[:in_use].tolist()
        return effects

    @cached_property
    def _sums(self) -> RunningSums:
        return RunningSums(self._strategy.half_life)

    @cached_property
    def _model(self) -> ContextFit:
        return ContextFit(len(self.attributes))

    def _plays_by_cell(self, now: float) -> Floats:
        rows = self._sums.at(now)
        rows = rows.where((rows.cells >= 0) & (rows.cells < len(self.segments)))
        return sum_by(rows.cells, rows.sums[:, 0])

    def _fitted(self, summary: Summary, now: float) -> ContextFit:
        is_stale = min(self._plays_left, self._successes_left) < 0
        is_stale |= self._model.is_unfinished and now != self._fitted_at
        if is_stale or len(summary.plays) != self._model.arm_count:
            rows, self._fitted_at = self._sums.at(now), now
            self._model.fit(rows, self.segments, summary, lists=self._lists)
            plays, _, _, successes = np.abs(rows.sums).sum(axis=0).tolist()
            self._plays_left, self._successes_left = _REFIT_AFTER * plays, _REFIT_AFTER * successes
        return self._model


def cell_sums(
    arms: ArrayLike, records: Sequence[bytes], sums: ArrayLike, *, by_arm: ArrayLike = False
) -> CellSums:
    """The rows to store and record when decisions are played or rewarded. Linear in `sums`.

    `sums` has each decision's signed change of plays, total, squares and successes. `by_arm` marks
    rewards that named only their arm, and so say nothing of context.
    """
    shown, changes = np.asarray(arms, np.intp), np.asarray(sums, np.float64).reshape(-1, 4)
    read = from_bytes(records)
    discounted = changes.copy()
    discounted[:, 0] *= 1 - read["position_discount"]
    cells = cells_in(read)
    in_context = CellSums(cells, shown, discounted).where((cells >= 0) & np.logical_not(by_arm))
    return CellSums.merged(
        [in_context, *slot_rows(shown, read, changes), *list_rows(shown, read, changes)]
    )
