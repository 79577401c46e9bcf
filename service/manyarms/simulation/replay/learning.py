"""Lets the service's learner meet a log's visitors, one after another.

Live, a strategy would see only the rewards of its own choices. So it is shown a row with a chance
in proportion to π/p, as in the evaluator for nonstationary policies of Dudík, Erhan, Langford and
Li (2012), while every row counts toward its estimate. π is always fixed before the row is shown.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from manyarms.arrays import Floats, Indices
from manyarms.models.stats.outliers import reward_clip
from manyarms.models.stats.propensities import MAX_COMPARED_ARMS
from manyarms.models.strategies.base import Strategy
from manyarms.simulation.contextual_run import ContextualRun, play_sums
from manyarms.simulation.csv_table import Column
from manyarms.simulation.replay.log import Log
from manyarms.simulation.verdicts import Verdicts

# A row is shown with the chance c·π/p, where c is this low quantile of p. With the
# least p as c, one rare row would hide nearly all others.
_QUANTILE_FOR_C = 0.05
# Rows are played in batches for speed, small enough that a strategy lags by 1% of its data.
_LEAST_BATCH = 50
_GROWTH_IN_A_BATCH = 0.01
# Keeps an array of rows by arms to 8 MB.
_MOST_PROBABILITIES_AT_ONCE = 1_000_000


class Replayed(NamedTuple):
    chances: Floats
    """For each row, the strategy's probability of the arm that was logged."""
    learned_from: int
    """How many rows it was shown. It has done as well as on so many live visitors."""


def replay(
    strategy: Strategy,
    log: Log,
    seed: int,
    advance: Callable[[int], None] = lambda _: None,
    watch: Callable[[slice, Floats], None] | None = None,
) -> Replayed:
    """`watch` is given each batch of rows, and the probabilities of all arms in each."""
    rng, arm_count = np.random.default_rng(seed), len(log.arms.values)
    context = log.context if strategy.uses_context else {}
    features = log.features if strategy.uses_features else {}
    run = ContextualRun(
        strategy, np.ones(arm_count), rng, [*context], features=[*features], binary=log.is_binary
    )
    if strategy.needs_verdict:
        if arm_count > MAX_COMPARED_ARMS:
            raise ValueError(f"{strategy.type} can compare at most {MAX_COMPARED_ARMS} arms.")
        run.verdicts = Verdicts(1, run.values, delayed=False, binary=log.is_binary)
    rewards = log.rewards
    if strategy.robust_rewards:
        clip = reward_clip(log.arms.codes, np.ones(len(log)), np.abs(rewards), None)
        rewards = rewards if clip is None else rewards.clip(-clip, clip)
    scale = np.quantile(log.probabilities, _QUANTILE_FOR_C) / log.probabilities
    chances, learned_from = np.empty(len(log)), 0
    for rows in _batches(len(log), arm_count):
        run.now, arms = float(log.times[rows.start]), log.arms.codes[rows]
        contexts, which = _distinct({**context, **features}, rows)
        slates = run.draw(contexts)
        chances[rows] = slates.propensities[which, arms]
        (shown,) = (rng.random(len(arms)) < chances[rows] * scale[rows]).nonzero()
        kept = [slates.features[at][0] for at in which[shown].tolist()]
        sums = play_sums(rewards[rows][shown])
        if len(shown):
            run.record(arms[shown], kept, sums)
        if run.verdicts:
            by_arm = sums.T @ np.eye(arm_count)[arms[shown]]
            run.verdicts.record(run.now, slates.propensities, by_arm[:, None], run.now)
        if watch:
            watch(rows, slates.propensities[which])
        learned_from += len(shown)
        advance(len(arms))
    return Replayed(chances, learned_from)


def _batches(length: int, arm_count: int) -> Iterator[slice]:
    start, most = 0, _MOST_PROBABILITIES_AT_ONCE // arm_count
    while start < length:
        size = min(max(int(_GROWTH_IN_A_BATCH * start), _LEAST_BATCH), most)
        yield slice(start, start := min(start + size, length))


def _distinct(attributes: Mapping[str, Column], rows: slice) -> tuple[list[Any], Indices]:
    """The contexts in these rows, and which of them each row has."""
    which, firsts = np.zeros(rows.stop - rows.start, np.intp), np.zeros(1, np.intp)
    for codes, values in attributes.values():
        combined = which * len(values) + codes[rows]
        _, firsts, which = np.unique(combined, return_index=True, return_inverse=True)
    contexts: list[dict[str, Any]] = [{} for _ in firsts]
    for name, (codes, values) in attributes.items():
        for context, code in zip(contexts, codes[rows][firsts].tolist(), strict=True):
            if (value := values[code]) is not None:
                context[name] = value
    return contexts, which
