"""The test that is meant to end after a planned number of plays (O'Brien and Fleming, 1979).

An arm wins once its score S reaches c·√V, where V is the variance that S will have at the end. By
the reflection principle, equal arms ever get there with twice the probability that one look at the
end would give. With f the share of V that there is so far, the rule is z ≥ c/√f.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from manyarms.arrays import Flags, Floats
from manyarms.models.stats.moments import NEGLIGIBLE, overlap_weights

PLANNED_SHARE = 0.9
"""Of the error rate. The open-ended test keeps the rest, for large effects and past the end."""

# Judgements, checked by `benchmarks.verdict planned`. Early on, the chance swings too widely.
_UNLIKELY = 0.1
_PROGRESS_BEFORE_ADVICE = 1 / 3


def boundary(alpha: float) -> float:
    """c, for an `alpha` that the planned and the open-ended test share."""
    return float(-ndtri(PLANNED_SHARE * alpha / 2))


def _play_count(moments: Floats) -> Floats:
    """Shaped (..., 1, 1). Against its own arm, every play has the weight ½."""
    plays: Floats = 2 * moments[0, 0].diagonal(0, -2, -1).sum(axis=-1)[..., None, None]
    return plays


@dataclass(frozen=True, eq=False)
class PlannedEnd:
    visitors: float
    shares: Floats
    """Of the traffic now, by arm."""
    open_pairs: Flags | bool = True
    """The pairs that can win by this test: after its last look, only those that have passed."""
    has_ended: Flags | bool = False
    """Whether an earlier look was the last."""

    def is_reached(self, matured: Floats) -> Flags:
        return (_play_count(matured) > self.visitors - 0.5) | self.has_ended

    def progress(self, matured: Floats) -> Floats:
        """f for each pair.

        It is not the share of the plays, or an arm that is added or ramped up late would meet the
        low bound of the end from its first play on. The plays to come are taken to tell as much
        as the present shares give, or as much as those so far did if that is more.
        """
        plays, own = _play_count(matured), self.shares[:, None]
        so_far = np.maximum(matured[1, 0] + matured[1, 0].swapaxes(-1, -2), NEGLIGIBLE)
        per_play = np.maximum(own * overlap_weights(own, self.shares), so_far / (plays + 1))
        to_come = np.where(self.is_reached(matured), 0, self.visitors - plays) * per_play
        progress: Floats = so_far / (so_far + to_come)
        return progress

    def passes(self, z: Floats, matured: Floats, alpha: float) -> Flags:
        passed: Flags = (z * np.sqrt(self.progress(matured)) >= boundary(alpha)) & self.open_pairs
        return passed

    def is_unlikely(self, z: Floats, matured: Floats, alpha: float) -> Flags:
        """By each pair's chance to pass at the end, under a flat prior (Spiegelhalter, 1986)."""
        f = self.progress(matured)
        chances: Floats = ndtr((z - boundary(alpha) * np.sqrt(f)) / np.sqrt(1 - f + NEGLIGIBLE))
        return (f >= _PROGRESS_BEFORE_ADVICE) & (chances < _UNLIKELY)
