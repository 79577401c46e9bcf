"""What the features of requests and of arms say about rewards: Bayesian ridge regressions."""

from manyarms.regression.encoding import Attributes
from manyarms.regression.feature_model import FeatureModel
from manyarms.regression.fit import Fit
from manyarms.regression.importance import Importance, importances
from manyarms.regression.moments import moment_sums, period_seconds

__all__ = [
    "Attributes",
    "FeatureModel",
    "Fit",
    "Importance",
    "importances",
    "moment_sums",
    "period_seconds",
]
