"""Strategies side by side on the same runs, on every core."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np
from joblib import Parallel, delayed  # type: ignore[import-untyped]

from manyarms.models.strategies.base import Strategy
from manyarms.simulation.audiences import play_audiences
from manyarms.simulation.outcome import Outcome
from manyarms.simulation.play import play
from manyarms.simulation.workloads import Population, Workload

# These three only trade the speed of large arrays against work for every core. They do not depend
# on the number of workers, since each part has its own seed.
_MOST_ARMS_AT_ONCE = 4000
_PARTS = 4
_FEWEST_RUNS_WORTH_A_PART = 64


def compare(
    strategies: Mapping[str, Strategy],
    workload: Workload,
    seed: int,
    *,
    workers: int | None = None,
    advance: Callable[[int], None] = lambda _: None,
) -> dict[str, Outcome]:
    """The outcomes depend on the seed alone, and row i is the same run in each of them.

    `advance` is told the number of runs whenever some have finished.
    """
    _check(strategies, workload)
    parts = list(_parts(workload))
    seeds = np.random.SeedSequence(seed).spawn(len(parts))
    results = Parallel(n_jobs=workers or -1, return_as="generator", batch_size=1)(
        delayed(play_audiences if workload.attributes else play)(strategy, part, part_seed)
        for strategy in strategies.values()
        for part, part_seed in zip(parts, seeds, strict=True)
    )
    finished: dict[str, list[Outcome]] = {name: [] for name in strategies}
    for (name, part), outcome in zip(product(strategies, parts), results, strict=True):
        finished[name].append(outcome)
        advance(len(part.runs))
    return {name: Outcome.join(outcomes) for name, outcomes in finished.items()}


def _check(strategies: Mapping[str, Strategy], workload: Workload) -> None:
    arm_counts = {run.rates.shape[1] for run in workload.runs}
    if workload.values is not None and (others := arm_counts - {len(workload.values)}):
        raise ValueError(f"There are {len(workload.values)} values for {max(others)} arms.")
    if workload.binary and not workload.attributes:
        return
    limit = "only without context" if workload.attributes else "for clicks only"
    if workload.traffic.median_delay:
        raise ValueError(f"Delays can be simulated {limit}.")
    for name, strategy in strategies.items():
        if strategy.needs_verdict:
            raise ValueError(f"{name} can be simulated {limit}.")


def _parts(workload: Workload) -> Iterator[Workload]:
    """Groups of runs that can be played at once."""
    by_arm_count: defaultdict[int, list[Population]] = defaultdict(list)
    for run in workload.runs:
        by_arm_count[run.rates.shape[1]].append(run)
    share = max(len(workload.runs) // _PARTS, _FEWEST_RUNS_WORTH_A_PART)
    one_by_one = workload.attributes or workload.traffic.median_delay
    for arm_count, runs in by_arm_count.items():
        size = 1 if one_by_one else min(share, _MOST_ARMS_AT_ONCE // arm_count + 1)
        for start in range(0, len(runs), size):
            yield replace(workload, runs=runs[start : start + size])
