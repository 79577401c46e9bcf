"""Makes the calls to `Audiences` that the server's engine makes, and stores nothing."""

from collections.abc import Sequence

import numpy as np

from manyarms.audiences import Audiences, Context, Draws
from manyarms.strategies import Memory, Strategy, Summary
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
        self.audiences = Audiences(strategy, attributes)
        self.arms = np.arange(len(values))
        self.now = 0.0
        self.ends_at: float | None = None
        self._memory = Memory(strategy, len(values), window_seconds=np.inf)
        self._values, self._rng, self._binary = values, rng, binary

    def summary(self) -> Summary:
        remaining = self._memory.remaining_share(self.now, self.ends_at)
        summary = Summary.of(
            self._memory.recall(self.now), binary=self._binary, remaining=remaining
        )
        summary.value = self._values
        return summary

    def choose(
        self, contexts: Sequence[Context | None], lists: Indices | None = None, slots: int = 1
    ) -> Draws:
        """Draws a page for each request, and books its decisions as plays."""
        eligible, listed = self.arms if lists is None else lists, lists is not None
        draws = self.audiences.draw(
            self.summary(), self.now, self._rng, contexts, eligible, listed=listed, slots=slots
        )
        self._book(draws, np.tile([1.0, 0, 0, 0], (draws.arms.size, 1)))
        return draws

    def reward(self, draws: Draws, rewards: Floats) -> None:
        """`rewards` is shaped like `draws.arms`."""
        each = rewards.ravel()
        self._book(draws, np.stack([0 * each, each, each**2, each > 0], axis=1))

    def _book(self, draws: Draws, tallies: Floats) -> None:
        (changed,) = tallies.any(axis=1).nonzero()
        notes = [note for page in draws.notes for note in page]
        arms, tallies = draws.arms.ravel()[changed], tallies[changed]
        rows = self.audiences.changes(arms, [notes[each] for each in changed.tolist()], tallies)
        self.audiences.record(self.now, rows)
        by_arm = np.zeros((len(self.arms), 4))
        np.add.at(by_arm, arms, tallies)
        self._memory.record(self.now, self.arms, by_arm)
