"""How each arm's reward depends on the request's features.

Three regressions are fitted, each to what those before it leave: the slopes that all arms share,
those that arms have through their own features, so that similar items suit similar visitors, and
each arm's own. Each counts as far as the evidence is for it.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from manyarms.arrays import Flags, Floats, Indices
from manyarms.models.regression import ridge
from manyarms.models.regression.arm_features import ArmFeatures
from manyarms.models.regression.moments import OWN_COVARIANCES, Moments
from manyarms.models.regression.priors import FittedRidge, Priors, Solver

_LEVELS_APART = 0.25
"""Arms' levels are taken to differ by this share of the mean reward."""
_LEAST_PRIOR_PLAYS, _MOST_PRIOR_PLAYS = 20, 10_000
_EXPLORED = 0.4
"""The share of the slopes' variance that draws respond to. All of it explores too much."""
_FIRST_ROUNDS = 3
_LEAST_NOISE_SHARE = 0.02


class Slopes:
    def __init__(self, moments: Moments, items: ArmFeatures, priors: Priors) -> None:
        """Starts from the `priors`, and updates them."""
        self._moments, self._items, self._priors = moments, items, priors
        plays, all_plays = moments.plays, max(moments.plays.sum(), 1e-9)
        self.centre = plays @ moments.means / all_plays
        self._apart = (moments.means - self.centre) * (plays > 0)[:, None]
        between = (self._apart.T * plays) @ self._apart
        self.covariance = (moments.scatter.sum(axis=0) + between) / all_plays
        """Of all visitors' features. Using it for one arm's visitors errs toward small slopes."""
        self.by_arm = np.zeros(moments.means.shape)
        """In units of reward."""
        self._has_own_covariances = len(plays) <= OWN_COVARIANCES
        self.by_item_column = np.zeros((items.rows.shape[1], len(self.centre)))
        self.shared: FittedRidge | None = None
        self.similar: FittedRidge | None = None
        self.own: FittedRidge | None = None
        if len(self.centre) and moments.residual > 1e-12 * (plays @ moments.rewards**2):
            self._fit()

    @property
    def differ(self) -> bool:
        """Whether they are shown not to be the same for all arms."""
        return any(fit and fit.is_clear for fit in (self.similar, self.own))

    def effects(self, rows: Floats, arms: Indices) -> Floats:
        return ridge.products_with(rows - self.centre, self.by_arm, arms)

    def variances(self, rows: Floats, arms: Indices) -> Floats | float:
        if not (self.own and (trust := self.own.trust)):
            return 0.0
        variances = self.own.posterior.variances(rows - self.centre, self._origins, arms)
        return _EXPLORED * trust * self._unit**2 * variances

    def need_of_items(self, columns: Flags) -> bool:
        """Whether the fit is clearly worse without these columns of the arms' features."""
        if not (self.similar and self.similar.trust and columns.any()):
            return False
        _, solve = self._along_axes(~columns)
        return self.similar.beats(solve(self.similar.posterior.prior))

    def so_far(self) -> Floats:
        """What its visitors' features have added to each arm's mean reward."""
        effects: Floats = np.vecdot(self._apart, self.by_arm)
        return effects

    def _fit(self) -> None:
        moments, priors, plays = self._moments, self._priors, self._moments.plays
        # An arm's mean uses up one of its plays.
        self._counts = spare = np.maximum(plays - 1, 0)
        self._unit = float(np.sqrt(priors.noise_share * moments.residual / max(spare.sum(), 1)))
        # Features are first guessed to move a reward by about its mean.
        self._effect = plays @ moments.rewards / plays.sum() / self._unit
        prior_plays = 1 / ((_LEVELS_APART * self._effect) ** 2 + 1 / _MOST_PRIOR_PLAYS)
        prior_plays = max(prior_plays, _LEAST_PRIOR_PLAYS)
        own_share = plays / (plays + prior_plays)
        self._origins, self._mean_counts = self._apart * own_share[:, None], prior_plays * own_share
        for _ in range(_FIRST_ROUNDS if priors.own.is_new else 1):
            self.by_arm[:] = 0
            self._fit_shared()
            if len(self.by_item_column):
                self._fit_similar()
            self._fit_own()
        # A stand-in covariance can seem to explain more than there is, which would feed on itself.
        explained = np.vdot(self.by_arm, moments.products) / moments.residual
        explained *= self._has_own_covariances
        priors.noise_share = float(np.clip(1 - explained, _LEAST_NOISE_SHARE, 1))

    def _fit_shared(self) -> None:
        moments, priors = self._moments, self._priors
        if self._has_own_covariances:
            own = self._anchored()(priors.own.variances(moments.columns, self._effect))
            scatter, products = own.in_common()
        else:
            scatter, products = moments.scatter.sum(axis=0), self._unexplained().sum(axis=0)
        solve = partial(ridge.SeparateRidge, scatter[None], products[None])
        self.shared = priors.shared.fit(solve, moments.columns, self._effect)
        self.by_arm += self._weights(self.shared)

    def _fit_similar(self) -> None:
        rows, left = self._items.rows, self._unexplained()
        mean, self._item_scatter = self._items.scatter(self._counts)
        self._item_products = rows.T @ left - np.outer(mean, left.sum(axis=0))
        axes, solve = self._along_axes(np.ones(len(mean), np.bool_))
        self.similar = self._priors.similar.fit(solve, self._moments.columns, self._effect)
        self.by_item_column = axes @ self._weights(self.similar)
        self.by_arm += rows @ self.by_item_column - mean @ self.by_item_column

    def _along_axes(self, columns: Flags) -> tuple[Floats, Solver]:
        """Along each principal axis of the arms' features, there is a regression like an arm's."""
        scale = np.sqrt(self._items.columns.shares()) * columns
        counts, axes = np.linalg.eigh(self._item_scatter * np.outer(scale, scale))
        axes *= scale[:, None]
        return axes, self._alike(np.maximum(counts, 0), axes.T @ self._item_products)

    def _alike(self, counts: Floats, products: Floats) -> Solver:
        return partial(ridge.SharedCovarianceRidge, self.covariance, counts, products)

    def _fit_own(self) -> None:
        has_own = self._has_own_covariances
        solve = self._anchored() if has_own else self._alike(self._counts, self._unexplained())
        self.own = self._priors.own.fit(solve, self._moments.columns, self._effect)
        self.by_arm += self._weights(self.own)

    def _weights(self, fitted: FittedRidge) -> Floats:
        return fitted.trust * self._unit * fitted.posterior.weights

    def _anchored(self) -> Callable[[Floats], ridge.PooledInterceptRidge]:
        rewards = (self._moments.rewards - self.so_far()) / self._unit
        sums = self._moments.scatter, self._unexplained()
        return partial(ridge.PooledInterceptRidge, *sums, self._apart, rewards, self._mean_counts)

    def _unexplained(self) -> Floats:
        """The products, less the part that the slopes so far account for, in units of the noise."""
        if self._has_own_covariances:
            explained = np.matvec(self._moments.scatter, self.by_arm)
        else:
            explained = self._counts[:, None] * (self.by_arm @ self.covariance)
        left: Floats = (self._moments.products - explained) / self._unit
        return left
