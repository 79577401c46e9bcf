"""Eligibility lists: an arm's own rate is checked against how it does in the same draws as others.

Whoever the visitor is, a success falls to each arm of the draw in proportion to its probability
times its rate. So each success is a win for its arm, as far as the others had a chance, and shows
how much exposure those rivals had. Wins over exposure is a rate that no audience can inflate.
"""

import numpy as np
from scipy.special import expit

from manyarms.audiences.ledger import LISTED, RIVALS, Rows
from manyarms.audiences.notes import RIVAL_COUNT, Notes
from manyarms.strategies.arrays import TINY, Floats, Indices, across

P = dict(spread=0.5, odds=0.0, k=1.0, kv=1.0, hedge=1.0, em=3, nu=2.0, centre=0)


def note_rivals(
    notes: Notes, arms: Indices, chances: Floats, credits: Floats, uniforms: Floats
) -> None:
    """Samples rivals by their `chances`, in which the arm drawn has 0. All are shaped by request."""
    contested = across(chances)
    edges = chances.cumsum(axis=1) / (contested + TINY)
    marks = (uniforms[:, None] + np.arange(RIVAL_COUNT)) / RIVAL_COUNT
    requests = np.arange(len(notes))[:, None]
    picks = (edges[:, None, :-1] <= marks[:, :, None]).sum(axis=2)
    notes["listed"] = True
    notes["contested"] = contested[:, 0]
    notes["rivals"] = arms[requests, picks]
    notes["credits"] = credits[requests, picks] * (contested / RIVAL_COUNT)


def list_rows(arms: Indices, notes: Notes, tallies: Floats) -> list[Rows]:
    """`LISTED` sums plays, wins, squared wins and successes; `RIVALS`, exposure and its square."""
    plays, successes, contested = tallies[:, 0], tallies[:, 3], notes["contested"]
    wins = successes * contested
    own = np.stack([plays, wins, wins * contested, successes], axis=1)
    won = wins != 0
    rivals, credits = notes["rivals"][won].astype(np.intp), notes["credits"][won]
    exposure = successes[won, None] * credits
    repeats = (rivals[:, :, None] == rivals[:, None, :]).sum(axis=2)
    theirs = np.zeros((rivals.size, 4))
    theirs[:, 0], theirs[:, 2] = exposure.ravel(), (exposure * credits * repeats).ravel()
    return [
        Rows(np.full(len(arms), LISTED), arms, own).where(notes["listed"]),
        Rows(np.full(rivals.size, RIVALS), rivals.ravel(), theirs),
    ]


def eagerness(rows: Rows, plays: Floats, successes: Floats, worth: Floats) -> tuple[Floats, Floats]:
    """How much more eager than usual each arm's visitors were, and the variance of its logarithm.

    `worth` is what slots and context are already known to make of each arm's plays.
    """
    arm_count = len(plays)
    listed, wins, win_squares, listed_successes = rows.where(rows.cells == LISTED).by_arm(arm_count)
    exposure, _, exposure_squares, _ = rows.where(rows.cells == RIVALS).by_arm(arm_count)
    rate = successes / np.maximum(plays * worth, 1e-9)
    earlier_successes = np.maximum(successes - listed_successes, 0)
    expected = rate * (exposure + np.maximum(plays - listed, 0) * worth)
    wins = wins + earlier_successes
    noise = win_squares + earlier_successes - wins**2 / np.maximum(successes, 1e-9)
    noise = np.maximum(noise, 0) + rate**2 * exposure_squares
    k = P["k"]
    gap = np.log((expected + k) / (wins + k))
    variance = (noise + P["kv"]) / ((expected + k) * (wins + k))
    spread = P["spread"] * max(1 - successes.sum() / max(plays.sum(), 1e-9), 0) ** 2
    trust = spread / (spread + variance)
    evidence = (trust * gap**2 / variance + np.log1p(-trust)) / 2
    share = prior = expit(P["odds"])
    for _ in range(P["em"] + 1):
        biased = expit(evidence + np.log(share / (1 - share)))
        share = (P["nu"] * prior + biased @ trust) / (P["nu"] + trust.sum())
    shift = trust * gap
    doubt = biased * (trust * variance + (1 - biased) * shift**2)
    return np.exp(biased * shift), P["hedge"] * doubt
