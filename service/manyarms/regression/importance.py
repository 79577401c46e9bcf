"""Which features matter, and for what."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from manyarms.regression.fit import Fit
from manyarms.regression.priors import Fitted
from manyarms.regression.ridge import Posterior
from manyarms.strategies.arrays import Flags, Indices
from manyarms.strategies.auto import Levels

Affects = Literal["choice", "reward", "nothing"]

_SOME_VISITORS = 0.05
_LEAST_GAIN = 0.1
"""Of how far a feature moves the reward, what choosing by it must gain."""


class Importance(NamedTuple):
    name: str
    of: Literal["request", "arm"]
    affects: Affects
    effect: float
    """The standard deviation of what it adds to a reward. 0 unless it is shown to matter."""


def importances(fit: Fit, levels: Levels, arms: Indices) -> list[Importance]:
    """For a choice among `arms`, the largest effect first. It changes nothing that draws use."""
    found = [*_of_requests(fit, levels, arms), *_of_arms(fit)]
    return sorted(found, key=lambda each: -each.effect)


def _of_requests(fit: Fit, levels: Levels, arms: Indices) -> Iterator[Importance]:
    slopes = fit.slopes
    for at, name in enumerate(fit.moments.distributions.names):
        own = fit.moments.columns.attributes == at
        weights = slopes.by_arm[:, own]
        variance = np.vecdot(weights @ slopes.covariance[own][:, own], weights).mean()
        differs = _needs(slopes.own, own) or _needs(slopes.similar, own)
        choice = differs and _changes_the_best(fit, levels, arms, own)
        yield _rated(name, "request", choice, differs or _needs(slopes.shared, own), variance)


def _of_arms(fit: Fit) -> Iterator[Importance]:
    items, slopes, levels = fit.items, fit.slopes, fit.levels
    _, covariance = items.scatter(np.full(len(fit.offsets), 1 / len(fit.offsets)))
    for at, name in enumerate(items.names):
        own = items.columns.attributes == at
        weights, tastes = levels.by_column[own], slopes.by_item_column[own]
        squares = np.outer(weights, weights) + tastes @ slopes.covariance @ tastes.T
        choice, reward = slopes.need_of_items(own), _needs(levels.fitted, own)
        yield _rated(name, "arm", choice, reward, np.vdot(squares, covariance[own][:, own]))


def _needs(fitted: Fitted[Posterior] | None, columns: Flags) -> bool:
    return fitted is not None and fitted.needs(columns)


def _changes_the_best(fit: Fit, levels: Levels, arms: Indices, columns: Flags) -> bool:
    """Slopes differ too if a feature merely doubles every arm's rate.

    Their errors then swap arms that are nearly tied, but that gains next to nothing.
    """
    if not len(arms):
        return False
    rows = fit.typical_rows()
    means, without = (
        levels.means(arms, fit.effects(each, arms))
        for each in (rows, np.where(columns, fit.slopes.centre, rows))
    )
    chosen = np.arange(len(rows)), without.argmax(axis=1)
    gains, moved = means.max(axis=1) - means[chosen], (means - without)[chosen]
    return bool((gains > 0).mean() >= _SOME_VISITORS and gains.mean() >= _LEAST_GAIN * moved.std())


def _rated(
    name: str, of: Literal["request", "arm"], choice: bool, reward: bool, variance: float
) -> Importance:
    if not (choice or reward):
        return Importance(name, of, "nothing", 0.0)
    return Importance(name, of, "choice" if choice else "reward", float(max(variance, 0) ** 0.5))
