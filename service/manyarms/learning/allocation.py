"""The strategy's probabilities for one state of the data, and draws from them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat

import numpy as np

from manyarms.contextual import ContextModel, Favourite
from manyarms.learning.requests import ANY_ARM, PLAIN, PROPENSITY, Draw, DrawRequest, Eligibility
from manyarms.stats import MAX_COMPARED_ARMS
from manyarms.strategies import Strategy, Summary, draw
from manyarms.strategies.arrays import Flags, Floats, Indices
from manyarms.strategies.auto import Auto, expected_worth

_MOST_PROBABILITIES_AT_ONCE = 200_000

_Offer = tuple[Indices, Floats, bytes | None]


class Allocation:
    """The strategy always runs on the eligible arms alone.

    Rescaling its probabilities for all arms would give wrong odds when the leader is barred.
    """

    def __init__(
        self,
        strategy: Strategy,
        summary: Summary,
        context: ContextModel,
        time: float,
        open: Flags | None,
        contending: Flags | None,
    ) -> None:
        everyone = np.ones(len(summary.plays), np.bool_)
        self.strategy, self.summary, self.time, self._context = strategy, summary, time, context
        self.open = everyone if open is None else open
        self.contending = everyone if contending is None else contending
        self._offers: dict[Eligibility, _Offer] = {}
        if context.segments and (summary.beaten | summary.trailing).any():
            summary.beaten = summary.beaten & ~self.favoured
            summary.trailing = summary.trailing & ~self.favoured

    def draw(
        self, requests: Sequence[DrawRequest], rng: np.random.Generator
    ) -> list[Sequence[Draw]]:
        """For each request, a draw for each slot that can be filled.

        An exact strategy sees the plays of each request before it serves the next.
        """
        if not self.strategy.exact or len(requests) == 1:
            return self._draw_together(requests, rng)
        slates, summary = [], replace(self.summary, plays=self.summary.plays.copy())
        for request in requests:
            step = Allocation(self.strategy, summary, self._context, self.time, self.open, None)
            slates += step._draw_together([request], rng)
            summary.plays[[arm for arm, *_ in slates[-1]]] += request.played
        return slates

    def _draw_together(
        self, wishes: Sequence[DrawRequest], random: np.random.Generator
    ) -> list[Sequence[Draw]]:
        if wishes.count(PLAIN) == len(wishes) and not self._context.active:
            return self._draw_alike(ANY_ARM, len(wishes), random)
        eligible = {each: each.among(self.open) for each in {w.eligibility for w in wishes}}
        alike: defaultdict[Eligibility, list[int]] = defaultdict(list)
        of_a_shape: defaultdict[tuple[int, int, bool], list[int]] = defaultdict(list)
        for index, (eligibility, slots, *_) in enumerate(wishes):
            listed = eligibility != ANY_ARM
            if self._context.active or slots > 1 or (listed and isinstance(self.strategy, Auto)):
                of_a_shape[len(eligible[eligibility]), slots, listed].append(index)
            else:
                alike[eligibility].append(index)
        picks: dict[int, Sequence[Draw]] = {}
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
        if not self._context.active:
            return self.summary
        return self._context.corrected(self.summary, self.time)

    @cached_property
    def favourite(self) -> int:
        """Reads nothing that the writer changes, so any thread may ask."""
        return _leader(self.summary, self.contending)

    def leader(self) -> int:
        """Like `favourite`, with the effects of slots and lists out. Without contenders, of all."""
        return _leader(self.overall, self.contending | ~self.contending.any())

    def favourites(self) -> list[Favourite]:
        """The best contender for each of the largest segments, largest first."""
        return self._context.favourites(self.summary, self.time, self.contending.nonzero()[0])

    def slot_effects(self) -> list[float]:
        """How often each slot in use succeeds beside the top one; empty without rankings."""
        if not self._context.active:
            return []
        effects: list[float] = self._context.slot_effects(self.summary, self.time).tolist()
        return effects

    @cached_property
    def favoured(self) -> Flags:
        """The contenders that are the best for some audience."""
        (contenders,) = self.contending.nonzero()
        return self._context.wins_somewhere(self.summary, self.time, contenders)

    def shares(self) -> Floats:
        """Each arm's chance for a request that bars none and has no context."""
        shares, (positions,) = np.zeros(len(self.open)), self.open.nonzero()
        if len(positions):
            shares[positions] = self.strategy.probabilities(self.overall.select(positions))
        return shares

    def _offer(self, eligibility: Eligibility) -> _Offer:
        if eligibility not in self._offers:
            positions = eligibility.among(self.open)
            if not len(positions):
                return positions, np.zeros(0), None
            if len(self._offers) * (len(positions) + 100) > _MOST_PROBABILITIES_AT_ONCE:
                self._offers.clear()
            whole = len(positions) == len(self.open)
            summary = self.summary if whole else self.summary.select(positions)
            chances = self.strategy.probabilities(summary)
            [vector] = self._vectors(positions[None], chances[None])
            self._offers[eligibility] = positions, chances, vector
        return self._offers[eligibility]

    def _draw_alike(
        self, eligibility: Eligibility, count: int, random: np.random.Generator
    ) -> list[Sequence[Draw]]:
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
        self,
        wishes: Sequence[DrawRequest],
        eligible: Sequence[Indices],
        random: np.random.Generator,
    ) -> Iterator[Sequence[Draw]]:
        """For wishes with the same number of slots, and of eligible arms."""
        width, first = len(eligible[0]), wishes[0]
        if not width:
            yield from [()] * len(wishes)
            return
        step = max(_MOST_PROBABILITIES_AT_ONCE // width, 1)
        for start in range(0, len(wishes), step):
            positions = np.array(eligible[start : start + step])
            draws = self._context.draw(
                self.summary,
                self.time,
                random,
                [wish.context for wish in wishes[start : start + step]],
                positions,
                listed=first.eligibility != ANY_ARM,
                slots=min(first.slots, width),
            )
            vectors = self._vectors(positions, draws.propensities)
            lines = draws.arms.tolist(), draws.probabilities.tolist(), vectors, draws.features
            for arms, chances, vector, notes in zip(*lines, strict=True):
                # Of a ranking, only the top slot counts toward the verdict.
                only_on_top = [vector, *repeat(None, len(arms) - 1)]
                yield list(zip(arms, chances, only_on_top, [n or None for n in notes], strict=True))

    def _vectors(self, positions: Indices, chances: Floats) -> Sequence[bytes | None]:
        """Every arm's probability in each draw, with NaN for those that were not eligible."""
        arm_count = len(self.open)
        if arm_count > MAX_COMPARED_ARMS:
            return [None] * len(positions)
        if positions.shape[1] == arm_count:
            vectors = chances.astype(PROPENSITY)
        else:
            vectors = np.full((len(positions), arm_count), np.nan, PROPENSITY)
            np.put_along_axis(vectors, positions, chances, axis=1)
        return [vector.tobytes() for vector in vectors]


def _leader(summary: Summary, contending: Flags) -> int:
    """The contender that looks best: the one to play if there were no time left to learn."""
    (contenders,) = contending.nonzero()
    if not len(contenders):
        return 0
    some = summary.select(contenders)
    worth = expected_worth(some)
    # With next to no data the estimates tie, and then what was really earned decides.
    ties = np.isclose(worth, worth.max(), rtol=1e-9, atol=0)
    return int(contenders[np.where(ties, some.total * some.value, -np.inf).argmax()])
