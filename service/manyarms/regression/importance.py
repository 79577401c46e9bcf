"""Which features matter, and for what."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from manyarms.regression.fit import Fit
from manyarms.regression.priors import CLEAR_EVIDENCE
from manyarms.strategies.arrays import Floats

Affects = Literal["choice", "reward", "nothing"]


class Importance(NamedTuple):
    name: str
    of: Literal["request", "arm"]
    affects: Affects
    effect: float
    """The standard deviation of what it adds to a reward. 0 unless it is shown to matter."""


def importances(fit: Fit) -> list[Importance]:
    """The largest effect first."""
    return sorted([*_of_requests(fit), *_of_arms(fit)], key=lambda each: -each.effect)


def _of_requests(fit: Fit) -> Iterator[Importance]:
    slopes = fit.slopes
    for at, name in enumerate(fit.moments.distributions.names):
        own = fit.moments.columns.attributes == at
        weights = slopes.by_arm[:, own]
        variance = np.vecdot(weights @ slopes.total_covariance[own][:, own], weights).mean()
        choice = _is_shown(slopes.own_evidence[own]) or _is_shown(slopes.similar_evidence[own])
        yield _rated(name, "request", choice, _is_shown(slopes.shared_evidence[own]), variance)


def _of_arms(fit: Fit) -> Iterator[Importance]:
    items, slopes, levels = fit.items, fit.slopes, fit.levels
    _, covariance = items.scatter(np.full(len(fit.offsets), 1 / len(fit.offsets)))
    for at, name in enumerate(items.names):
        own = items.columns.attributes == at
        weights, tastes = levels.by_column[own], slopes.by_item_column[own]
        squares = np.outer(weights, weights) + tastes @ slopes.total_covariance @ tastes.T
        choice, reward = _is_shown(slopes.item_evidence[own]), _is_shown(levels.evidence[own])
        yield _rated(name, "arm", choice, reward, np.vdot(squares, covariance[own][:, own]))


def _is_shown(evidence: Floats) -> bool:
    """An attribute matters if all its columns together do, or if one stands out alone."""
    if not len(evidence):
        return False
    return bool(max(evidence.sum(), evidence.max() - np.log(len(evidence))) > CLEAR_EVIDENCE)


def _rated(
    name: str, of: Literal["request", "arm"], choice: bool, reward: bool, variance: float
) -> Importance:
    if not (choice or reward):
        return Importance(name, of, "nothing", 0.0)
    return Importance(name, of, "choice" if choice else "reward", float(max(variance, 0) ** 0.5))
