"""How each arm's reward depends on the request's features.

Three regressions are fitted, each to what those before it leave: the slopes that all arms share,
those that arms have through their own features, so that similar items suit similar visitors, and
each arm's own. Each counts as far as the evidence is for it.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from manyarms.regression import ridge
from manyarms.regression.items import Items
from manyarms.regression.moments import OWN_COVARIANCES, Moments
from manyarms.regression.priors import CLEAR_EVIDENCE, Priors
from manyarms.regression.ridge import Anchored, Posterior, Proportional, Separate
from manyarms.strategies.arrays import Floats, Indices

_LEVELS_APART = 0.25
"""Arms' levels are taken to differ by this share of the mean reward."""
_LEAST_PRIOR_PLAYS, _MOST_PRIOR_PLAYS = 20, 10_000
_EXPLORED = 0.4
"""The share of the slopes' variance that draws respond to. All of it explores too much."""
_FIRST_ROUNDS = 3
_LEAST_NOISE_SHARE = 0.02


class Slopes:
    def __init__(self, moments: Moments, items: Items, priors: Priors) -> None:
        """Starts from the `priors`, and updates them."""
        self._moments, self._priors = moments, priors
        plays, all_plays = moments.plays, max(moments.plays.sum(), 1e-9)
        self.centre = plays @ moments.means / all_plays
        self._apart = (moments.means - self.centre) * (plays > 0)[:, None]
        self.covariance = moments.scatter.sum(axis=0) / all_plays
        """Of the features, among the visitors of one arm."""
        self.total_covariance = self.covariance + (self._apart.T * plays) @ self._apart / all_plays
        self.by_arm = np.zeros(moments.means.shape)
        """In units of reward."""
        self.by_item_column = np.zeros((items.rows.shape[1], len(self.centre)))
        self.shared_evidence, self.own_evidence, self.similar_evidence = np.zeros(
            (3, len(self.centre))
        )
        """Log Bayes factors, by column."""
        self.item_evidence = np.zeros(items.rows.shape[1])
        self.differ = False
        """Whether they are shown not to be the same for all arms."""
        self._own: Posterior | None = None
        if len(self.centre) and moments.residual > 1e-12 * (plays @ moments.rewards**2):
            self._fit(items)

    def effects(self, rows: Floats, arms: Indices) -> Floats:
        return ridge.products_with(rows - self.centre, self.by_arm, arms)

    def variances(self, rows: Floats, arms: Indices) -> Floats | float:
        if self._own is None:
            return 0.0
        return self._explored * self._own.variances(rows - self.centre, self._origins, arms)

    def so_far(self) -> Floats:
        """What its visitors' features have added to each arm's mean reward."""
        effects: Floats = np.vecdot(self._apart, self.by_arm)
        return effects

    def _fit(self, items: Items) -> None:
        moments, priors, plays = self._moments, self._priors, self._moments.plays
        # An arm's mean uses up one of its plays.
        spare = np.maximum(plays - 1, 0)
        self._counts = spare * (plays.sum() / max(spare.sum(), 1e-9))
        self._unit = float(np.sqrt(priors.noise_share * moments.residual / max(spare.sum(), 1)))
        # Features are first guessed to move a reward by about its mean.
        self._effect = plays @ moments.rewards / plays.sum() / self._unit
        prior_plays = 1 / ((_LEVELS_APART * self._effect) ** 2 + 1 / _MOST_PRIOR_PLAYS)
        self._prior_plays = max(prior_plays, _LEAST_PRIOR_PLAYS)
        self._own_share = plays / (plays + self._prior_plays)
        for _ in range(_FIRST_ROUNDS if priors.own.is_new else 1):
            self.by_arm[:], self.differ = 0, False
            self._fit_shared()
            if items.rows.shape[1]:
                self._fit_similar(items)
            self._fit_own()
        explained = np.vdot(self.by_arm, moments.products) / moments.residual
        priors.noise_share = float(np.clip(1 - explained, _LEAST_NOISE_SHARE, 1))

    def _fit_shared(self) -> None:
        moments, priors = self._moments, self._priors
        if self._has_own_covariances:
            own = self._anchored()(priors.own.variances(moments.columns, self._effect))
            scatter, products = own.in_common()
        else:
            scatter, products = moments.scatter.sum(axis=0), self._unexplained().sum(axis=0)
        solve = partial(Separate, scatter[None], products[None])
        posterior, trust = priors.shared.fit(solve, moments.columns, self._effect)
        self.by_arm += trust * self._unit * posterior.weights
        self.shared_evidence = trust * posterior.evidence_by_column()

    def _fit_similar(self, items: Items) -> None:
        """Along each principal axis of the arms' features, this is a regression like an arm's."""
        mean, scatter = items.scatter(self._counts)
        scale = np.sqrt(items.columns.shares())
        counts, vectors = np.linalg.eigh(scatter * np.outer(scale, scale))
        axes, left = vectors * scale[:, None], self._unexplained()
        products = axes.T @ (items.rows.T @ left - np.outer(mean, left.sum(axis=0)))
        solve = partial(Proportional, self.covariance, np.maximum(counts, 0), products)
        posterior, trust = self._priors.similar.fit(solve, self._moments.columns, self._effect)
        self.by_item_column = trust * self._unit * (axes @ posterior.weights)
        self.by_arm += items.rows @ self.by_item_column - mean @ self.by_item_column
        self.differ |= posterior.evidence > CLEAR_EVIDENCE
        self.similar_evidence = trust * posterior.evidence_by_column()
        self.item_evidence = trust * ridge.evidence_by_column(
            (vectors @ posterior.along_axes).T, (vectors**2 @ posterior.left).T
        )

    def _fit_own(self) -> None:
        solve: Callable[[Floats], Posterior] = (
            self._anchored()
            if self._has_own_covariances
            else partial(Proportional, self.covariance, self._counts, self._unexplained())
        )
        posterior, trust = self._priors.own.fit(solve, self._moments.columns, self._effect)
        self.by_arm += trust * self._unit * posterior.weights
        self.differ |= posterior.evidence > CLEAR_EVIDENCE
        self.own_evidence = trust * posterior.evidence_by_column()
        self._own, self._explored = posterior if trust else None, _EXPLORED * trust * self._unit**2
        self._origins = self._apart * self._own_share[:, None]

    @property
    def _has_own_covariances(self) -> bool:
        return len(self.by_arm) <= OWN_COVARIANCES

    def _anchored(self) -> Callable[[Floats], Anchored]:
        rewards = (self._moments.rewards - self.so_far()) / self._unit
        means = self._apart, rewards, self._prior_plays * self._own_share
        return partial(Anchored, self._moments.scatter, self._unexplained(), *means)

    def _unexplained(self) -> Floats:
        """The products, less the part that the slopes so far account for, in units of the noise."""
        if self._has_own_covariances:
            explained = np.matvec(self._moments.scatter, self.by_arm)
        else:
            explained = self._counts[:, None] * (self.by_arm @ self.covariance)
        left: Floats = (self._moments.products - explained) / self._unit
        return left
