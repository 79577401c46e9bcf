"""How large the effects of features are taken to be, and how far each fit is trusted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from manyarms.arrays import Flags, Floats, Indices
from manyarms.models.regression.encoding import MAX_DEGREE
from manyarms.models.regression.ridge import Posterior

Solver = Callable[[Floats], Posterior]
"""Solves one regression under the prior variances that it is given."""

_CLEAR_EVIDENCE = 5.0
"""The log Bayes factor from which an effect is reported: odds of about 150 to 1."""

_BY_KIND = np.array([1, 0.25, 0.1, 1])
"""The relative prior variance of a linear, a quadratic and a cubic term, and of a category."""
_LEAST_GUESS, _LARGEST_GUESS = 1e-4, 3.0
_LARGEST_VARIANCE = 1e4
"""A cap, since the updates can diverge once the plays have faded so far that they say nothing."""
_TOWARDS_GUESS, _TOWARDS_KIND = 1.0, 4.0
"""How many well-measured weights it takes to leave the guess, and to differ from similar groups."""
_FIRST_STEPS, _LATER_STEPS = 4, 2
_EVIDENCE_FOR_HALF = 1.0
"""The log Bayes factor at which a fit counts half."""
_LEAST_FOR_SLOPES, _LEAST_FOR_LEVELS = 2.0, -2.0
"""Below these log Bayes factors a fit is ignored. Slopes need more, since they cost exploration."""


class Columns(NamedTuple):
    ids: Indices
    attributes: Indices
    kinds: Indices
    """A polynomial's degree less 1, or `MAX_DEGREE` for a category."""

    def shares(self) -> Floats:
        """Each one's part of a variance that the attributes share equally."""
        shares: Floats = _BY_KIND[self.kinds] / len(np.unique(self.attributes))
        return shares


class FittedRidge(NamedTuple):
    solve: Solver
    posterior: Posterior
    trust: float
    """How far it counts, from 0 to 1."""

    @property
    def is_clear(self) -> bool:
        return self.posterior.evidence > _CLEAR_EVIDENCE

    def needs(self, columns: Flags) -> bool:
        """Whether the fit is clearly worse without these columns."""
        if not (self.trust and columns.any()):
            return False
        return self.beats(self.solve(self.posterior.prior * np.where(columns, 1e-12, 1)))

    def beats(self, other: Posterior) -> bool:
        return self.posterior.evidence - other.evidence > _CLEAR_EVIDENCE


class Prior:
    """The variances of one regression's weights, in units of the noise's.

    They follow MacKay's updates (Bayesian interpolation, 1992), with one variance for each
    attribute and kind of column. So a feature that does nothing fades, and one that matters is
    hardly shrunk. Each fit goes on from where the last one got to.
    """

    def __init__(self, least_evidence: float) -> None:
        self._least_evidence = least_evidence
        self._ratios: dict[int, float] = {}
        """Each column's variance, divided by the first guess at it."""

    @property
    def is_new(self) -> bool:
        return not self._ratios

    def variances(self, columns: Columns, effect: float) -> Floats:
        """`effect` is the first guess at the standard deviation that all the columns add."""
        ratios = np.array([self._ratios.get(column, 1.0) for column in columns.ids.tolist()])
        variances: Floats = ratios * _guess(columns, effect)
        return variances

    def fit(self, solve: Solver, columns: Columns, effect: float) -> FittedRidge:
        guess = _guess(columns, effect)
        groups = columns.attributes * (MAX_DEGREE + 1) + columns.kinds
        for _ in range(_FIRST_STEPS if self.is_new else _LATER_STEPS):
            posterior = solve(self.variances(columns, effect))
            squares = (posterior.weights**2).sum(axis=0) / guess
            measured = np.maximum(posterior.measured.sum(axis=0), 0)
            ratios = np.ones(len(guess))
            for labels, pull in (columns.kinds, _TOWARDS_GUESS), (groups, _TOWARDS_KIND):
                shown, count = (np.bincount(labels, term)[labels] for term in (squares, measured))
                ratios = (shown + pull * ratios) / (count + pull)
            ratios = np.minimum(ratios, _LARGEST_VARIANCE / guess)
            self._ratios = dict(zip(columns.ids.tolist(), ratios.tolist(), strict=True))
        counts = posterior.evidence > self._least_evidence
        trust = float(expit(posterior.evidence - _EVIDENCE_FOR_HALF)) if counts else 0.0
        return FittedRidge(solve, posterior, trust)


class Priors:
    """The priors of a `Fit`'s regressions, which carry over from one fit to the next."""

    def __init__(self) -> None:
        self.shared, self.similar, self.own = (Prior(_LEAST_FOR_SLOPES) for _ in range(3))
        self.forget_items()
        self.noise_share = 1.0
        """Of the variance of an arm's rewards, the share that features leave unexplained."""

    def forget_items(self) -> None:
        """For when the columns of the arms' features have changed."""
        self.levels = Prior(_LEAST_FOR_LEVELS)


def _guess(columns: Columns, effect: float) -> Floats:
    return min(effect**2 + _LEAST_GUESS, _LARGEST_GUESS) * columns.shares()
