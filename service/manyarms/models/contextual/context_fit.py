"""Fits the effects of slots, context and lists, and restates the arms' sums for a segment."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manyarms.arrays import Flags, Floats, Indices, across
from manyarms.models.contextual.cells import LISTED, TOP_SLOT, CellSums
from manyarms.models.contextual.interactions import Interactions
from manyarms.models.contextual.lists import ReferenceRates, selection_bias
from manyarms.models.contextual.segments import Segment, cell_limit
from manyarms.models.contextual.slots import Slots
from manyarms.models.strategies.summary import Summary

_FEWEST = 1e-9

_OWED = 4
"""The floor takes at most this times √plays in all, so its share of the traffic tends to 0."""
_MOST = 0.25
"""The most of one segment's traffic that the floor may take."""


class ContextFit:
    """Holds only the factors that multiply each arm's mean reward.

    That mean comes from the summary, so it is fresh, and allows for observations and late rewards.
    """

    def __init__(self, attribute_count: int) -> None:
        self.slots = Slots()
        self._interactions = Interactions(attribute_count)
        self.arm_count = 0

    @property
    def is_unfinished(self) -> bool:
        return self._interactions.sweeps_owed > 0

    def fit(
        self, rows: CellSums, segments: Sequence[Segment], summary: Summary, *, lists: bool
    ) -> None:
        self.arm_count = arm_count = len(summary.plays)
        plays, successes = summary.plays, summary.successes
        self._worth, self._variance = self.slots.fit(rows.where(rows.cells <= TOP_SLOT), plays)
        self.mix: Floats = np.ones(arm_count)
        """Each arm's factor for the mix of visitors that it has met."""
        self._has_interactions = bool(segments)
        segments = segments[: cell_limit(arm_count)]
        named = rows.where((rows.cells >= 0) & (rows.cells < len(segments)))
        self.floor = ExplorationFloor(named, len(segments), arm_count)
        if segments:
            self.mix = self._interactions.fit(named, segments, arm_count)
        if lists and (rows.cells == LISTED).any():
            bias, variance = selection_bias(rows, plays, successes, self._worth * self.mix)
            self._worth, self._variance = self._worth * bias, self._variance + variance
        self.reference = ReferenceRates.of(plays * self._worth * self.mix, successes)

    def restate(
        self, summary: Summary, segments: Sequence[Segment], arms: Indices
    ) -> tuple[Summary, Floats]:
        """Sums with each arm's mean for each segment, and fewer plays the less sure that mean is.

        Without `segments`, it is for the visitors that the arm has met. Also returns the factors.
        """
        arms = np.broadcast_to(arms, (len(segments), arms.shape[-1])) if segments else arms
        factors, variances = self.mix[arms], self._variance[arms]
        if segments and self._has_interactions:
            factors, of_factors = self._interactions.predict(segments, arms)
            variances = variances + of_factors
        shift, all_plays = self._interactions.shift, max(summary.plays.sum(), _FEWEST)
        usual = summary.total.sum() / all_plays
        noise = max(summary.squares.sum() / all_plays - usual**2, 1e-200)
        some = summary.select(arms)
        lift = factors / self.mix[arms]
        plays = some.plays * self._worth[arms]
        mean = some.total / np.maximum(plays, _FEWEST)
        mean, plays = mean * lift + shift * (lift - 1), plays / lift
        kept = 1 / (1 + variances * plays * ((usual + shift) ** 2 / noise))
        plays = plays * kept
        if summary.binary:
            total = squares = successes = plays * np.minimum(mean, 1)
        else:
            scatter = np.maximum(some.squares - some.total**2 / np.maximum(some.plays, _FEWEST), 0)
            total, successes = plays * mean, np.minimum(some.successes * kept, plays)
            squares = total * mean + scatter * kept
        some = replace(some, plays=plays, total=total, squares=squares, successes=successes)
        return some, factors


class ExplorationFloor:
    """A floor under the chance of any arm that a segment has hardly been shown.

    Other segments alone can convince the model that an arm is bad here, and only plays can show
    that it is wrong.
    """

    def __init__(self, rows: CellSums, cell_count: int, arm_count: int) -> None:
        # The last row stays empty, for the cells that are named after this fit.
        plays = np.zeros((cell_count + 1, arm_count))
        plays[rows.cells, rows.arms] = rows.sums[:, 0]
        visitors = np.maximum(across(plays), 0)
        owed = np.minimum(_OWED * np.sqrt(visitors / max(cell_count, 1)), _MOST * visitors)
        self._floors = np.maximum(owed / arm_count - plays, 0) / (visitors + 1)

    def applied(self, chances: Floats, cells: Indices, arms: Indices, eligible: Flags) -> Floats:
        """The `chances` of each cell's `arms`, with those of neglected arms raised."""
        lines = np.minimum(cells, len(self._floors) - 1)
        raised = np.maximum(chances, self._floors[lines[:, None], arms] * eligible)
        shares: Floats = raised / across(raised)
        return shares
