"""Clicks lost under eligibility lists, with and without the correction, as a Markdown table.

python -m benchmarks.context.lists [--runs 40]
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import typer

from benchmarks.context.regret import batches
from benchmarks.context.run import SlateRun
from benchmarks.regret.ratio import ratio_cells
from manyarms.arrays import Floats, Indices
from manyarms.models.strategies.auto import Auto

Lists = Callable[[np.random.Generator, int], Indices]
Crowd = list[tuple[Lists, float]]
"""For each of some equally large audiences: its lists, and the factor on its click rates."""


def fixed(*arms: int) -> Lists:
    return lambda rng, count: np.tile(arms, (count, 1))


def random_lists(
    length: int, arm_count: int, with_first: float | None, rng: np.random.Generator, count: int
) -> Indices:
    """`with_first`, if given, is the share of the lists that hold arm 0."""
    order = rng.random((count, arm_count))
    if with_first is not None:
        order[:, 0] = np.where(rng.random(count) < with_first, -1, 2)
    return order.argpartition(length, axis=1)[:, :length]


FOUR_OF_TEN = partial(random_lists, 4, 10)
CROWDS: dict[str, tuple[int, Crowd]] = {
    "alone": (2, [(fixed(0), 3), (fixed(0, 1), 1)]),
    "alone-among-ten": (10, [(fixed(0), 3), (partial(FOUR_OF_TEN, None), 1)]),
    "more-often": (10, [(partial(FOUR_OF_TEN, 0.9), 3), (partial(FOUR_OF_TEN, 0.1), 1)]),
    "harmless": (10, [(partial(FOUR_OF_TEN, None), 1)]),
    "harmless-large": (1000, [(partial(random_lists, 20, 1000, None), 1)]),
}


def true_rates(arm_count: int, rng: np.random.Generator) -> Floats:
    """Arm 0 has two thirds of the best rate."""
    rates = 0.03 * rng.lognormal(0, 0.35, arm_count) if arm_count > 2 else np.full(2, 0.03)
    rates[0] = rates[1:].max() * 2 / 3
    return rates


def regret(name: str, visitors: int, seed: int, *, corrects: bool) -> float:
    (arm_count, crowd), rng = CROWDS[name], np.random.default_rng(seed)
    rates, lost = true_rates(arm_count, rng), 0.0
    run = SlateRun(Auto(), np.ones(arm_count), rng)
    for size in batches(visitors // len(crowd)):
        for make_lists, eagerness in crowd:
            lists = make_lists(rng, size)
            draws = run.draw([None] * size, lists, listed=corrects)
            chances = eagerness * rates[draws.arms]
            run.settle(draws, rng.binomial(1, chances).astype(np.float64))
            lost += eagerness * rates[lists].max(axis=1).sum() - chances.sum()
    return lost


def main(
    only: list[str] | None = None, runs: int = 40, visitors: int = 50_000, first_seed: int = 1000
) -> None:
    print("| Lists | Corrected | Plain counters | Share |\n|---|---|---|---|")
    seeds = range(first_seed, first_seed + runs)
    for name in only or CROWDS:
        corrected, plain = (
            np.array([regret(name, visitors, seed, corrects=corrects) for seed in seeds])
            for corrects in (True, False)
        )
        print(f"| {name} | {ratio_cells(corrected, plain)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
