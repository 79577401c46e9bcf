"""Joins the three corrections, and restates the arms' tallies for an audience."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manyarms.audiences.census import Name, cell_limit
from manyarms.audiences.lists import Yardsticks, eagerness
from manyarms.audiences.rows import LISTED, TOP_SLOT, Rows
from manyarms.audiences.slots import Slots
from manyarms.audiences.tastes import Tastes
from manyarms.audiences.trials import Trials
from manyarms.strategies import Summary
from manyarms.strategies.arrays import Floats, Indices

_FEWEST = 1e-9


class Model:
    """Holds only factors. Each arm's level comes from the summary.

    So the level is always fresh, and takes in observations and the weighting of late rewards.
    """

    def __init__(self, attribute_count: int) -> None:
        self.slots = Slots()
        self._tastes = Tastes(attribute_count)
        self.arm_count = 0

    def fit(self, rows: Rows, names: Sequence[Name], summary: Summary, *, lists: bool) -> None:
        self.arm_count = arm_count = len(summary.plays)
        plays, successes = summary.plays, summary.successes
        self._worth, self._doubt = self.slots.fit(rows.where(rows.cells <= TOP_SLOT), plays)
        self._mix: Floats = np.ones(arm_count)
        self._has_tastes = bool(names)
        names = names[: cell_limit(arm_count)]
        named = rows.where((rows.cells >= 0) & (rows.cells < len(names)))
        self.trials = Trials(named, len(names), arm_count)
        if names:
            self._mix = self._tastes.fit(named, names, arm_count)
        if lists and (rows.cells == LISTED).any():
            eager, doubt = eagerness(rows, plays, successes, self._worth * self._mix)
            self._worth, self._doubt = self._worth * eager, self._doubt + doubt
        self.yardsticks = Yardsticks.of(plays * self._worth * self._mix, successes)

    def factors(self, names: Sequence[Name], arms: Indices) -> tuple[Floats, Floats]:
        """What each audience makes of its `arms`, and the doubt: a variance over the usual mean².

        Without `names`, the audience is each arm's own so far.
        """
        if not (names and self._has_tastes):
            return self._mix[arms], self._doubt[arms]
        factors, doubts = self._tastes.predict(names, arms)
        return factors, doubts + self._doubt[arms]

    def restate(self, summary: Summary, arms: Indices, factors: Floats, doubts: Floats) -> Summary:
        """Tallies with each arm's mean for the audience, and only as many plays as that is sure."""
        shift, all_plays = self._tastes.shift, max(summary.plays.sum(), _FEWEST)
        usual = summary.total.sum() / all_plays
        noise = max(summary.squares.sum() / all_plays - usual**2, 1e-200)
        some = summary.select(arms)
        lift = factors / self._mix[arms]
        plays = some.plays * self._worth[arms]
        mean = some.total / np.maximum(plays, _FEWEST)
        mean, plays = mean * lift + shift * (lift - 1), plays / lift
        kept = 1 / (1 + doubts * plays * ((usual + shift) ** 2 / noise))
        plays = plays * kept
        if summary.binary:
            total = plays * np.minimum(mean, 1)
            return replace(some, plays=plays, total=total, squares=total, successes=total)
        scatter = np.maximum(some.squares - some.total**2 / np.maximum(some.plays, _FEWEST), 0)
        total = plays * mean
        squares = total * mean + scatter * kept
        successes = np.minimum(some.successes * kept, plays)
        return replace(some, plays=plays, total=total, squares=squares, successes=successes)
