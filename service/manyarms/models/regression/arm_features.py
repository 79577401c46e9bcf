"""The arms' own features, and what they say of an arm's mean reward, where a new arm starts."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
from scipy.sparse import csr_array

from manyarms.arrays import Floats, Indices
from manyarms.models.regression import encoding
from manyarms.models.regression.encoding import MAX_ATTRIBUTES, MAX_DEGREE, Attributes
from manyarms.models.regression.priors import Columns, FittedRidge, Priors
from manyarms.models.regression.ridge import SharedCovarianceRidge
from manyarms.models.strategies.auto import Levels
from manyarms.models.strategies.summary import Summary

MAX_CATEGORIES = 192
"""Only so many of the categories that arms share are used, the most frequent, to bound the cost."""

_EFFECT = 0.5
"""The features are first guessed to move an arm's mean by this share of the usual one."""
_ROUNDS = 2


class ArmFeatures:
    """Nothing of this is stored, so a change to an arm's features holds for its past plays too."""

    def __init__(self, features: Sequence[Attributes | None]) -> None:
        numbers: defaultdict[str, dict[int, float]] = defaultdict(dict)
        holders: defaultdict[tuple[str, object], list[int]] = defaultdict(list)
        for arm, own in enumerate(features):
            for name, value in (own or {}).items():
                if type(value) is float or type(value) is int:
                    numbers[name][arm] = value
                else:
                    for category in encoding.categories_of(value):
                        holders[name, category].append(arm)
        columns: list[tuple[str, int, Indices, Floats]] = []
        numeric = sorted(numbers, key=lambda name: -len(numbers[name]))[:MAX_ATTRIBUTES]
        for name in numeric:
            arms, values = np.array(list(numbers[name])), np.array(list(numbers[name].values()))
            _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
            ranked = encoding.polynomials((counts.cumsum() - counts / 2) / len(arms))[which]
            for degree in range(min(encoding.degree_for(len(numeric)), len(counts) - 1)):
                columns.append((name, degree, arms, ranked[:, degree]))
        shared = [key for key, arms in holders.items() if 1 < len(arms) < len(features)]
        for key in sorted(shared, key=lambda key: -len(holders[key]))[:MAX_CATEGORIES]:
            columns.append((key[0], MAX_DEGREE, np.array(holders[key]), np.ones(len(holders[key]))))
        self.names = sorted({*numeric, *(name for name, _ in holders)})
        place = {name: at for at, name in enumerate(self.names)}
        self.columns = Columns(
            np.arange(len(columns)),
            np.array([place[name] for name, *_ in columns], np.intp),
            np.array([kind for _, kind, *_ in columns], np.intp),
        )
        ends = np.cumsum([0, *(len(arms) for _, _, arms, _ in columns)])
        arms = np.concatenate([np.zeros(0, np.intp), *(column[2] for column in columns)])
        values = np.concatenate([np.zeros(0), *(column[3] for column in columns)])
        self.rows = csr_array((values, arms, ends), shape=(len(columns), len(features))).T.tocsr()

    def scatter(self, weights: Floats) -> tuple[Floats, Floats]:
        """The weighted mean of the rows, and Σw(z − z̄)(z − z̄)ᵀ."""
        total = max(weights.sum(), 1e-300)
        mean = weights @ self.rows / total
        squares = (self.rows.T @ self.rows.multiply(weights[:, None])).toarray()
        return mean, squares - total * np.outer(mean, mean)


class ArmLevels:
    """What its features add to each arm's mean. Fitted to the counters, so observations count."""

    def __init__(
        self, items: ArmFeatures, summary: Summary, offsets: Floats, priors: Priors
    ) -> None:
        """`offsets` are what their visitors' features have added to the arms' means."""
        self.by_arm = self.variances = np.zeros(len(offsets))
        self.by_column = np.zeros(items.rows.shape[1])
        self.fitted: FittedRidge | None = None
        if not (items.rows.shape[1] and summary.plays.sum() > 0):
            return
        plays = summary.plays
        rewards, squares = np.array([summary.total, summary.squares]) / np.maximum(plays, 1e-9)
        for _ in range(_ROUNDS):
            # However often an arm is played, it is only one example of its kind.
            limit = Levels(summary, self.by_arm + offsets, priors.noise_share).prior_plays
            weights = plays / (1 + plays / limit)
            usual, square = np.array([rewards, squares]) @ weights / weights.sum()
            unit = np.sqrt(max(square - usual**2, 0) * priors.noise_share)
            if unit <= 1e-6 * abs(usual):
                return
            mean, scatter = items.scatter(weights)
            totals = weights * (rewards - offsets) / unit
            products = totals @ items.rows - mean * totals.sum()
            solve = partial(SharedCovarianceRidge, scatter, np.ones(1), products[None])
            self.fitted = priors.levels.fit(solve, items.columns, _EFFECT * usual / unit)
            posterior, trust = cast(SharedCovarianceRidge, self.fitted.posterior), self.fitted.trust
            self.by_column = trust * unit * posterior.weights[0]
            self.by_arm = items.rows @ self.by_column - mean @ self.by_column
        # Arms without features, such as all the old archived ones, have one variance in common.
        centre, described = mean @ posterior.axes, np.diff(items.rows.indptr) > 0
        variances = np.full(len(plays), centre**2 @ posterior.left[0])
        places = items.rows[described] @ posterior.axes - centre
        variances[described] = places**2 @ posterior.left[0]
        self.variances = trust * unit**2 * variances
