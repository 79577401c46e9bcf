"""What one look's evidence says of the arms: the verdict, the lifts and the earnings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from manyarms.arrays import Flags, Floats, Integers
from manyarms.models.stats.earnings import (
    Earnings,
    design_effect,
    estimate_earnings,
    variance_ratio,
)
from manyarms.models.stats.evidence import Evidence, period_seconds
from manyarms.models.stats.guardrails import Guardrail, Shown
from manyarms.models.stats.lifts import Lift, lifts_of
from manyarms.models.stats.moments import NEGLIGIBLE, means, ratios_as_means, without_residue
from manyarms.models.stats.planned_end import PlannedEnd
from manyarms.models.stats.propensities import CONTROL, MAX_COMPARED_ARMS
from manyarms.models.stats.sequential import is_mismatched
from manyarms.models.stats.standings import Standings
from manyarms.sums import Sums

Table = TypeVar("Table", Flags, Floats)
Pairs = frozenset[tuple[int, int]]
"""Of positions: a winner, and the arm that it has beaten."""


def compared_arms(unarchived: Flags) -> Integers:
    """The first 100, and all later ones that are not archived, while at most 100 in all are not."""
    is_compared = unarchived & (unarchived.sum() <= MAX_COMPARED_ARMS)
    is_compared[:MAX_COMPARED_ARMS] = True
    return np.flatnonzero(is_compared)


class Verdict(NamedTuple):
    state: Literal["collecting", "good_enough", "inconclusive", "winner"]
    arm: int | None = None


COLLECTING = Verdict("collecting")


class Lead(NamedTuple):
    """The leader is better than `rival`, its nearest, by at least `least_lift` of its mean."""

    rival: int
    least_lift: float | None
    """None if the rival's mean is negative, so that there is no ratio."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """Arms go in and come out by position, but `standings` has only those of the evidence."""

    evidence: Evidence
    binary: bool
    values: Floats
    """The positive worth of one unit of each arm's reward."""
    contending: Flags
    """The arms that are neither paused nor ended."""
    alpha: float
    lift_floor: float = -np.inf
    margin: float = 0.0
    lower_is_better: bool = False
    earlier_wins: Pairs = frozenset()
    planned_visitors: int | None = None
    weights: Floats | None = None
    """By which the traffic is split now. A plan needs them."""
    earlier_passed_plan: Pairs | None = None

    @cached_property
    def standings(self) -> Standings:
        evidence, arms, plan = self.evidence, self.evidence.arms, None
        if self.planned_visitors and self.weights is not None:
            plan = PlannedEnd(self.planned_visitors, self.weights[arms] / (self.weights.sum() or 1))
            if self.earlier_passed_plan is not None:
                passed = self._table(self.earlier_passed_plan)
                plan = replace(plan, open_pairs=passed, has_ended=True)
        return Standings(
            evidence.moments,
            (lambda: evidence.matured) if evidence.wait and not evidence.matured_only else None,
            self._table(self.earlier_wins),
            self.values[arms],
            self.contending[arms],
            self.binary,
            lambda: (moments for _, moments in evidence.maturing()),
            self.alpha,
            self.lower_is_better,
            plan,
        )

    @cached_property
    def covers_contenders(self) -> bool:
        """Whether they are all compared, as a verdict requires."""
        return bool(self.contending[self.evidence.arms].sum() == self.contending.sum())

    @property
    def compared(self) -> bool:
        """Whether any two arms were shown to visitors who could have had the other."""
        return bool(self.standings.met.any())

    @property
    def met_control(self) -> Flags:
        return self._by_position(self.standings.met[:, CONTROL])

    def judge(self, guardrail: Guardrail) -> Shown:
        standings, arrived = self.standings, np.ones(1)
        values = standings.values[1:] / standings.values[CONTROL]
        matured = standings.judged if guardrail.waits and standings.matured else None
        if matured is not None and not guardrail.per_event:
            shares = self.evidence.pace.least_arrived()
            # An arm with few rewards or none is taken to be at least as slow as the control.
            arrived = np.minimum(shares[1:, CONTROL], shares[CONTROL, 1:])
        shown = guardrail.judge(standings.moments, matured, values, arrived)
        return Shown(*map(self._by_position, shown))

    @cached_property
    def wins(self) -> Pairs:
        """To be stored and passed to the next look."""
        return self._pairs(self.standings.wins)

    @cached_property
    def passed_plan(self) -> Pairs | None:
        """The pairs that had passed by the plan's last look, or None before it.

        Only they can win by the plan from then on, as they must again after a rebuild.
        """
        standings, plan = self.standings, self.standings.plan
        if self.earlier_passed_plan is None and plan and plan.is_reached(standings.judged):
            return self._pairs(standings.wins | standings.passes_plan)
        return self.earlier_passed_plan

    @property
    def is_gain_unlikely(self) -> bool:
        """Whether, before the planned end, no contender is likely to beat the control any more."""
        unlikely = self.standings.unlikely_wins[1:, CONTROL][self.standings.contending[1:]]
        return self.passed_plan is None and len(unlikely) > 0 and bool(unlikely.all())

    @property
    def overturned(self) -> bool:
        """Whether this look dropped a win, because the estimate no longer bears it out."""
        return bool((self.standings.earlier_wins & ~self.standings.wins).any())

    @property
    def beaten(self) -> Flags:
        """The arms that a contender has beaten. A paused arm's wins do not count."""
        return self._by_position(self.standings.beaten)

    @property
    def trailing(self) -> Flags:
        """The arms that are beaten, or behind a contender on the rewards so far."""
        return self._by_position(self.standings.trailing)

    def without(self, arms: Flags) -> "Comparison":
        """As it would be if these arms did not contend."""
        return replace(self, contending=self.contending & ~arms) if arms.any() else self

    @cached_property
    def verdict(self) -> Verdict:
        standings, arms = self.standings, self.evidence.arms
        if not self.covers_contenders:
            return COLLECTING
        if (arm := standings.winner) is not None:
            return Verdict("winner", arms.item(arm))
        # `good_enough` would end a planned test before it could find the gain that it is for.
        if standings.plan and self.passed_plan is None:
            return COLLECTING
        if (arm := standings.good_enough(self.margin)) is not None:
            return Verdict("good_enough", arms.item(arm))
        return Verdict("inconclusive") if standings.plan else COLLECTING

    @property
    def leader(self) -> int | None:
        """The arm that the rewards so far show to be ahead of all other contenders."""
        arm = self.standings.leader if self.covers_contenders else None
        return None if arm is None else self.evidence.arms.item(arm)

    @property
    def lead(self) -> Lead | None:
        """Over the contenders that the leader is shown to be directly ahead of, or else any arm."""
        leads = []
        for leader, rival in np.argwhere(self._led).tolist():
            least = None
            if interval := self._lifts.get((leader, rival), Lift()).interval:
                least = max(0.0, -(interval[1] or 0.0) if self.lower_is_better else interval[0])
            leads.append(Lead(self.evidence.arms.item(rival), least))
        return min(leads, key=lambda lead: (lead.least_lift is None, lead.least_lift), default=None)

    @cached_property
    def _led(self) -> Flags:
        """The pairs of the leader and each arm over which its `lead` is measured."""
        standings = self.standings
        is_leader = np.arange(len(standings.values)) == standings.leader
        behind: Flags = (standings.wins | standings.ahead) & is_leader[:, None]
        return active if (active := behind & standings.contending).any() else behind

    @cached_property
    def _lifts(self) -> dict[tuple[int, int], Lift]:
        """Each arm's over the control, and the leader's over its rivals, found in one search."""
        standings = self.standings
        ends = np.array((standings.met & (self._led | (self.evidence.arms == CONTROL))).nonzero())
        wins = (standings.wins.T if self.lower_is_better else standings.wins)[ends, ends[::-1]]
        sides, values = standings.moments[..., ends, ends[::-1]], standings.values[ends]
        lifts = lifts_of(sides, values, standings.alpha, self.binary, self.lift_floor, wins)
        return dict(zip(zip(*ends.tolist(), strict=True), lifts, strict=True))

    @cached_property
    def confirmable_at(self) -> float | None:
        """About when enough plays will have matured for the leader to win, if its lead holds."""
        standings, evidence, enough = self.standings, self.evidence, None
        if (leader := standings.leader) is None or standings.winner is not None:
            return None
        rivals = standings.ahead[leader] & standings.contending & ~standings.beaten
        for end, moments in evidence.maturing():
            if not standings.estimated(moments)[leader, rivals].all():
                enough = None
            elif enough is None and standings.shown(moments)[leader, rivals].all():
                enough = end
        return (enough or evidence.now + period_seconds(evidence.wait)) + evidence.wait

    @property
    def lifts(self) -> list[Lift]:
        """Each arm's lift over the control, on all rewards so far. The control has none."""
        by_position = [Lift()] * len(self.values)
        for (arm, base), lift in self._lifts.items():
            if base == CONTROL:
                by_position[self.evidence.arms[arm]] = lift
        return by_position

    def lifts_in_groups(self, own: Floats, controls: Floats) -> Iterator[tuple[int, int, Lift]]:
        """By group and position, from the sides of a breakdown: (2, 4, groups, positions)."""
        if self.evidence.ratio:
            own, controls = ratios_as_means(own, controls), ratios_as_means(controls, own)
        groups, arms = (np.minimum(own[0, 0], controls[0, 0]) > NEGLIGIBLE).nonzero()
        sides = without_residue(np.stack([side[..., groups, arms] for side in (own, controls)], 2))
        values = self.values[[arms, np.full_like(arms, CONTROL)]]
        lifts = lifts_of(sides, values, self.alpha, self.binary, self.lift_floor)
        return zip(groups.tolist(), arms.tolist(), lifts, strict=True)

    @property
    def variance_reduction(self) -> float:
        """The share of the variance that the covariates take out."""
        if not self.evidence.covariates:
            return 0.0
        plain = replace(self.evidence, covariates=Sums())
        return max(1 - variance_ratio(self.evidence.moments, plain.moments), 0.0)

    def arm_sums(self) -> Floats:
        """Each arm's plays, total, squares and successes, as if all had met the same visitors.

        An arm's plays are those against the most played arm, and count for more if that arm did
        better then. So a ramp or a late start under drifting rates favours nobody.
        """
        moments, arms = self.evidence.moments, np.arange(len(self.evidence.arms))
        overlap = moments[0, 0] * self.standings.met
        rivals = np.full_like(arms, base := overlap.sum(axis=1).argmax())
        rivals[base] = overlap[base].argmax()
        weighted, squared = moments[:2, :, arms, rivals]
        # Scaled to the number of unweighted plays that would be as precise (Kish, 1965).
        sums = weighted * weighted[0] / np.maximum(squared[0], NEGLIGIBLE**2)
        sums /= design_effect(moments)
        then = means(moments)[base]
        usual = then[base] = then[rivals[base]]
        if usual > 0:
            sums[0] *= np.where(then > 0, then / usual, 1)
        # A slower arm is credited with what it may still gain, and is that much less certain.
        gains = self.evidence.pace.expected_gain()[:, base]
        gains -= gains.min()
        sums[0] = np.maximum(sums[0] * np.exp(-gains), sums[3])
        worth: Floats = sums / (1 + sums[3] * gains**2)
        return self._by_position(worth)

    @cached_property
    def earnings(self) -> Earnings:
        from_even_split, with_control = self.evidence.traffic[:2]
        values = self.standings.signed_values
        return estimate_earnings(self.evidence.moments, from_even_split, with_control, values)

    @property
    def sample_ratio_mismatch(self) -> bool:
        """Whether deferred plays of some arm were seen more often, or less, than it was chosen."""
        return is_mismatched(*self.evidence.traffic[2:].sum(axis=1))

    def _table(self, pairs: Pairs) -> Flags:
        places = {arm: place for place, arm in enumerate(self.evidence.arms.tolist())}
        table = np.zeros((len(places),) * 2, np.bool_)
        for winner, loser in pairs:
            if winner in places and loser in places:
                table[places[winner], places[loser]] = True
        return table

    def _pairs(self, table: Flags) -> Pairs:
        winners, losers = (self.evidence.arms[side].tolist() for side in table.nonzero())
        return frozenset(zip(winners, losers, strict=True))

    def _by_position(self, compared: Table) -> Table:
        """With a column of zeros for each arm that is not compared."""
        table = np.zeros_like(compared, shape=(*compared.shape[:-1], len(self.values)))
        table[..., self.evidence.arms] = compared
        return table
