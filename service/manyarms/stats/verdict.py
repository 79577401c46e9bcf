"""Who has beaten whom, and the verdict that follows.

`Sums.beats` is kept a strict partial order: transitive and without cycles. So some contender is
always unbeaten, and one that is unbeaten alone has beaten all the others.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from manyarms.stats.arrays import Floats, Mask
from manyarms.stats.delays import handicaps
from manyarms.stats.evidence import proven, weigh
from manyarms.stats.sums import Sums

GOOD_ENOUGH = 0.9

# A win rules out a tie as well, so what it settles lies just above a ratio of 1.
JUST_AHEAD = 1 + 1e-9


@dataclass(frozen=True, slots=True)
class Verdict:
    state: Literal["collecting", "good_enough", "winner"]
    arm: int | None = None


COLLECTING = Verdict("collecting")


def record_wins(sums: Sums, contending: Mask, worth: Floats) -> Floats:
    """Store the contenders' new wins. `worth[i, j]` is the value of arm i over that of arm j.

    Returns the levels that `Sums.earned` must pass before there can be another.
    """
    beats = sums.beats
    undecided = contending[:, None] & ~(beats | beats.T)
    np.fill_diagonal(undecided, False)
    leads, levels = weigh(sums, worth, undecided)
    if not leads.any():
        return levels
    # Any reward may ease a handicap, so no level holds for a lead that only a handicap stops.
    wins = proven(sums, worth * handicaps(sums), leads)
    levels[leads & ~wins] = -np.inf
    for winner, loser in zip(*wins.nonzero(), strict=True):
        if not beats[loser, winner]:
            above, below = beats[:, winner].copy(), beats[loser].copy()
            above[winner] = below[loser] = True
            beats |= np.outer(above, below)
    return levels


def beaten_arms(sums: Sums, contending: Mask) -> Mask:
    beaten: Mask = contending @ sums.beats
    return beaten


def current_verdict(sums: Sums, contending: Mask, worth: Floats) -> Verdict:
    unbeaten = contending & ~beaten_arms(sums, contending)
    (leaders,) = unbeaten.nonzero()
    if len(leaders) == 1:
        arm = int(leaders[0])
        return Verdict("winner", arm) if sums.beats[arm].any() else COLLECTING

    rivals = unbeaten[:, None] & unbeaten
    np.fill_diagonal(rivals, False)
    close = proven(sums, worth / GOOD_ENOUGH, rivals)
    candidates = leaders[(close == rivals).all(axis=1)[leaders]]
    if not len(candidates):
        return COLLECTING
    ahead = sums.earned * worth > sums.earned.T
    return Verdict("good_enough", int(max(candidates, key=lambda arm: ahead[arm, leaders].sum())))


def settled_ratios(sums: Sums, contending: Mask, worth: Floats) -> Floats:
    """The least that the verdict allows arm i to be worth against arm j; 0 where it is silent."""
    least: Floats = np.where(sums.beats, JUST_AHEAD, 0.0)
    verdict = current_verdict(sums, contending, worth)
    if verdict.state == "good_enough":
        least[verdict.arm] = np.maximum(least[verdict.arm], contending * GOOD_ENOUGH)
    return least
