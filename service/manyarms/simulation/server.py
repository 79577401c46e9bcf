"""Makes the calls to `ContextModel` that the server's engine makes, and stores nothing."""

from collections.abc import Sequence

import numpy as np

from manyarms.contextual import Context, ContextModel, Slates, cell_sums
from manyarms.strategies import DecayedCounts, Strategy, Summary
from manyarms.strategies.arrays import Floats, Indices


class Server:
    def __init__(
        self,
        strategy: Strategy,
        values: Floats,
        rng: np.random.Generator,
        attributes: Sequence[str] = (),
        *,
        binary: bool = True,
    ) -> None:
        """`values` has each arm's worth for one unit of reward."""
        self.audiences = ContextModel(strategy, attributes)
        self.arms = np.arange(len(values))
        self.now = 0.0
        self.ends_at: float | None = None
        self._counts = DecayedCounts(strategy, len(values), window_seconds=np.inf)
        self.values, self._rng, self._binary = values, rng, binary

    def summary(self) -> Summary:
        remaining = self._counts.remaining_share(self.now, self.ends_at)
        summary = Summary.of(self._counts.at(self.now), binary=self._binary, remaining=remaining)
        summary.value = self.values
        return summary

    def draw(
        self,
        contexts: Sequence[Context | None],
        eligible: Indices | None = None,
        *,
        listed: bool = False,
        slots: int = 1,
    ) -> Slates:
        """A page for each request. Nothing is booked yet."""
        eligible = self.arms if eligible is None else eligible
        return self.audiences.draw(
            self.summary(), self.now, self._rng, contexts, eligible, listed=listed, slots=slots
        )

    def settle(self, draws: Slates, rewards: Floats) -> None:
        """Books each decision as a play with its reward. `rewards` is shaped like `draws.arms`."""
        each = rewards.ravel()
        sums = np.stack([np.ones(len(each)), each, each**2, each > 0], axis=1)
        self.book(draws.arms.ravel(), [note for page in draws.features for note in page], sums)

    def book(self, arms: Indices, features: Sequence[bytes], sums: Floats) -> None:
        """`sums` has a line of plays, total, squares and successes for each note."""
        self.audiences.record(self.now, cell_sums(arms, features, sums), now=self.now)
        by_arm = [np.bincount(arms, column, len(self.arms)) for column in sums.T]
        self._counts.record(
            self.now, self.arms, np.stack(by_arm, axis=1, dtype=np.float64), now=self.now
        )
