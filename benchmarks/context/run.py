"""A run of the learner whose requests may bring lists of arms, or ask for rankings."""

from collections.abc import Sequence

import numpy as np

from manyarms.arrays import Floats, Indices
from manyarms.models.contextual.segments import Context
from manyarms.models.learning.slates import Slates
from manyarms.simulation.contextual_run import ContextualRun, play_sums


class SlateRun(ContextualRun):
    def draw(
        self,
        contexts: Sequence[Context | None],
        lists: Indices | None = None,
        *,
        listed: bool = False,
        slots: int = 1,
    ) -> Slates:
        if lists is not None:
            lists = np.broadcast_to(lists, (len(contexts), lists.shape[-1]))
        return self.allocation().slates(
            contexts, self._rng, lists=lists, listed=listed, slots=slots
        )

    def settle(self, slates: Slates, rewards: Floats) -> None:
        """Records each decision as a play with its reward. `rewards` is shaped like its arms."""
        features = [packed for slate in slates.features for packed in slate]
        self.record(slates.arms.ravel(), features, play_sums(rewards.ravel()))
