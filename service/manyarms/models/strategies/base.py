"""What every strategy has in common."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import Field

from manyarms.arrays import Flags, Floats, highest
from manyarms.model import Model
from manyarms.models.strategies.summary import Summary

Rule = Callable[[Flags], Floats]
"""From the arms that are eligible, a row for each request, to their probabilities."""


class Strategy(Model):
    """A strategy's settings, and its rule."""

    exact: ClassVar[bool] = False
    """Whether the probabilities must be recomputed after every play, or may lag a little."""
    follows_counters: ClassVar[bool] = False
    """Whether they must be up to date for a lone caller, though they may lag under load."""
    sticky_by_default: ClassVar[bool] = False
    uses_weights: ClassVar[bool] = False
    overlaps: ClassVar[bool] = True
    """Whether several arms have a chance in the same draw, which a verdict needs."""
    weighs_delays: ClassVar[bool] = False
    """Whether a play counts for less while its reward may still be on its way."""
    detects_changes: ClassVar[bool] = False
    """Whether, without a half-life, it allows for the hour of the day and for arms in decline."""
    uses_context: ClassVar[bool] = False
    """Whether it is given the arms' sums as restated for each request's context."""
    uses_features: ClassVar[bool] = False
    """Whether its draws follow what the features of the request and of the arms predict."""
    corrects_lists: ClassVar[bool] = False
    """Whether the sums are corrected for the selection bias of eligibility lists."""
    needs_verdict: ClassVar[bool] = False
    """Whether the rule reads `Summary.beaten` and `Summary.trailing`."""
    can_seek_verdict: ClassVar[bool] = False
    """Whether, under `finish_when`, part of its traffic is shared out as in a race."""
    keeps_control: ClassVar[bool] = False
    """Whether it finishes on the control at `ends_at`, unless that is shown to be behind."""
    robust_rewards: ClassVar[bool] = False
    """Whether it learns from rewards that are clipped, and weighted down for frequent visitors."""

    type: str

    @property
    def prior(self) -> tuple[float, float]:
        """The alpha and beta of an arm that has not been played."""
        return 1.0, 1.0

    @property
    def half_life(self) -> float | None:
        """The seconds in which a play loses half its weight; None if it never does."""
        return None

    @abstractmethod
    def probabilities(self, summary: Summary) -> Floats:
        """The chance of each arm in the next draw, shaped like the summary's arrays."""

    def among(self, summary: Summary) -> Rule:
        """The rule for requests that each bar some of many arms.

        A costly strategy overrides this to estimate the arms once for all those requests. With
        every arm eligible, the rule must agree with `probabilities`.
        """
        return afresh(self, summary)


def afresh(strategy: Strategy, summary: Summary) -> Rule:
    """Runs the strategy on each request's eligible arms alone."""

    def rule(eligible: Flags) -> Floats:
        if eligible.all():
            return np.broadcast_to(strategy.probabilities(summary), eligible.shape)
        chances, counts = np.zeros(eligible.shape), np.count_nonzero(eligible, axis=1)
        flat = summary.map(np.ravel)
        for count in set(counts.tolist()):
            places = np.flatnonzero(eligible & (counts == count)[:, None]).reshape(-1, count)
            # One row of the summary may serve all requests.
            own = places if len(flat.plays) == eligible.size else places % len(flat.plays)
            chances.ravel()[places] = strategy.probabilities(flat.select(own))
        return chances

    return rule


def maillard_weights(mean: Floats, steepness: Floats, eligible: Flags) -> tuple[Floats, Flags]:
    """Each eligible arm's exp(-steepness · gap²), and whether its gap to the best one is 0."""
    gaps = highest(np.where(eligible, mean, -np.inf)) - mean
    is_best = eligible & (gaps == 0)
    gaps *= gaps
    gaps *= -steepness
    # The floor keeps the weights clear of subnormal numbers, on which arithmetic is slow.
    weights = np.exp(np.maximum(gaps, -400, out=gaps), out=gaps)
    weights *= eligible
    return weights, is_best


class LearningStrategy(Strategy):
    """A strategy that follows the rewards, and so may need to forget old ones."""

    half_life_seconds: float | None = Field(default=None, ge=0.001, le=1e12)
    """A play of this age counts half. For arms that wear out; the reported counters stay whole."""

    @property
    def half_life(self) -> float | None:
        return self.half_life_seconds
