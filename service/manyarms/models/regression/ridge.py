"""Bayesian ridge regressions with a variance for each column, in units of the noise."""

from abc import ABC, abstractmethod

import numpy as np

from manyarms.arrays import Floats, Indices


class Posterior(ABC):
    """The posteriors of several regressions on the same columns, a row for each."""

    prior: Floats
    weights: Floats
    measured: Floats
    """For each weight, the share of its prior variance that the data have removed."""
    evidence: float
    """The log Bayes factor against all weights being 0."""

    @abstractmethod
    def variances(self, rows: Floats, origins: Floats, which: Indices) -> Floats:
        """The variance of (row − origin)·weights, for each row and its regressions in `which`.

        `origins` has a row for every regression, and must be the same in every call.
        """


class SeparateRidge(Posterior):
    """Each regression has its own XᵀX, and a row of `products`, Xᵀy."""

    def __init__(self, scatter: Floats, products: Floats, prior: Floats) -> None:
        scale = np.sqrt(np.outer(prior, prior))
        precision = scatter * scale + np.eye(len(prior))
        inverse = np.linalg.inv(precision)
        self.prior, self._covariance = prior, inverse * scale
        self.measured = 1 - np.einsum("kjj->kj", inverse)
        self._logs = np.linalg.slogdet(precision).logabsdet.sum()
        self._solve(products)

    def _solve(self, products: Floats) -> None:
        self.weights = np.matvec(self._covariance, products)
        self.evidence = float(np.vdot(self.weights, products) - self._logs) / 2

    def variances(self, rows: Floats, origins: Floats, which: Indices) -> Floats:
        apart = rows - origins[:, None]
        variances: Floats = np.vecdot(apart @ self._covariance, apart).T
        return _picked(variances, which)


class PooledInterceptRidge(SeparateRidge):
    """The intercepts are believed to be alike, so the regressions' means bear on their slopes.

    An arm that earns more than the others, on visitors of one kind, may owe that to the visitors.
    `scatter` and `products` are about the `means` and `rewards`, which count for `counts` rows.
    """

    def __init__(
        self,
        scatter: Floats,
        products: Floats,
        means: Floats,
        rewards: Floats,
        counts: Floats,
        prior: Floats,
    ) -> None:
        pulls = means * counts[:, None]
        rewards = rewards - counts @ rewards / counts.sum()
        products = products + pulls * rewards[:, None]
        super().__init__(scatter + pulls[:, :, None] * means[:, None], products, prior)
        # The common intercept has a flat prior, and is solved for along with the weights.
        precision = counts.sum() - np.vdot(pulls, np.matvec(self._covariance, pulls))
        # It is least when there is no scatter. Damaged sums could take it below that, and below 0.
        precision = max(precision, (counts / (1 + counts * (means**2 @ prior))).sum())
        intercept = -np.vdot(pulls, self.weights) / precision
        evidence = self.evidence + (intercept**2 * precision - np.log(precision / counts.sum())) / 2
        self._solve(products - pulls * intercept)
        self.evidence = float(evidence)

    def in_common(self) -> tuple[Floats, Floats]:
        """XᵀX and Xᵀy for weights that all share, with each one's own integrated out."""
        scatter = (self.prior * np.eye(len(self.prior)) - self._covariance).sum(axis=0)
        return scatter / np.outer(self.prior, self.prior), self.weights.sum(axis=0) / self.prior


class SharedCovarianceRidge(Posterior):
    """Each regression's XᵀX is its count times one `covariance`, so one rotation solves all."""

    def __init__(self, covariance: Floats, counts: Floats, products: Floats, prior: Floats) -> None:
        scale = np.sqrt(prior)
        values, vectors = np.linalg.eigh(covariance * np.outer(scale, scale))
        self.prior, self.axes = prior, vectors * scale[:, None]
        self.left = 1 / (1 + np.outer(counts, np.maximum(values, 0)))
        """The variances along the `axes`."""
        rotated = products @ self.axes
        self.weights = (rotated * self.left) @ self.axes.T
        self.measured = 1 - self.left @ (vectors**2).T
        self.evidence = float((rotated**2 * self.left + np.log(self.left)).sum()) / 2
        self._terms: Floats | None = None

    def variances(self, rows: Floats, origins: Floats, which: Indices) -> Floats:
        if self._terms is None:
            origins = origins @ self.axes
            constant = np.vecdot(origins**2, self.left)[:, None]
            self._terms = np.hstack([self.left, -2 * origins * self.left, constant])
        rotated = rows @ self.axes
        powers = np.hstack([rotated**2, rotated, np.ones((len(rows), 1))])
        return np.maximum(products_with(powers, self._terms, which), 0)


def products_with(rows: Floats, table: Floats, which: Indices) -> Floats:
    """Each row times some of the table's: the same for all, or a list for each."""
    if which.ndim == 1 and 2 * len(which) > len(table):
        return _picked(rows @ table.T, which)
    products: Floats = rows @ table[which].T if which.ndim == 1 else np.matvec(table[which], rows)
    return products


def _picked(table: Floats, which: Indices) -> Floats:
    return table.take(which, axis=1) if which.ndim == 1 else np.take_along_axis(table, which, 1)
