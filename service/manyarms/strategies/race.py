"""Successive elimination, with the verdict as its judge."""

from typing import ClassVar, Literal

import numpy as np

from manyarms.strategies.arrays import Floats, in_proportion
from manyarms.strategies.base import Strategy
from manyarms.strategies.summary import Summary


class Race(Strategy):
    """Equal shares for the arms not yet beaten: the quickest way to a verdict."""

    sticky_by_default: ClassVar[bool] = True
    needs_verdict: ClassVar[bool] = True

    type: Literal["race"] = "race"

    def probabilities(self, summary: Summary) -> Floats:
        return in_proportion(np.where(summary.beaten, 0.0, 1.0))
