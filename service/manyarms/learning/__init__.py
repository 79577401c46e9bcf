"""What the server and the simulator both run: sums go in, and draws come out."""

from manyarms.learning.allocation import Allocation
from manyarms.learning.learner import Learner
from manyarms.learning.requests import ANY_ARM, PLAIN, PROPENSITY, Draw, DrawRequest, Eligibility
from manyarms.learning.slates import Slates, feature_sums

__all__ = [
    "ANY_ARM",
    "PLAIN",
    "PROPENSITY",
    "Allocation",
    "Draw",
    "DrawRequest",
    "Eligibility",
    "Learner",
    "Slates",
    "feature_sums",
]
