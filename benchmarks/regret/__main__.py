"""`auto`'s regret beside the textbook strategies', as a Markdown table.

    python -m benchmarks.regret FOLDER [--only ads50 --only swap]

FOLDER holds upworthy.csv and captions.csv; docs/benchmarks.md describes them.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import typer

from benchmarks.regret import workloads
from benchmarks.regret.ratio import P99, ratio_cells
from manyarms.models.strategies.auto import Auto
from manyarms.models.strategies.base import Strategy
from manyarms.models.strategies.registry import STRATEGIES
from manyarms.simulation.compare import compare
from manyarms.simulation.workloads import Traffic, Workload, testbed

TEXTBOOK = ("thompson", "epsilon_greedy", "ucb1")


class AutoWithoutDelayWeights(Auto):
    weighs_delays: ClassVar[bool] = False


PLAYERS: dict[str, type[Strategy]] = {**STRATEGIES, "auto, unweighted": AutoWithoutDelayWeights}


class Case(NamedTuple):
    workload: Callable[[int, np.random.Generator], Workload]
    runs: int
    rivals: tuple[str, ...] = ("thompson",)
    """The one with the lowest mean regret is reported."""


def revenue(rate_spread: float, size_spread: float) -> Case:
    shops = partial(workloads.revenue, rate_spread, size_spread, Traffic())
    return Case(shops, 3000, ("epsilon_greedy",))


def cases(folder: Path) -> dict[str, Case]:
    upworthy = partial(workloads.upworthy, folder / "upworthy.csv")
    late, cycle = Traffic(median_delay=12 * 3600), Traffic(1_000_000)
    return {
        "upworthy": Case(partial(upworthy, Traffic()), 3912),
        "upworthy-end-known": Case(partial(upworthy, Traffic(end_known=True)), 1956),
        "ads50": Case(partial(workloads.ads, 50), 200),
        "ads500": Case(partial(workloads.ads, 500), 30),
        "revenue": revenue(0.15, 0.15),
        "revenue-close": revenue(0.15 / 2**0.5, 0.15 / 2**0.5),
        "revenue-rates": revenue(0.15, 0),
        "revenue-sizes": revenue(0, 0.15),
        "dearer-earns-alike": Case(partial(workloads.priced, 100, 1), 400),
        "dearer-earns-less": Case(partial(workloads.priced, 100, 1.3), 400),
        "dearer-sells-alike": Case(partial(workloads.priced, 100, 0), 400),
        "dearer-orders": Case(partial(workloads.priced, 100, 1.3, orders=True), 400),
        "delay": Case(
            partial(workloads.headlines, workloads.better_arm_joins, late),
            120,
            ("auto, unweighted",),
        ),
        "daily-cycle": Case(
            partial(workloads.headlines, workloads.no_change, cycle, daily_swing=0.3), 1200
        ),
        "fall": Case(
            partial(workloads.headlines, workloads.all_rates_fall, Traffic(1_000_000)), 1200
        ),
        "swap": Case(partial(workloads.headlines, workloads.best_arm_swaps, Traffic()), 1000),
        "testbed": Case(lambda runs, rng: testbed(runs, Traffic(1000, 1), rng), 1000, TEXTBOOK),
        "captions": Case(partial(workloads.captions, folder / "captions.csv"), 500, TEXTBOOK),
    }


def main(folder: Path, only: list[str] | None = None, seed: int = 1, workers: int = 0) -> None:
    """Print a row for each workload: first the means, then the 99th percentiles."""
    print("| Workload | Runs | Against | auto | Other | Ratio | auto, p99 | Other | Ratio |")
    print("|---" * 9 + "|")
    known = cases(folder)
    for name in only or known:
        build, runs, rivals = known[name]
        players = {player: PLAYERS[player].model_validate({}) for player in ("auto", *rivals)}
        outcomes = compare(players, build(runs, np.random.default_rng(seed)), seed, workers=workers)
        _, rival = min((outcomes[rival].final_regret.mean(), rival) for rival in rivals)
        pair = outcomes["auto"].final_regret, outcomes[rival].final_regret
        figures = f"{ratio_cells(*pair)} | {ratio_cells(*pair, P99)}"
        print(f"| {name} | {runs:,} | {rival} | {figures} |", flush=True)
    print(f"\n{workloads.UPWORTHY_CREDIT}\n{workloads.CAPTIONS_CREDIT}")


if __name__ == "__main__":
    typer.run(main)
