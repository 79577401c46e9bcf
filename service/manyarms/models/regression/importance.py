"""Which features matter, and for what."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from manyarms.arrays import Flags, Floats, Indices
from manyarms.models.regression.feature_model import Fit
from manyarms.models.regression.priors import FittedRidge
from manyarms.models.strategies.auto import Levels

Affects = Literal["choice", "reward", "nothing"]

_SOME_VISITORS, _LEAST_GAIN = 0.05, 0.2
"""A feature affects the choice if using it helps this share of visitors, and gains this share of
its effect on the reward. Both are judgements, on which no draw depends."""


class Importance(NamedTuple):
    name: str
    of: Literal["request", "arm"]
    affects: Affects
    effect: float
    """The standard deviation of what it adds to a reward. 0 unless it is shown to matter."""


def importances(fit: Fit, levels: Levels, arms: Indices) -> list[Importance]:
    """For a choice among `arms`, the largest effect first. It changes nothing that draws use."""
    found = [*_of_requests(fit, levels, arms), *_of_arms(fit, levels, arms)]
    return sorted(found, key=lambda feature: -feature.effect)


def _of_requests(fit: Fit, levels: Levels, arms: Indices) -> Iterator[Importance]:
    slopes = fit.slopes
    for at, name in enumerate(fit.moments.distributions.names):
        own = fit.moments.columns.attributes == at
        weights = slopes.by_arm[:, own]
        variance = np.vecdot(weights @ slopes.covariance[own][:, own], weights).mean()
        differs = _needs(slopes.own, own) or _needs(slopes.similar, own)
        choice = differs and _changes_the_best(fit, levels, arms, own)
        yield _rated(name, "request", choice, differs or _needs(slopes.shared, own), variance)


def _of_arms(fit: Fit, levels: Levels, arms: Indices) -> Iterator[Importance]:
    items, slopes = fit.items, fit.slopes
    _, covariance = items.scatter(np.full(len(fit.offsets), 1 / len(fit.offsets)))
    for at, name in enumerate(items.names):
        own = items.columns.attributes == at
        weights, tastes = fit.levels.by_column[own], slopes.by_item_column[own]
        squares = np.outer(weights, weights) + tastes @ slopes.covariance @ tastes.T
        differs = slopes.need_of_items(own)
        choice = differs and _suits_some_visitors(fit, levels, arms, own)
        reward = differs or _needs(fit.levels.fitted, own)
        yield _rated(name, "arm", choice, reward, np.vdot(squares, covariance[own][:, own]))


def _needs(fitted: FittedRidge | None, columns: Flags) -> bool:
    return fitted is not None and fitted.needs(columns)


def _changes_the_best(fit: Fit, levels: Levels, arms: Indices, columns: Flags) -> bool:
    """Unequal slopes do not prove this: a feature that doubles every arm's rate gives them too."""
    if not len(arms):
        return False
    rows = fit.typical_rows()
    means, without = (
        levels.means(arms, fit.effects(visitors, arms))
        for visitors in (rows, np.where(columns, fit.slopes.centre, rows))
    )
    return _gains(means, without, size=_of_the_best(means - without, without).std())


def _suits_some_visitors(fit: Fit, levels: Levels, arms: Indices, columns: Flags) -> bool:
    """Unequal slopes do not prove this: doubling an arm's rate for everyone doubles its slopes."""
    own = fit.items.rows[arms][:, columns].toarray()
    if not np.diff(own, axis=0).any():
        return True  # These arms cannot tell, so the fit to all arms stands.
    own -= own.mean(axis=0)
    rows = fit.typical_rows()
    effects = fit.effects(rows, arms)
    tastes = (rows - fit.slopes.centre) @ (own @ fit.slopes.by_item_column[columns]).T
    means, without, plain = (
        levels.means(arms, effects - part)
        for part in (0, tastes, tastes + own @ fit.levels.by_column[columns])
    )
    return _gains(means, without, size=(means - plain).std())


def _gains(means: Floats, without: Floats, size: float) -> bool:
    """Errors in the slopes swap arms that are nearly tied, but that gains next to nothing."""
    gains = means.max(axis=1) - _of_the_best(means, without)
    return bool((gains > 0).mean() >= _SOME_VISITORS and gains.mean() >= _LEAST_GAIN * size)


def _of_the_best(values: Floats, means: Floats) -> Floats:
    """For each visitor, the value of the arm with the highest mean."""
    return np.take_along_axis(values, means.argmax(axis=1, keepdims=True), axis=1).ravel()


def _rated(
    name: str, of: Literal["request", "arm"], choice: bool, reward: bool, variance: float
) -> Importance:
    if not (choice or reward):
        return Importance(name, of, "nothing", 0.0)
    return Importance(name, of, "choice" if choice else "reward", float(max(variance, 0) ** 0.5))
