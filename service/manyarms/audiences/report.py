"""The best arm for each audience."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manyarms.audiences.census import Name
from manyarms.strategies import Summary
from manyarms.strategies.arrays import Floats, Indices
from manyarms.strategies.thompson import Thompson


class Favourite(NamedTuple):
    context: dict[str, str | None]
    """None stands for the values that are missing or rare."""
    share: float
    """Of all plays."""
    arm: int
    mean: float
    """The arm's estimated mean reward for this audience."""
    chance: float
    """Roughly, that no other arm is better for it."""


def favourites(
    attributes: Sequence[str], names: Sequence[Name], shares: Floats, arms: Indices, seen: Summary
) -> list[Favourite]:
    """From a summary with a line for each of the `names`, and a column for each of the `arms`."""
    chances = Thompson().probabilities(seen)
    means = seen.total / np.maximum(seen.plays, 1e-9)
    return [
        Favourite(
            dict(zip(attributes, name, strict=True)),
            float(shares[line]),
            int(arms[best]),
            float(means[line, best]),
            float(chances[line, best]),
        )
        for line, (name, best) in enumerate(zip(names, chances.argmax(axis=1), strict=True))
    ]
