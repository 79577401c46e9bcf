"""Logged decisions, as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from manyarms.strategies.arrays import Floats, Indices


class Column(NamedTuple):
    """Each distinct value once, so that it is parsed once."""

    codes: Indices
    """For each row, its place in `values`."""
    values: Sequence[Any]

    def take(self, rows: Indices) -> "Column":
        """Without the values that these rows lack."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Column(codes, [self.values[code] for code in used.tolist()])


@dataclass(frozen=True)
class Log:
    """In the order in which the decisions were made. A missing attribute is None."""

    arms: Column
    probabilities: Floats
    rewards: Floats
    times: Floats
    """In epoch seconds."""
    context: Mapping[str, Column] = field(default_factory=dict)
    features: Mapping[str, Column] = field(default_factory=dict)
    users: Indices | None = None
    """Rows with the same number are of one visitor."""

    def __len__(self) -> int:
        return len(self.rewards)

    @cached_property
    def is_binary(self) -> bool:
        return bool(np.isin(self.rewards, (0, 1)).all())

    def inverted(self) -> "Log":
        """With rewards that are higher where these are lower, and binary if these are."""
        return replace(self, rewards=1 - self.rewards if self.is_binary else -self.rewards)
