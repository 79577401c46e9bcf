"""Draws for many requests at once, one slot after another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manyarms.contextual import ContextModel, View
from manyarms.contextual.features import to_bytes
from manyarms.strategies import Rule, draw
from manyarms.strategies.arrays import Flags, Floats, Indices


class Slates(NamedTuple):
    """A row for each request."""

    arms: Indices
    """A column for each slot."""
    probabilities: Floats
    """Of each of those arms, in the draw for its slot."""
    propensities: Floats
    """Of each arm of the view, in the draw for the top slot."""
    features: Sequence[Sequence[bytes]]
    """To be kept with each decision, and given back to `cell_sums`."""


def draw_slates(
    context: ContextModel,
    view: View,
    rule: Rule,
    eligible: Flags,
    count: int,
    slots: int,
    rng: np.random.Generator,
) -> Slates:
    """`eligible` has a row for each request, or one for all, with at least `slots` arms in it."""
    features = context.new_features(view, count, slots)
    shape, rows = (count, eligible.shape[1]), np.arange(count)
    columns, probabilities = np.empty((count, slots), np.intp), np.empty((count, slots))
    for slot in range(slots):
        chances = rule(eligible)
        if slot == 0:
            chances = context.with_floor(view, features[:, 0], chances, eligible)
            propensities = np.broadcast_to(chances, shape)
        shared = len(chances) == 1
        columns[:, slot] = drawn = draw(chances[0] if shared else chances, rng.random(count))
        probabilities[:, slot] = chances[0 if shared else rows, drawn]
        context.sample_rivals(view, features[:, slot], drawn, chances, rng)
        if slot + 1 < slots:
            eligible = np.array(np.broadcast_to(eligible, shape))
            eligible[rows, drawn] = False
    arms = np.broadcast_to(view.arms, shape)[rows[:, None], columns]
    return Slates(arms, probabilities, propensities, to_bytes(features))
