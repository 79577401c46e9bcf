"""Takes out of the rewards what was known before the draw (CUPED; Deng and others, 2013).

A covariate g is fixed before the arm is, so r − θ(g − ḡ) has the same expected difference between
two arms as r has, whatever θ is. The slope of r on g leaves the least variance.

A covariate's sums are shaped as moments are, and hold (w, w²) times (g ≠ 0, g, g², g·r).
"""

import numpy as np

from manyarms.arrays import Floats
from manyarms.models.stats.moments import NEGLIGIBLE

_LEAST_WEIGHT = 12.5
"""Of each arm's plays that have earned, and of those with a covariate: 25 of each on an even split.

With fewer, θ would fit their luck. It is a judgement, checked by `benchmarks.verdict past`.
"""


def covariate_powers(rewards: Floats, covariates: Floats) -> Floats:
    """What w and w² are multiplied by, shaped (2, 4, *rewards.shape)."""
    g = np.broadcast_to(covariates, rewards.shape)
    return np.array([[g != 0, g, g * g, g * rewards]] * 2)


def adjusted(own: Floats, rival: Floats) -> Floats:
    """The moments of r − θ(g − ḡ), from each side's moments and covariate's sums, stacked.

    Each pair of arms has its own θ and ḡ.
    """
    (n, r, rr, earners), (_, g, gg, gr) = own.swapaxes(1, 2)
    # The weight w − w² is the same whichever of the two arms was shown, so it pools them.
    both = own + rival
    (plays, all_r, *_), (_, all_g, all_gg, all_gr) = both[:, 0] - both[:, 1]
    mean = all_g / np.maximum(plays, NEGLIGIBLE)
    spread, covariance = all_gg - mean * all_g, all_gr - mean * all_r
    fewer = np.minimum(own[:, 0], rival[:, 0])
    enough = np.minimum(fewer[0, 3], fewer[1, 0]) >= _LEAST_WEIGHT
    slope = covariance / np.where(enough & (spread > NEGLIGIBLE * all_gg), spread, np.inf)
    squares = rr - 2 * slope * (gr - mean * r) + slope * slope * (gg - mean * (2 * g - mean * n))
    return np.stack([n, r - slope * (g - mean * n), squares, earners], axis=1)
