"""The strategy's probabilities for one state of the data, and draws from them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np

from manyarms.audiences import Audiences, Context
from manyarms.engine.arm import Schedule
from manyarms.engine.eligibility import ANY_ARM, Eligibility
from manyarms.stats import MAX_CONTEST_ARMS
from manyarms.strategies import Strategy, Summary, draw
from manyarms.strategies.arrays import Flags, Floats, Indices
from manyarms.strategies.auto import Auto, expected_worth

VECTOR = np.dtype("<f4")
_MOST_PROBABILITIES_AT_ONCE = 200_000


class Wish(NamedTuple):
    """What a request asks of the strategy."""

    eligibility: Eligibility = ANY_ARM
    slots: int = 1
    context: Context | None = None


PLAIN = Wish()

Pick = tuple[int, float, bytes | None, bytes | None]
"""An arm, its probability, and the vector and the note that the log keeps with the decision."""

_Offer = tuple[Indices, Floats, bytes | None]
"""The eligible arms, their probabilities, and the vector for the log."""


@dataclass(eq=False)
class Allocation:
    """The strategy always runs on the eligible arms alone.

    Rescaling its probabilities for all arms would give wrong odds when the leader is barred.
    """

    strategy: Strategy
    summary: Summary
    schedule: Schedule
    audiences: Audiences
    time: float
    _offers: dict[Eligibility, _Offer] = field(default_factory=dict)

    def draw(self, wishes: Sequence[Wish], random: np.random.Generator) -> list[Sequence[Pick]]:
        """For each wish, a pick for each slot that can be filled. Alike wishes share the work."""
        if wishes.count(PLAIN) == len(wishes) and not self.audiences.active:
            return self._draw_alike(ANY_ARM, len(wishes), random)
        eligible = {
            each: each.among(self.schedule.open) for each in {w.eligibility for w in wishes}
        }
        alike: defaultdict[Eligibility, list[int]] = defaultdict(list)
        of_a_shape: defaultdict[tuple[int, int, bool], list[int]] = defaultdict(list)
        for index, (eligibility, slots, _) in enumerate(wishes):
            listed = eligibility != ANY_ARM
            if self.audiences.active or slots > 1 or (listed and isinstance(self.strategy, Auto)):
                of_a_shape[len(eligible[eligibility]), slots, listed].append(index)
            else:
                alike[eligibility].append(index)
        picks: dict[int, Sequence[Pick]] = {}
        for eligibility, indices in alike.items():
            drawn = self._draw_alike(eligibility, len(indices), random)
            picks.update(zip(indices, drawn, strict=True))
        for indices in of_a_shape.values():
            group = [wishes[index] for index in indices]
            each = self._draw_each(group, [eligible[wish.eligibility] for wish in group], random)
            picks.update(zip(indices, each, strict=True))
        return [picks[index] for index in range(len(wishes))]

    @cached_property
    def overall(self) -> Summary:
        """All visitors together, with the effects of slots and lists taken out."""
        if not self.audiences.active:
            return self.summary
        return self.audiences.corrected(self.summary, self.time)

    @cached_property
    def favourite(self) -> int:
        """Reads nothing that the writer changes, so any thread may ask."""
        return leader(self.summary, self.schedule)

    @cached_property
    def favoured(self) -> Flags:
        """The contenders that are the best for some audience."""
        (contenders,) = self.schedule.contending.nonzero()
        return self.audiences.wins_somewhere(self.summary, self.time, contenders)

    def shares(self) -> Floats:
        """Each arm's chance for a request that bars none and has no context."""
        shares, (positions,) = np.zeros(len(self.schedule.open)), self.schedule.open.nonzero()
        if len(positions):
            shares[positions] = self.strategy.probabilities(self.overall.select(positions))
        return shares

    def plays_of_likeliest(self) -> float:
        positions, chances, _ = self._offer(ANY_ARM)
        return float(self.summary.plays[positions[chances.argmax()]]) if len(positions) else 0.0

    def _offer(self, eligibility: Eligibility) -> _Offer:
        if eligibility not in self._offers:
            positions = eligibility.among(self.schedule.open)
            if not len(positions):
                return positions, np.zeros(0), None
            if len(self._offers) * (len(positions) + 100) > _MOST_PROBABILITIES_AT_ONCE:
                self._offers.clear()
            whole = len(positions) == len(self.schedule.open)
            summary = self.summary if whole else self.summary.select(positions)
            chances = self.strategy.probabilities(summary)
            [vector] = self._vectors(positions[None], chances[None])
            self._offers[eligibility] = positions, chances, vector
        return self._offers[eligibility]

    def _draw_alike(
        self, eligibility: Eligibility, count: int, random: np.random.Generator
    ) -> list[Sequence[Pick]]:
        positions, chances, vector = self._offer(eligibility)
        if not len(positions):
            return [()] * count
        if count == 1:
            # Asked for an array, the generator would hand the GIL to the event loop.
            at = draw(chances, random.random())
            return [((positions.item(at), chances.item(at), vector, None),)]
        drawn = draw(chances, random.random(count))
        pairs = zip(positions[drawn].tolist(), chances[drawn].tolist(), strict=True)
        return [((arm, chance, vector, None),) for arm, chance in pairs]

    def _draw_each(
        self, wishes: Sequence[Wish], eligible: Sequence[Indices], random: np.random.Generator
    ) -> Iterator[Sequence[Pick]]:
        """For wishes with the same number of slots, and of eligible arms."""
        width, first = len(eligible[0]), wishes[0]
        if not width:
            yield from [()] * len(wishes)
            return
        step = max(_MOST_PROBABILITIES_AT_ONCE // width, 1)
        for start in range(0, len(wishes), step):
            positions = np.array(eligible[start : start + step])
            draws = self.audiences.draw(
                self.summary,
                self.time,
                random,
                [wish.context for wish in wishes[start : start + step]],
                positions,
                listed=first.eligibility != ANY_ARM,
                slots=min(first.slots, width),
            )
            vectors = self._vectors(positions, draws.vectors)
            lines = draws.arms.tolist(), draws.probabilities.tolist(), vectors, draws.notes
            for arms, chances, vector, notes in zip(*lines, strict=True):
                # Of a ranking, only the top slot counts toward the verdict.
                only_on_top = [vector, *repeat(None, len(arms) - 1)]
                yield list(zip(arms, chances, only_on_top, notes, strict=True))

    def _vectors(self, positions: Indices, chances: Floats) -> Sequence[bytes | None]:
        """Every arm's probability in each draw, with NaN for those that were not eligible."""
        arm_count = len(self.schedule.open)
        if arm_count > MAX_CONTEST_ARMS:
            return [None] * len(positions)
        if positions.shape[1] == arm_count:
            vectors = chances.astype(VECTOR)
        else:
            vectors = np.full((len(positions), arm_count), np.nan, VECTOR)
            np.put_along_axis(vectors, positions, chances, axis=1)
        return [vector.tobytes() for vector in vectors]


def leader(summary: Summary, schedule: Schedule) -> int:
    """The contender that looks best: the one to play if there were no time left to learn."""
    (contenders,) = schedule.contending.nonzero()
    if not len(contenders):
        return 0
    some = summary.select(contenders)
    worth = expected_worth(some)
    # With next to no data the estimates tie, and then what was really earned decides.
    ties = np.isclose(worth, worth.max(), rtol=1e-9, atol=0)
    return int(contenders[np.where(ties, some.total * some.value, -np.inf).argmax()])
