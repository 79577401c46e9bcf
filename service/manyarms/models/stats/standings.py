"""Which arms are ahead of which, in one experiment or in many simulated runs at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manyarms.arrays import Flags, Floats
from manyarms.models.stats.moments import NEGLIGIBLE, means
from manyarms.models.stats.planned_end import PLANNED_SHARE, PlannedEnd
from manyarms.models.stats.propensities import CONTROL
from manyarms.models.stats.sequential import error_rate, exceeds, z_score


@dataclass(frozen=True, eq=False)
class Standings:
    """One look. Tables of pairs are shaped (..., arms, arms), and [i, j] is for arm i over j."""

    moments: Floats
    matured: Callable[[], Floats] | None
    """Gives the moments of matured plays, if they are needed. None if plays mature at once."""
    earlier_wins: Flags
    values: Floats
    contending: Flags
    binary: bool
    maturing: Callable[[], Iterable[Floats]] = tuple
    """Gives the moments of the plays up to each of some times between the matured ones and now."""
    error_rate: float | None = None
    """Needed only if the experiment has had other arms than these, or has archived any."""
    lower_is_better: bool = False
    plan: PlannedEnd | None = None

    @property
    def alpha(self) -> float:
        """Of the open-ended test."""
        return self._whole_alpha * (1 - PLANNED_SHARE if self.plan else 1)

    @property
    def _whole_alpha(self) -> float:
        return self.error_rate or error_rate(len(self.values))

    @cached_property
    def signed_values(self) -> Floats:
        """Where lower is better a reward is a cost, so the arm that is worth more is the better."""
        return -self.values if self.lower_is_better else self.values

    @cached_property
    def judged(self) -> Floats:
        """The moments of the matured plays."""
        return self.matured() if self.matured else self.moments

    def shown(self, moments: Floats, rival_factors: Floats | float = 1.0) -> Flags:
        """The pairs in which the arm is shown to be worth more than a multiple of its rival."""
        sides, values = (moments, moments.swapaxes(-1, -2)), self.signed_values
        return exceeds(*sides, values[:, None], values * rival_factors, self.alpha, self.binary)

    def confirmed(self, pairs: Flags, rival_factors: Floats | float = 1.0) -> Flags:
        """Those of `pairs` that the matured plays show as well, and no later plays contradict."""
        if self.matured is None or not pairs.any():
            return pairs
        return self._borne_out(pairs & self.shown(self.judged, rival_factors), rival_factors)

    def _borne_out(self, pairs: Flags, rival_factors: Floats | float = 1.0) -> Flags:
        """Those of `pairs` whose estimate holds at each time between the matured plays and now.

        A weekend can sway both the oldest plays and the newest, but some time in between ends a
        whole number of weeks.
        """
        for moments in self.maturing() if pairs.any() else ():
            pairs = pairs & self.estimated(moments, rival_factors)
        return pairs

    @cached_property
    def passes_plan(self) -> Flags:
        """The pairs that pass the planned test, which goes by the matured plays alone."""
        if self.plan is None:
            return np.zeros_like(self.met)
        return self.plan.passes(self._matured_z, self.judged, self._whole_alpha)

    @cached_property
    def unlikely_wins(self) -> Flags:
        """The pairs that will hardly pass the planned test any more. This is only advice."""
        if self.plan is None:
            return np.zeros_like(self.met)
        return self.met & self.plan.is_unlikely(self._matured_z, self.judged, self._whole_alpha)

    @cached_property
    def _matured_z(self) -> Floats:
        sides, values = (self.judged, self.judged.swapaxes(-1, -2)), self.signed_values
        return z_score(*sides, values[:, None], values, self.binary)[0]

    def estimated(self, moments: Floats, rival_factors: Floats | float = 1.0) -> Flags:
        """Like `shown`, by the means alone."""
        worth = self.signed_values[:, None] * means(moments)
        return worth > worth.swapaxes(-1, -2) * rival_factors

    @cached_property
    def met(self) -> Flags:
        played = self.moments[0, 0] > NEGLIGIBLE
        met: Flags = played & played.swapaxes(-1, -2) & ~np.eye(len(self.values), dtype=np.bool_)
        return met

    @cached_property
    def estimated_ahead(self) -> Flags:
        return self.met & self.estimated(self.moments)

    @cached_property
    def ahead(self) -> Flags:
        """Shown by all rewards so far."""
        return self.shown(self.moments)

    @cached_property
    def wins(self) -> Flags:
        """Shown at some look, by the open-ended or the planned test, and not contradicted since."""
        kept = self.earlier_wins & (self.estimated_ahead | ~self.met)
        as_planned = self._borne_out(self.passes_plan & self.estimated_ahead & ~kept)
        return kept | as_planned | self.confirmed(self.ahead & ~kept)

    @cached_property
    def defeats(self) -> Flags:
        """[i, j]: the unbeaten contender i has beaten j, directly or by way of other arms."""
        return self._from_the_top(self.wins)

    @cached_property
    def beaten(self) -> Flags:
        return np.asarray(self.defeats.any(axis=-2))

    @cached_property
    def trailing(self) -> Flags:
        """The arms that are beaten, or behind a contender on the rewards so far."""
        return self.beaten | self._from_the_top(self.wins | self.ahead).any(axis=-2)

    @cached_property
    def winner(self) -> int | None:
        """Like the leader and the arm that is good enough, it is of one experiment alone."""
        return self._last_one_left(self.beaten, self.wins)

    @cached_property
    def leader(self) -> int | None:
        if self.winner is not None:
            return self.winner
        return self._last_one_left(self.trailing, self.wins | self.ahead)

    def _last_one_left(self, out: Flags, pairs: Flags) -> int | None:
        """The only contender that is not `out`, provided that `pairs` has it above some arm."""
        (left,) = (self.contending & ~out).nonzero()
        return left.item() if len(left) == 1 and pairs[left].any() else None

    def good_enough(self, margin: float) -> int | None:
        """The control, or an arm that has beaten it, within the margin of all unbeaten arms."""
        unbeaten, candidates = self.contending & ~self.beaten, self.contending & ~self.trailing
        is_self = np.eye(len(self.values), dtype=np.bool_)
        if self.contending[CONTROL]:
            candidates &= (self.defeats | is_self)[:, CONTROL]
        factors = 1 - margin * np.sign(self.signed_values * means(self.moments).T)
        rivals = unbeaten & ~is_self
        candidates &= (self.estimated(self.moments, factors) >= rivals).all(axis=1)
        if unbeaten.sum() < 2 or not candidates.any():
            return None
        candidates &= (self.shown(self.moments, factors) >= rivals).all(axis=1)
        close = self.confirmed(rivals & candidates[:, None], factors)
        (arms,) = (candidates & (close >= rivals).all(axis=1)).nonzero()
        ahead_of = (self.estimated_ahead & rivals)[arms].sum(axis=1)
        return arms.item(ahead_of.argmax()) if len(arms) else None

    def _from_the_top(self, pairs: Flags) -> Flags:
        """What follows from `pairs` for the contenders that no contender is above.

        Arms in a cycle are not above one another, so some contender is always left.
        """
        if not pairs.any():
            return pairs
        reach = _transitive_closure(pairs)
        above = reach & ~reach.swapaxes(-1, -2) & self.contending[..., None]
        contradicted = self.met & ~self.estimated_ahead
        on_top = ~np.asarray(above.any(axis=-2))
        result: Flags = above & on_top[..., None] & ~contradicted
        return result


def _transitive_closure(pairs: Flags) -> Flags:
    while True:
        steps = pairs.astype(np.float32)
        longer = pairs | (steps @ steps > 0)
        if (longer == pairs).all():
            return pairs
        pairs = longer
