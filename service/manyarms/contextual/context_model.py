"""The one object that the engine keeps for an experiment's context, slots and lists."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from manyarms.contextual.adjustments import Adjustments
from manyarms.contextual.cells import LISTED, TOP_SLOT, CellSums, RunningSums, sum_by
from manyarms.contextual.favourites import Favourite, best_columns, favourites
from manyarms.contextual.features import Features, blank, cells_in, to_bytes
from manyarms.contextual.segments import Context, Segment, SegmentIndex
from manyarms.contextual.slots import MAX_SLOTS
from manyarms.strategies import Strategy, Summary, draw
from manyarms.strategies.arrays import Flags, Floats, Indices

_REFIT_AFTER = 0.01
"""The share by which the plays or the successes must grow."""


class Slates(NamedTuple):
    """A line for each request."""

    arms: Indices
    """A column for each slot."""
    probabilities: Floats
    """Of each of those arms, in the draw for its slot."""
    propensities: Floats
    """Of each eligible arm, in the order given, in the draw for the top slot."""
    features: list[list[bytes]]
    """To be kept with each decision, and given back to `cell_sums`."""


class ContextModel:
    """Slates decisions, turns their plays and rewards into rows, and learns from recorded rows.

    Its lasting state is `segments` and the sum of the recorded rows.
    """

    def __init__(self, strategy: Strategy, attributes: Sequence[str] = ()) -> None:
        self._strategy = strategy
        self._uses_context = strategy.type in ("auto", "thompson")
        self._corrects_lists = strategy.type == "auto"
        self._index = SegmentIndex(attributes)
        self._sums = RunningSums(strategy.half_life)
        self._model = Adjustments(len(attributes))
        self._has_lists = False
        self._until_refit: Floats = np.zeros(4)

    @property
    def active(self) -> bool:
        """If not, a request for one slot and without a list needs nothing from here."""
        return bool(self._index.attributes or len(self._sums))

    @property
    def segments(self) -> Sequence[Segment]:
        """The audiences' cells. `draw` may add some, which must be stored with its decisions."""
        return self._index.segments

    def add_segments(self, segments: Iterable[Sequence[str | None]]) -> None:
        """Appends segments that were stored earlier or elsewhere."""
        self._index.extend(segments)

    def draw(
        self,
        summary: Summary,
        now: float,
        rng: np.random.Generator,
        contexts: Sequence[Context | None],
        eligible: Indices,
        *,
        listed: bool = False,
        slots: int = 1,
    ) -> Slates:
        """Serves one request for each of the `contexts`, given the summary of all the arms.

        `eligible` is shaped (k,), or (requests, k), and `slots` is at most k. `listed` says that
        the requests themselves narrowed the arms.
        """
        model = self._fitted(summary, now)
        self._has_lists |= listed
        segments = (
            [self._index.segment_of(each) for each in contexts] if self._index.attributes else []
        )
        features = self._start_features(len(contexts), segments, slots)
        arms = np.broadcast_to(eligible, (len(contexts), eligible.shape[-1]))
        factors, variances = model.factors(segments if self._uses_context else [], arms)
        lines, shown, probabilities = np.arange(len(arms)), [], []
        for slot in range(slots):
            chances = self._strategy.probabilities(model.restate(summary, arms, factors, variances))
            if slot == 0 and segments and self._uses_context:
                chances = model.floor.applied(chances, cells_in(features[:, 0]), arms)
            drawn = draw(chances, rng.random(len(arms)))
            shown.append(arms[lines, drawn])
            probabilities.append(chances[lines, drawn])
            if slot == 0:
                propensities = chances
            if self._has_lists and self._corrects_lists:
                model.reference.sample_rivals(features[:, slot], drawn, arms, chances, factors, rng)
            if slot + 1 < slots:
                left = np.arange(arms.shape[1]) != drawn[:, None]
                arms, factors, variances = (
                    each[left].reshape(len(each), -1) for each in (arms, factors, variances)
                )
        return Slates(
            np.stack(shown, 1), np.stack(probabilities, 1), propensities, to_bytes(features)
        )

    def record(self, time: float, rows: CellSums, *, now: float) -> None:
        """Adds rows with distinct cell and arm. `time` is when their decisions were made."""
        self._sums.record(time, rows, now=now)
        self._has_lists |= LISTED in rows.cells
        self._until_refit -= np.abs(rows.sums).sum(axis=0)

    def favourites(
        self, summary: Summary, now: float, eligible: Indices, limit: int = 50
    ) -> list[Favourite]:
        """The best of the `eligible` arms for each of the largest audiences, largest first."""
        rows = self._sums.at(now)
        rows = rows.where(rows.cells >= 0)
        plays = sum_by(rows.cells, rows.sums[:, 0])
        cells = np.argsort(-plays, kind="stable")[: min(limit, np.count_nonzero(plays))]
        if not (len(cells) and len(eligible)):
            return []
        segments = [self.segments[cell] for cell in cells]
        seen = self._seen_by(segments, summary, now, eligible)
        return favourites(
            self._index.attributes, segments, plays[cells] / plays.sum(), eligible, seen
        )

    def wins_somewhere(self, summary: Summary, now: float, eligible: Indices) -> Flags:
        """For every arm, whether it is the best of the `eligible` ones for some audience."""
        found = np.zeros(len(summary.plays), np.bool_)
        if self.segments and len(eligible):
            seen = self._seen_by(self.segments, summary, now, eligible)
            found[eligible[best_columns(seen)]] = True
        return found

    def corrected(self, summary: Summary, now: float) -> Summary:
        """The summary of all arms, with the effects of slots and lists taken out."""
        model, arms = self._fitted(summary, now), np.arange(len(summary.plays))
        return model.restate(summary, arms, *model.factors([], arms))

    def slot_effects(self, summary: Summary, now: float) -> Floats:
        """How often each slot in use succeeds beside the top one, with the same arm in both."""
        lowest_cell = self._sums.at(now).cells.min(initial=0)
        return self._fitted(summary, now).slots.effects[: max(TOP_SLOT + 1 - lowest_cell, 0)]

    def _start_features(self, count: int, segments: Sequence[Segment], slots: int) -> Features:
        features = blank((count, slots))
        if segments:
            cells = self._index.cells_of(segments, self._model.arm_count)
            features["cell"] = np.add(cells, 1)[:, None]
        if slots > 1:
            places = np.minimum(np.arange(slots), MAX_SLOTS - 1)
            features["slot"], features["dimming"] = (
                places + 1,
                1 - self._model.slots.effects[places],
            )
        return features

    def _seen_by(
        self, segments: Sequence[Segment], summary: Summary, now: float, eligible: Indices
    ) -> Summary:
        model = self._fitted(summary, now)
        arms = np.broadcast_to(eligible, (len(segments), len(eligible)))
        return model.restate(summary, arms, *model.factors(segments, arms))

    def _fitted(self, summary: Summary, now: float) -> Adjustments:
        plays_left, _, _, successes_left = self._until_refit
        if min(plays_left, successes_left) < 0 or len(summary.plays) != self._model.arm_count:
            rows = self._sums.at(now)
            self._model.fit(rows, self.segments, summary, lists=self._corrects_lists)
            self._until_refit = _REFIT_AFTER * np.abs(rows.sums).sum(axis=0)
        return self._model
