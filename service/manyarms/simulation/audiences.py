"""Visitors who belong to audiences, each with its own click rates."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from manyarms.audiences import Context
from manyarms.strategies.arrays import Floats

_SIZES = {"device": 3, "channel": 5, "country": 30}
_ARM_COUNT = 10
_MEAN_RATE = 0.02


class Population(NamedTuple):
    contexts: Sequence[Context]
    shares: Floats
    """Each audience's part of the traffic."""
    rates: Floats
    """Shaped (audiences, arms)."""


class Effects(NamedTuple):
    """Standard deviations of the logarithm of the click rate."""

    base: float
    """Between the values of each attribute, whatever the arm."""
    single: float = 0
    """Between the arms, for each value of each attribute."""
    pair: float = 0
    """Between the arms, for each device and channel together, with none for either alone."""


EFFECTS = {
    "each": Effects(base=0.2, single=0.2),
    "pair": Effects(base=0.2, pair=0.35),
    "none": Effects(base=0),
    "base": Effects(base=0.3),
}


def made_up_population(effects: Effects, rng: np.random.Generator) -> Population:
    """Ten arms, and three attributes whose n-th value is 1/n as frequent as their first."""
    sizes = list(_SIZES.values())
    cells = np.array(list(product(*map(range, sizes))))
    shares = 1 / (cells + 1).prod(axis=1)
    shares /= shares.sum()
    logs = np.tile(rng.normal(0, 0.25, _ARM_COUNT), (len(cells), 1))
    for values, size in zip(cells.T, sizes, strict=True):
        logs += rng.normal(0, effects.base, (size, 1))[values]
        logs += rng.normal(0, effects.single, (size, _ARM_COUNT))[values]
    pair = rng.normal(size=(*sizes[:2], _ARM_COUNT))
    for axis in (0, 1):
        pair -= pair.mean(axis=axis, keepdims=True)
    rates = np.exp(logs + effects.pair / pair.std() * pair[cells[:, 0], cells[:, 1]])
    rates *= _MEAN_RATE / (shares @ rates).mean()
    contexts = [dict(zip(_SIZES, map(str, cell), strict=True)) for cell in cells]
    return Population(contexts, shares, np.minimum(rates, 1))
