"""Clicks lost with context, as a share of what `auto` loses without it, as a Markdown table.

python -m benchmarks.context.regret each pair none base [--runs 20]

pip install '.[peers]'
python -m benchmarks.context.regret each --player 'linucb 0.3 300' --player 'vw --epsilon 0.05'
"""

from collections.abc import Iterator

import numpy as np
import typer

from benchmarks.regret.ratio import ratio_cells
from manyarms.models.strategies.auto import Auto
from manyarms.models.strategies.registry import STRATEGIES
from manyarms.simulation.audiences import EFFECTS, made_up_population, visit
from manyarms.simulation.compare import compare
from manyarms.simulation.contextual_run import ContextualRun
from manyarms.simulation.workloads import Population, Traffic, Workload

REPEATS_WITHOUT_CONTEXT = 10
"""It is cheap to run, and its rare bad runs would otherwise make the ratio noisy."""


def batches(visitors: int) -> Iterator[int]:
    """Each a tenth of the visitors so far, kept between 100 and 1,000."""
    served = 0
    while served < visitors:
        size = min(max(served // 10, 100), 1000, visitors - served)
        served += size
        yield size


def regret(player: str, population: Population, visitors: int, seed: int) -> float:
    rng = np.random.default_rng([seed, 1])
    if player not in STRATEGIES:
        from benchmarks.context.peers import peer, peer_regret

        return peer_regret(peer(player)(population), population, batches(visitors), rng)
    values = np.ones(population.rates.shape[1])
    learning = ContextualRun(STRATEGIES[player](), values, rng, list(population.contexts[0]))
    return sum(visit(learning, population, size, rng)[0] for size in batches(visitors))


def regret_without_context(populations: list[Population], visitors: int) -> np.ndarray:
    """A rule that ignores context meets each arm's mean rate, and forgoes the rest."""
    means = np.array([each.shares @ each.rates for each in populations])
    best = np.array([each.shares @ each.rates.max(axis=1) for each in populations])
    runs = [Population.alike(rates) for rates in means.repeat(REPEATS_WITHOUT_CONTEXT, axis=0)]
    workload = Workload(runs, Traffic(visitors, batch=250))
    lost = compare({"auto": Auto()}, workload, seed=0, workers=1)["auto"].final_regret
    return lost.reshape(len(means), -1).mean(axis=1) + visitors * (best - means.max(axis=1))


def main(
    workloads: list[str],
    player: list[str] | None = None,
    runs: int = 20,
    visitors: int = 500_000,
    first_seed: int = 2000,
) -> None:
    print("| Workload | Player | Clicks lost | Without context | Share |\n|---|---|---|---|---|")
    seeds = range(first_seed, first_seed + runs)
    for name in workloads:
        populations = [made_up_population(EFFECTS[name], np.random.default_rng(s)) for s in seeds]
        baseline = regret_without_context(populations, visitors)
        for each in player or ["auto"]:
            pairs = zip(populations, seeds, strict=True)
            lost = np.array([regret(each, population, visitors, s) for population, s in pairs])
            print(f"| {name} | {each} | {ratio_cells(lost, baseline)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
