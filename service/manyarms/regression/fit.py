"""What features add to each arm's mean reward. It has four parts, each fitted to what is left:

- slopes on the request's features that all arms share,
- slopes that arms have through their own features, so that similar items suit similar visitors,
- each arm's own slopes,
- and a level that arms have through their own features.

A part counts as far as the evidence is for it. Without any, the strategy is left as it would be.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from manyarms.regression.encoding import MAX_DEGREE, Attributes
from manyarms.regression.items import Items
from manyarms.regression.moments import OWN_COVARIANCES, Moments
from manyarms.regression.ridge import (
    Anchored,
    Posterior,
    Prior,
    Proportional,
    Separate,
    learned,
    products_with,
)
from manyarms.strategies import Summary
from manyarms.strategies.arrays import Floats, Indices
from manyarms.strategies.auto import Levels

_EFFECT = 1.0
"""Features are first guessed to move a reward by this share of the mean."""
_BY_KIND = np.array([1, 0.25, 0.1, 1])
"""The guess for each degree of a polynomial, and for a category."""
_EVIDENCE_FOR_HALF = 2.0
"""The log Bayes factor at which a part counts half."""
_MOST = 3.0
_LEVELS, _MOST_L, _SPREAD = 0.25, .05, .4
_COLD_ROUNDS = 3
_NEGLIGIBLE = 0.05
_FIRST_STEPS, _LATER_STEPS = 4, 2


@dataclass
class Priors:
    """Where the last fit got to. The next starts there."""

    noise_share: float = 1.0
    variances: dict[str, dict[int, float]] = field(default_factory=dict)
    """For each part and column, as a multiple of the guess."""


class Part(NamedTuple):
    posterior: Posterior
    trust: float
    """From 0 to 1."""


class Fit:
    """The slopes are in units of the noise's standard deviation, `unit`."""

    def __init__(self, moments: Moments, items: Items, summary: Summary, priors: Priors) -> None:
        """Starts from the `priors`, and updates them."""
        self.moments, self.items, self._priors = moments, items, priors
        self.parts: dict[str, Part] = {}
        plays, all_plays = moments.plays, max(moments.plays.sum(), 1e-9)
        self.centre = plays @ moments.means / all_plays
        self.covariance = moments.scatter.sum(axis=0) / all_plays
        self.slopes = np.zeros(moments.means.shape)
        self.levels = self._level_variances = np.zeros(len(plays))
        self.noise_share = 1.0
        """Of the variance of an arm's rewards, the share that features leave unexplained."""
        self._spreads: list[tuple[Posterior, Floats, float]] = []
        self.unit = 1.0
        if len(moments.columns) and moments.residual > 1e-12 * summary.squares.sum() > 0:
            self._fit_slopes(summary.total.sum() / max(summary.plays.sum(), 1e-9))
        if items.rows.shape[1] and summary.plays.sum() > 0:
            self._fit_levels(summary)
        self.offsets = self.levels + self._own_audience()
        """What features have added to each arm's mean so far, in units of reward."""
        self.is_empty = not any(part.trust for part in self.parts.values())

    def encode(self, requests: Sequence[Attributes | None]) -> tuple[Floats, list[bytes]]:
        """Rows for `predict`, and the bytes that `moment_sums` takes."""
        encoded = self.moments.distributions.encode(requests)
        return encoded.rows(self.moments.columns), encoded.to_bytes()

    def predict(self, rows: Floats, arms: Indices) -> tuple[Floats, Floats]:
        """What features add to the reward of each request's `arms`, and its variance."""
        rows = rows - self.centre
        effects = self.unit * products_with(rows, self.slopes, arms) + self.levels[arms]
        variances = np.zeros(effects.shape) + self._level_variances[arms]
        for posterior, origins, weight in self._spreads:
            variances += weight * self.unit**2 * posterior.variances(rows, origins, arms)
        return effects, variances

    def _own_audience(self) -> Floats:
        effects: Floats = np.vecdot(self.moments.means - self.centre, self.slopes)
        return self.unit * effects * (self.moments.plays > 0)

    def _fit_slopes(self, mean: float) -> None:
        moments, plays = self.moments, self.moments.plays
        noise = moments.residual / max(plays.sum() - np.minimum(plays, 1).sum(), 1)
        self.noise_share = self._priors.noise_share
        self.unit = float(np.sqrt(noise * self.noise_share))
        prior = _prior(mean / self.unit, moments.attributes, moments.kinds)
        limit = 1 / min((_LEVELS * mean / self.unit) ** 2 + 1e-4, _MOST_L)
        shrink = plays / (plays + limit)

        def own_slopes() -> Callable[[Floats], Posterior]:
            if len(plays) > OWN_COVARIANCES:
                return partial(Proportional, self.covariance, self._counts, self._unexplained())
            rest = (moments.rewards - self._own_audience()) / self.unit
            about = moments.means - self.centre, rest, limit * shrink
            return partial(Anchored, moments.scatter, self._unexplained(), *about)

        is_cold = "own" not in self._priors.variances
        for _ in range(_COLD_ROUNDS if is_cold else 1):
            self.slopes[:] = 0
            scatter, products = moments.scatter.sum(axis=0), self._unexplained().sum(axis=0)
            if len(plays) <= OWN_COVARIANCES:
                alone = own_slopes()(self._start("own", prior, moments.columns))
                scatter, products = alone.in_common()
            solve = partial(Separate, scatter[None], products[None])
            shared = self._part("shared", solve, prior, moments.columns)
            self.slopes += shared.trust * shared.posterior.weights
            if self.items.rows.shape[1]:
                self._fit_similar(self._unexplained(), prior)
            own = self._part("own", own_slopes(), prior, moments.columns)
        if own.trust:
            self.slopes += own.trust * own.posterior.weights
            origins = (moments.means - self.centre) * shrink[:, None]
            self._spreads.append((own.posterior, origins, _SPREAD * own.trust))
        explained = np.vdot(self.slopes, moments.products) * self.unit / moments.residual
        self._priors.noise_share = float(np.clip(1 - explained, 0.02, 1))

    @property
    def _counts(self) -> Floats:
        """An arm's mean uses up one of its plays."""
        counts = np.maximum(self.moments.plays - 1, 0)
        scaled: Floats = counts * (self.moments.plays.sum() / max(counts.sum(), 1e-9))
        return scaled

    def _unexplained(self) -> Floats:
        """The products, less the part that the slopes so far account for."""
        products = self.moments.products / self.unit
        if len(self.slopes) <= OWN_COVARIANCES:
            return products - np.matvec(self.moments.scatter, self.slopes)
        return products - self._counts[:, None] * (self.slopes @ self.covariance)

    def _fit_similar(self, products: Floats, prior: Prior) -> None:
        """Along each principal axis of the arms' features, this is a regression like an arm's."""
        items = self.items
        mean, scatter = items.scatter(self._counts)
        scale = np.sqrt(_shares(items.attributes, items.kinds))
        counts, axes = np.linalg.eigh(scatter * np.outer(scale, scale))
        axes *= scale[:, None]
        places = items.rows @ axes - mean @ axes
        solve = partial(Proportional, self.covariance, np.maximum(counts, 0), places.T @ products)
        posterior, trust = self._part("similar", solve, prior, self.moments.columns)
        self.through_items = axes @ posterior.weights
        if trust:
            self.slopes += trust * (places @ posterior.weights)

    def _fit_levels(self, summary: Summary) -> None:
        items, plays, own_audience = self.items, summary.plays, self._own_audience()
        rewards, squares = np.array([summary.total, summary.squares]) / np.maximum(plays, 1e-9)
        for _ in range(2):
            # However often an arm is played, it is only one example of its kind.
            limit = Levels(summary, self.levels + own_audience, self.noise_share).prior_plays
            weights = plays / (1 + plays / limit)
            usual, square = np.array([rewards, squares]) @ weights / weights.sum()
            if (unit := np.sqrt(max(square - usual**2, 0) * self.noise_share)) <= 1e-6 * abs(usual):
                return
            mean, scatter = items.scatter(weights)
            totals = weights * (rewards - own_audience) / unit
            products = totals @ items.rows - mean * totals.sum()
            solve = partial(Proportional, scatter, np.ones(1), products[None])
            prior = _prior(usual / unit, items.attributes, items.kinds)
            posterior, trust = self._part("levels", solve, prior, np.arange(len(mean)))
            slopes = trust * unit * posterior.weights[0]
            self.levels = items.rows @ slopes - mean @ slopes
        if trust and isinstance(posterior, Proportional):
            places = items.rows @ posterior.axes - mean @ posterior.axes
            self._level_variances = trust * unit**2 * (places**2 @ posterior.left[0])

    def _start(self, name: str, prior: Prior, columns: Indices) -> Floats:
        known = self._priors.variances.get(name, {})
        return np.array([known.get(column, 1.0) for column in columns.tolist()]) * prior.guess

    def _part(
        self, name: str, solve: Callable[[Floats], Posterior], prior: Prior, columns: Indices
    ) -> Part:
        steps = _LATER_STEPS if name in self._priors.variances else _FIRST_STEPS
        posterior, variances = learned(solve, prior, self._start(name, prior, columns), steps)
        ratios = (variances / prior.guess).tolist()
        self._priors.variances[name] = dict(zip(columns.tolist(), ratios, strict=True))
        trust = float(expit(posterior.evidence - _EVIDENCE_FOR_HALF))
        self.parts[name] = Part(posterior, trust if trust > _NEGLIGIBLE else 0.0)
        return self.parts[name]


def _shares(attributes: Indices, kinds: Indices) -> Floats:
    """Each column's part of the guess, which the attributes share equally."""
    shares: Floats = _BY_KIND[kinds] / len(np.unique(attributes))
    return shares


def _prior(mean: float, attributes: Indices, kinds: Indices) -> Prior:
    """`mean` is in units of the noise, which has to stand in for it where rewards average 0."""
    guess = min((_EFFECT * mean) ** 2 + 1e-4, _MOST)
    return Prior(guess * _shares(attributes, kinds), kinds, attributes * (MAX_DEGREE + 1) + kinds)
