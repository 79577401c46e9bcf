"""The one object that the engine keeps for each experiment's results."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from manyarms.stats.arrays import Floats, Mask
from manyarms.stats.delays import add_delays, handicaps
from manyarms.stats.earnings import Earnings, estimate_earnings
from manyarms.stats.evidence import proven
from manyarms.stats.lifts import Lift, lifts_over_control
from manyarms.stats.limits import LOSSES, MAX_LOSSES_TO_GAINS, why_no_verdict
from manyarms.stats.skew import count_plays, counts_stray
from manyarms.stats.sums import Sums
from manyarms.stats.verdict import (
    COLLECTING,
    Verdict,
    beaten_arms,
    current_verdict,
    record_wins,
    settled_ratios,
)


class Contest:
    """The running sums of one experiment, and what they show. Arm 0 is the control.

    `contending` marks the arms that are neither paused nor ended. `values`, where given, are the
    positive worth of one unit of each arm's reward; arms are then compared by value times reward.
    Above MAX_CONTEST_ARMS every call is still allowed, keeps nothing and finds nothing.
    """

    _terms: tuple[bytes, bytes] | None = None
    """The contenders and values of the last judgement, for which `_levels` hold."""
    _levels: Floats

    def __init__(self, arm_count: int, binary: bool) -> None:
        self._sums = Sums(arm_count, binary)

    @property
    def arm_count(self) -> int:
        return self._sums.arm_count

    def to_bytes(self) -> bytes:
        return self._sums.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        contest = cls.__new__(cls)
        contest._sums = Sums.from_bytes(data)
        return contest

    def grow(self, arm_count: int) -> None:
        """Make room for arms added at the end. A count that is no larger changes nothing."""
        if arm_count > self.arm_count:
            self._sums, self._terms = self._sums.grown(arm_count), None

    def credit(
        self, arms: ArrayLike, vectors: ArrayLike, old_totals: ArrayLike, new_totals: ArrayLike
    ) -> None:
        """Book decisions whose total reward changed.

        Each row of `vectors` holds the probabilities that a decision was drawn from, with NaN
        for arms that were not eligible or did not exist.
        """
        shown = np.asarray(arms, np.intp)
        if self._sums.size and len(shown):
            self._sums.credit(shown, _floats(vectors), _floats(old_totals), _floats(new_totals))

    def time(
        self, arms: ArrayLike, vectors: ArrayLike, delays: ArrayLike, arrivals: ArrayLike
    ) -> None:
        """Book how long decisions waited for their first rewards, and until when, in seconds."""
        shown = np.asarray(arms, np.intp)
        if self._sums.size and len(shown):
            add_delays(self._sums, shown, _floats(vectors), _floats(delays), _floats(arrivals))

    def wait_until(self, now: float) -> bool:
        """Time without rewards eases handicaps too. False if there is none to ease."""
        sums = self._sums
        eases = now > sums.timed_until[0] and bool((handicaps(sums) < 1).any())
        if eases:
            sums.timed_until[0] = now
        return eases

    def expect(self, arms: ArrayLike, vectors: ArrayLike) -> None:
        """Book plays that count later than they were drawn, for `skewed` to check."""
        shown = np.asarray(arms, np.intp)
        if self._sums.size and len(shown):
            count_plays(self._sums.plays, shown, _floats(vectors))

    def has_compared(self, contending: ArrayLike) -> bool:
        """Whether a contender has earned anything in a draw in which another had a chance."""
        (arms,) = _mask(contending)[: self._sums.size].nonzero()
        pairs = self._sums.squares[np.ix_(arms, arms)]
        return bool(pairs[~np.eye(len(arms), dtype=np.bool_)].any())

    def skewed(self) -> bool:
        """Whether some arm is booked more often, or less, than its probabilities allow."""
        return bool(self._sums.size) and counts_stray(self._sums.plays)

    @property
    def obstacle(self) -> str | None:
        """Why the arms or their rewards allow no verdict; `why_no_verdict` covers settings."""
        if self._sums.losses > MAX_LOSSES_TO_GAINS * self._sums.gains + self._sums.negligible:
            return LOSSES
        return why_no_verdict(self.arm_count)

    def judge(self, contending: ArrayLike, values: ArrayLike | None = None) -> None:
        """Store new wins. Call it after every credit and every change of arms."""
        sums, mask = self._sums, _mask(contending)
        terms = mask.tobytes(), self._values(values).tobytes()
        is_routine = terms == self._terms and sums.only_rose
        if is_routine and not np.count_nonzero(sums.earned > self._levels):
            return
        self._terms = None
        if not self.obstacle:
            self._levels = record_wins(sums, mask, self._worth(values))
            self._terms, sums.only_rose = terms, True

    def headroom(self, vector: Floats) -> Floats:
        """Straight after `judge`: what each arm can earn, drawn from `vector`, without a win."""
        if self._terms is None:
            return np.zeros(self.arm_count)
        # An arm without a chance gives its rivals no score, but 0 would not divide.
        chances = vector + 1e-30
        weights = chances / (chances[:, None] + chances)
        headroom: Floats = ((self._levels - self._sums.earned) / weights).min(axis=1)
        return headroom

    def reopen(self) -> None:
        """Forget all wins, as a change of value requires; `judge` finds those that still hold."""
        self._sums.beats[:] = False
        self._terms = None

    def beaten(self, contending: ArrayLike) -> Mask:
        """The arms that a contender has beaten. An arm's wins rest while it is paused."""
        if self.obstacle:
            return np.zeros(self.arm_count, np.bool_)
        return beaten_arms(self._sums, _mask(contending))

    def verdict(self, contending: ArrayLike, values: ArrayLike | None = None) -> Verdict:
        if self.obstacle:
            return COLLECTING
        return current_verdict(self._sums, _mask(contending), self._handicapped(values))

    def leader_so_far(self, contending: ArrayLike, values: ArrayLike | None = None) -> int | None:
        """The arm that the verdict would name if no rewards were still to come."""
        if self.obstacle:
            return None
        return current_verdict(self._sums, _mask(contending), self._worth(values)).arm

    def overturned(self, values: ArrayLike | None = None) -> bool:
        """Whether the evidence now proves the opposite of a stored win: the rates have changed."""
        if self.obstacle:
            return False
        return bool(proven(self._sums, self._handicapped(values), self._sums.beats.T).any())

    def lifts(self, contending: ArrayLike, values: ArrayLike | None = None) -> list[Lift]:
        """One lift for each arm. The control's own is undefined."""
        if self.obstacle:
            return [Lift()] * self.arm_count
        settled = settled_ratios(self._sums, _mask(contending), self._handicapped(values))
        return lifts_over_control(self._sums, self._worth(values), settled)

    def earnings(self, values: ArrayLike | None = None) -> Earnings:
        if self.obstacle:
            return Earnings()
        return estimate_earnings(self._sums, self._values(values))

    def _values(self, values: ArrayLike | None) -> Floats:
        return np.ones(self.arm_count) if values is None else _floats(values)

    def _worth(self, values: ArrayLike | None) -> Floats:
        each = self._values(values)
        return each[:, None] / each

    def _handicapped(self, values: ArrayLike | None) -> Floats:
        return self._worth(values) * handicaps(self._sums)


def _floats(numbers: ArrayLike) -> Floats:
    return np.asarray(numbers, np.float64)


def _mask(flags: ArrayLike) -> Mask:
    return np.asarray(flags, np.bool_)
