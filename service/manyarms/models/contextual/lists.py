"""Eligibility lists: an arm's plain rate is checked against how it does in draws with others.

Whoever the visitor is, a success falls to each arm of the draw in proportion to its probability
times its rate. So a success is a win for its arm, as far as rivals had a chance, and it measures
those rivals' exposure. Wins over exposure is a rate that no segment can inflate. It is noisier
than the plain rate, so it takes over only as far as the two disagree.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from manyarms.arrays import Floats, Indices
from manyarms.models.contextual.cells import LISTED, RIVALS, CellSums
from manyarms.models.contextual.draw_records import RIVAL_COUNT, DrawRecords, rivals_in, set_rivals

_SHARES, _ODDS = np.array([0, 0.1, 0.3, 0.7]), np.array([0.4, 0.2, 0.2, 0.2])
"""A prior on the share of arms that meet unusual visitors: four values, and their chances."""
_PRIOR_VARIANCE = 0.5
"""The prior variance of the logarithm of such an arm's bias, where successes are rare."""
_SMOOTHING = 0.25
"""Successes added to both sides of a ratio, so that its logarithm is finite."""


class ReferenceRates(NamedTuple):
    """The estimates by which a draw turns a success into exposure for its rivals."""

    rates: Floats
    """Each arm's rate of success in the top slot, on the average visitor."""
    reliability: Floats
    """From 0 to 1. An arm with few successes is a poor measure for others."""

    @classmethod
    def of(cls, plays: Floats, successes: Floats) -> "ReferenceRates":
        rates = (successes + 4) / (plays + 4 / _usual_rate(plays, successes))
        return cls(rates, (successes + 0.1) / (successes + 10))

    def sample_rivals(
        self,
        records: DrawRecords,
        drawn: Indices,
        arms: Indices,
        chances: Floats,
        factors: Floats,
        rng: np.random.Generator,
    ) -> None:
        """Samples rivals in proportion to their chances, by systematic sampling.

        `arms`, `chances` and `factors` have a row for each of the `drawn` columns, or one for all.
        """
        width, requests = chances.shape[1], np.arange(len(drawn))[:, None]
        rows, own = requests % len(chances), drawn[:, None]
        edges = chances.cumsum(axis=1)
        chance = chances[rows, own]
        others = np.maximum(edges[rows, -1] - chance, 0)
        marks = others * (rng.random(rows.shape) + np.arange(RIVAL_COUNT)) / RIVAL_COUNT
        marks += chance * (marks >= edges[rows, own] - chance)
        # With the rows laid end to end, one search serves them all.
        edges += 2 * np.arange(len(edges))[:, None]
        found = edges.ravel().searchsorted(marks + 2 * rows, side="right") - rows * width
        rivals = requests, np.minimum(found, width - 1)
        reliable = np.vecdot(chances, self.reliability[arms])[rows]
        shape = len(drawn), width
        arms, factors = np.broadcast_to(arms, shape), np.broadcast_to(factors, shape)
        shown = arms[requests, own]
        plays_per_success = self.reliability[shown] / self.rates[shown] / factors[requests, own]
        records["listed"] = True
        records["contested"] = np.maximum(reliable - chance * self.reliability[shown], 0)[:, 0]
        set_rivals(records, arms[rivals])
        records["credits"] = factors[rivals] * (plays_per_success * others / RIVAL_COUNT)


def list_rows(arms: Indices, records: DrawRecords, sums: Floats) -> list[CellSums]:
    """`LISTED` sums plays, contested plays, wins and successes.

    `RIVALS` sums exposure, squared exposure and squared wins.
    """
    if not records["listed"].any():
        return []
    plays, successes, contested = sums[:, 0], sums[:, 3], records["contested"]
    wins = successes * contested
    own = np.stack([plays, plays * contested, wins, successes], axis=1)
    won, squared_wins = wins != 0, np.outer(wins * contested, [0, 0, 1, 0])
    rivals, credits = rivals_in(records[won]), records["credits"][won]
    exposure = successes[won, None] * credits
    repeats = (rivals[:, :, None] == rivals[:, None, :]).sum(axis=2)
    theirs = np.zeros((rivals.size, 4))
    theirs[:, 0], theirs[:, 1] = exposure.ravel(), (exposure * credits * repeats).ravel()
    return [
        CellSums(np.full(len(arms), LISTED), arms, own).where(records["listed"]),
        CellSums(np.full(len(arms), RIVALS), arms, squared_wins).where(won),
        CellSums(np.full(rivals.size, RIVALS), rivals.ravel(), theirs),
    ]


def selection_bias(
    rows: CellSums, plays: Floats, successes: Floats, worth: Floats
) -> tuple[Floats, Floats]:
    """The factor by which lists have inflated each arm's rate, and the variance that this adds.

    `worth` is the factor on that rate which slots and context already account for.
    """
    gap, variance = _disagreement(rows, plays, successes, worth)
    # Where nearly every play succeeds, no segment can succeed much more often than another.
    spread = _PRIOR_VARIANCE * max(1 - _usual_rate(plays, successes), 0) ** 2
    trust = spread / (spread + variance)
    log_bayes_factor = (trust * gap**2 / variance + np.log1p(-trust)) / 2
    log_odds = log_bayes_factor + logit(_SHARES)[:, None]
    likelihoods = (np.log1p(-_SHARES)[:, None] + np.logaddexp(0, log_odds)).sum(axis=1)
    unusual = softmax(likelihoods + np.log(_ODDS)) @ expit(log_odds)
    uncertainty = plays * unusual * trust * (variance + (1 - unusual) * trust * gap**2)
    # Only plays of an arm's rivals can reveal its bias, so they get the variance and are explored.
    borne = 2 * (uncertainty.sum() - uncertainty) / (plays.sum() + 1)
    bias = np.exp(unusual * trust * gap)
    appeal = successes / (plays * worth * bias * _usual_rate(plays, successes) + 1e-9)
    return bias, borne * appeal


def _disagreement(
    rows: CellSums, plays: Floats, successes: Floats, worth: Floats
) -> tuple[Floats, Floats]:
    """The logarithm of the plain rate over the contested one, and its variance."""
    listed, contested, wins, listed_successes = rows.where(rows.cells == LISTED).by_arm(len(plays))
    exposure, exposure_squares, win_squares, _ = rows.where(rows.cells == RIVALS).by_arm(len(plays))
    # Before the first list every arm met the same visitors, so those plays count in full.
    earlier = np.maximum(plays - listed, 0)
    earlier_wins = np.maximum(successes - listed_successes, 0)
    # One made-up success, as contested as the arm's usual play, stands in where there is none.
    made_up = (contested + earlier + 1) / (listed + earlier + 1)
    wins, count = wins + earlier_wins + made_up, listed_successes + earlier_wins + 1
    scatter = np.maximum(win_squares + earlier_wins + wins / count - wins**2 / count, 0)
    usual = _usual_rate(plays * worth, successes)
    met = np.maximum(exposure + earlier * worth, 0) * usual + _SMOOTHING
    due = np.maximum(wins / count * plays * worth, 0) * usual + _SMOOTHING
    noise = np.abs(exposure_squares) * usual**2 + np.maximum(due - met, 0) / 2 + _SMOOTHING**2
    return np.log(met / due), noise / (met * due) + scatter / (wins + _SMOOTHING) ** 2


def _usual_rate(plays: Floats, successes: Floats) -> float:
    return float((successes.sum() + 1) / (plays.sum() + 2))
