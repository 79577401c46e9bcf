"""What every strategy has in common."""

from abc import abstractmethod
from typing import ClassVar

from pydantic import Field

from manyarms.model import Model
from manyarms.strategies.arrays import Floats
from manyarms.strategies.summary import Summary


class Strategy(Model):
    """A strategy's settings, and its rule."""

    exact: ClassVar[bool] = False
    """Whether the probabilities must be recomputed after every play, or may lag a little."""
    sticky_by_default: ClassVar[bool] = False
    uses_weights: ClassVar[bool] = False
    overlaps: ClassVar[bool] = True
    """Whether several arms have a chance in the same draw, which a verdict needs."""
    weighs_delays: ClassVar[bool] = False
    """Whether a play counts for less while its reward may still be on its way."""
    detects_changes: ClassVar[bool] = False
    """Whether, without a half-life, an arm whose rewards fall loses the credit of its past."""
    needs_verdict: ClassVar[bool] = False
    """Whether the rule reads `Summary.beaten` and `Summary.trailing`."""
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


class LearningStrategy(Strategy):
    """A strategy that follows the rewards, and so may need to forget old ones."""

    half_life_seconds: float | None = Field(default=None, ge=0.001, le=1e12)
    """A play of this age counts half. For arms that wear out; the reported counters stay whole."""

    @property
    def half_life(self) -> float | None:
        return self.half_life_seconds
