"""Drives the server's learner with context and features, and stores nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manyarms.arrays import Floats, Indices
from manyarms.models.contextual.context_model import cell_sums
from manyarms.models.contextual.segments import Context
from manyarms.models.learning.allocation import Allocation
from manyarms.models.learning.learner import Learner
from manyarms.models.learning.slates import Slates, feature_sums
from manyarms.models.strategies.base import Strategy
from manyarms.simulation.verdicts import Verdicts
from manyarms.sums import ALL_TIME


def play_sums(rewards: Floats) -> Floats:
    """A row of plays, total, squares and successes for each reward."""
    return np.stack([np.ones(len(rewards)), rewards, rewards**2, rewards > 0], axis=1)


class ContextualRun:
    def __init__(
        self,
        strategy: Strategy,
        values: Floats,
        rng: np.random.Generator,
        attributes: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        """`values` has each arm's worth for one unit of reward. `settings` are the learner's."""
        self.learner = Learner(strategy, arm_count=len(values), attributes=attributes, **settings)
        self.values, self._rng, self.now = values, rng, 0.0
        self.verdicts: Verdicts | None = None
        """For `race`, the caller sets this and passes each batch to its `record`."""

    def allocation(self) -> Allocation:
        [beaten], [trailing] = self.verdicts.look(self.now) if self.verdicts else ([None], [None])
        return self.learner.allocate(self.now, values=self.values, beaten=beaten, trailing=trailing)

    def draw(self, contexts: Sequence[Context | None]) -> Slates:
        """An arm for each request. Nothing is recorded yet."""
        return self.allocation().slates(contexts, self._rng)

    def record(self, arms: Indices, features: Sequence[bytes], sums: Floats) -> None:
        """`sums` has a row as in `play_sums` for each of the `features`."""
        self.learner.record_context(self.now, cell_sums(arms, features, sums), now=self.now)
        self.learner.record_features(feature_sums(ALL_TIME, arms, features, sums), now=self.now)
        self.learner.record(np.full(len(arms), self.now), arms, sums, now=self.now)
