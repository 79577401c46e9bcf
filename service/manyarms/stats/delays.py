"""A handicap for an arm that may lead only because its rewards arrive sooner.

The sums are weighted pair by pair as `Sums.earned` is. Otherwise an arm that joined late or gained
traffic would look quick, merely because its slow rewards have had less time to come.
"""

import numpy as np

from manyarms.stats.arrays import Floats, Indices
from manyarms.stats.sums import LEAST_CHANCE, Sums

NEGLIGIBLE_SECONDS = 60.0

# These were chosen by simulation. The bar for a gap is low, because a lead shows about as soon as
# the gap that causes it, a false win is for good, and a false handicap only postpones a true one.
STANDARD_ERRORS = 0.75
FEWEST_TO_TELL = 25.0  # 50 rewards of an even split
UNSEEN_FACTOR = 8.0
TOTAL_FROM = 3.0


def add_delays(
    sums: Sums, arms: Indices, vectors: Floats, delays: Floats, arrivals: Floats
) -> None:
    chances, delays = np.fmax(vectors, 0.0), np.maximum(delays, 0.0)
    shown = np.arange(sums.size)[:, None] == arms
    weights = chances / (np.maximum(chances[shown.T], LEAST_CHANCE)[:, None] + chances)
    terms = np.array([np.ones(len(arms)), np.sqrt(delays), delays, arrivals])
    sums.timing += (terms[:, None] * shown) @ weights
    sums.timed_until[0] = max(sums.timed_until[0], arrivals.max())


def handicaps(sums: Sums) -> Floats:
    """Entry [i, j] is the share of arm i's rewards that may count against arm j."""
    counts = np.maximum(sums.timing[0], 1e-9)
    root, delay, arrival = sums.timing[1:] / counts
    # Square roots are compared, so that a few very late rewards do not drown the rest.
    spread = np.maximum(delay - root * root, 0.0) * counts
    variance = (spread + spread.T) / (2 * counts * counts.T)
    gap = (delay.T - delay) * (root.T - root > STANDARD_ERRORS * np.sqrt(variance))
    # A rival with too few rewards to tell is taken to be at least twice as slow.
    gap = np.where(counts.T < FEWEST_TO_TELL, np.maximum(gap, delay), gap)
    gap *= gap > NEGLIGIBLE_SECONDS

    # In steady traffic a head start inflates a total by gap / (2·age). Long tails double that, and
    # while the delays are long beside the age, most of the true gap has yet to be seen.
    age = np.maximum(sums.timed_until - arrival, 1.0)
    log_bias = gap / age * (1 + UNSEEN_FACTOR * delay / age)
    return np.where(log_bias < TOTAL_FROM, np.exp(-log_bias), 0.0)
