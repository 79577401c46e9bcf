"""The one object that the engine keeps for an experiment's context, slots and lists."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manyarms.audiences.census import Census, Context, Name
from manyarms.audiences.lists import list_rows
from manyarms.audiences.model import Model
from manyarms.audiences.notes import Notes, blank, cells_in, from_bytes, to_bytes
from manyarms.audiences.report import Favourite, best_columns, favourites
from manyarms.audiences.rows import LISTED, TOP_SLOT, Rows, RunningSums, sum_by
from manyarms.audiences.slots import MAX_SLOTS, slot_rows
from manyarms.strategies import Strategy, Summary, draw
from manyarms.strategies.arrays import Flags, Floats, Indices

_REFIT_AFTER = 0.01
"""The share by which the plays or the successes must grow."""


class Draws(NamedTuple):
    """A line for each request."""

    arms: Indices
    """A column for each slot."""
    probabilities: Floats
    """Of each of those arms, in the draw for its slot."""
    vectors: Floats
    """Of each eligible arm, in the order given, in the draw for the top slot."""
    notes: list[list[bytes]]
    """To be kept with each decision, and given back to `changes`."""


class Audiences:
    """Draws decisions, turns their plays and rewards into rows, and learns from recorded rows.

    Its lasting state is `names` and the sum of the recorded rows.
    """

    def __init__(self, strategy: Strategy, attributes: Sequence[str] = ()) -> None:
        self._strategy = strategy
        self._tailors = strategy.type in ("auto", "thompson")
        self._minds_lists = strategy.type == "auto"
        self._census = Census(attributes)
        self._sums = RunningSums(strategy.half_life)
        self._model = Model(len(attributes))
        self._has_lists = False
        self._until_refit: Floats = np.zeros(4)

    @property
    def active(self) -> bool:
        """If not, a request for one slot and without a list needs nothing from here."""
        return bool(self._census.attributes or len(self._sums))

    @property
    def names(self) -> Sequence[Name]:
        """The audiences' cells. `draw` may add some, which must be stored with its decisions."""
        return self._census.names

    def add_names(self, names: Iterable[Sequence[str | None]]) -> None:
        """Appends names that were stored earlier or elsewhere."""
        self._census.extend(names)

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
    ) -> Draws:
        """Serves one request for each of the `contexts`, given the summary of all the arms.

        `eligible` is shaped (k,), or (requests, k), and `slots` is at most k. `listed` says that
        the requests themselves narrowed the arms.
        """
        model = self._fitted(summary, now)
        self._has_lists |= listed
        names = [self._census.name_of(each) for each in contexts] if self._census.attributes else []
        notes = self._start_notes(len(contexts), names, slots)
        arms = np.broadcast_to(eligible, (len(contexts), eligible.shape[-1]))
        factors, doubts = model.factors(names if self._tailors else [], arms)
        lines, shown, probabilities = np.arange(len(arms)), [], []
        for slot in range(slots):
            chances = self._strategy.probabilities(model.restate(summary, arms, factors, doubts))
            if slot == 0 and names and self._tailors:
                chances = model.trials.granted(chances, cells_in(notes[:, 0]), arms)
            drawn = draw(chances, rng.random(len(arms)))
            shown.append(arms[lines, drawn])
            probabilities.append(chances[lines, drawn])
            if slot == 0:
                vectors = chances
            if self._has_lists and self._minds_lists:
                model.yardsticks.note_rivals(notes[:, slot], drawn, arms, chances, factors, rng)
            if slot + 1 < slots:
                left = np.arange(arms.shape[1]) != drawn[:, None]
                arms, factors, doubts = (
                    each[left].reshape(len(each), -1) for each in (arms, factors, doubts)
                )
        return Draws(np.stack(shown, 1), np.stack(probabilities, 1), vectors, to_bytes(notes))

    def changes(
        self, arms: ArrayLike, notes: Sequence[bytes], tallies: ArrayLike, *, by_arm: bool = False
    ) -> Rows:
        """The rows to store and `record` when decisions are played or rewarded.

        `tallies` has each decision's change of plays, total, squares and successes. `by_arm`
        marks rewards that named only their arm, and so say nothing of context.
        """
        shown, sums = np.asarray(arms, np.intp), np.asarray(tallies, np.float64).reshape(-1, 4)
        read = from_bytes(notes)
        dimmed = sums.copy()
        dimmed[:, 0] *= 1 - read["dimming"]
        cells = cells_in(read)
        in_context = Rows(cells, shown, dimmed).where((cells >= 0) & (not by_arm))
        return Rows.merged(
            [in_context, *slot_rows(shown, read, sums), *list_rows(shown, read, sums)]
        )

    def record(self, time: float, rows: Rows) -> None:
        """Adds rows with distinct cell and arm. `time` is when their decisions were made."""
        self._sums.record(time, rows)
        self._has_lists |= LISTED in rows.cells
        self._until_refit -= np.abs(rows.tallies).sum(axis=0)

    def favourites(
        self, summary: Summary, now: float, eligible: Indices, limit: int = 50
    ) -> list[Favourite]:
        """The best of the `eligible` arms for each of the largest audiences, largest first."""
        rows = self._sums.recall(now)
        rows = rows.where(rows.cells >= 0)
        plays = sum_by(rows.cells, rows.tallies[:, 0])
        cells = np.argsort(-plays, kind="stable")[: min(limit, np.count_nonzero(plays))]
        if not (len(cells) and len(eligible)):
            return []
        names = [self.names[cell] for cell in cells]
        seen = self._seen_by(names, summary, now, eligible)
        return favourites(
            self._census.attributes, names, plays[cells] / plays.sum(), eligible, seen
        )

    def wins_somewhere(self, summary: Summary, now: float, eligible: Indices) -> Flags:
        """For every arm, whether it is the best of the `eligible` ones for some audience."""
        found = np.zeros(len(summary.plays), np.bool_)
        if self.names and len(eligible):
            seen = self._seen_by(self.names, summary, now, eligible)
            found[eligible[best_columns(seen)]] = True
        return found

    def corrected(self, summary: Summary, now: float) -> Summary:
        """The summary of all arms, with the effects of slots and lists taken out."""
        model, arms = self._fitted(summary, now), np.arange(len(summary.plays))
        return model.restate(summary, arms, *model.factors([], arms))

    def slot_effects(self, summary: Summary, now: float) -> Floats:
        """How often each slot in use succeeds beside the top one, with the same arm in both."""
        lowest_cell = self._sums.recall(now).cells.min(initial=0)
        return self._fitted(summary, now).slots.effects[: max(TOP_SLOT + 1 - lowest_cell, 0)]

    def _start_notes(self, count: int, names: Sequence[Name], slots: int) -> Notes:
        notes = blank((count, slots))
        if names:
            cells = self._census.cells_of(names, self._model.arm_count)
            notes["cell"] = np.add(cells, 1)[:, None]
        if slots > 1:
            places = np.minimum(np.arange(slots), MAX_SLOTS - 1)
            notes["slot"], notes["dimming"] = places + 1, 1 - self._model.slots.effects[places]
        return notes

    def _seen_by(
        self, names: Sequence[Name], summary: Summary, now: float, eligible: Indices
    ) -> Summary:
        model = self._fitted(summary, now)
        arms = np.broadcast_to(eligible, (len(names), len(eligible)))
        return model.restate(summary, arms, *model.factors(names, arms))

    def _fitted(self, summary: Summary, now: float) -> Model:
        plays_left, _, _, successes_left = self._until_refit
        if min(plays_left, successes_left) < 0 or len(summary.plays) != self._model.arm_count:
            rows = self._sums.recall(now)
            self._model.fit(rows, self.names, summary, lists=self._minds_lists)
            self._until_refit = _REFIT_AFTER * np.abs(rows.tallies).sum(axis=0)
        return self._model
