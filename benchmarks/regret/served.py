"""The regret of traffic sent through `manyarms serve`, beside the simulator's.

python -m benchmarks.regret.served STRATEGY
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import typer

from benchmarks.regret.workloads import past_tests
from benchmarks.rig.processes import Manyarms
from manyarms.arrays import Floats
from manyarms.models.strategies.registry import STRATEGIES
from manyarms.simulation.compare import compare
from manyarms.simulation.workloads import Traffic

RATES = np.array([0.02, 0.03, 0.04, 0.06])
BATCH = 100
SIMULATED_RUNS = 2000


def served_regret(
    http: httpx.Client, strategy: str, rates: Floats, visitors: int, runs: int, seed: int
) -> Floats:
    """The expected clicks lost in each run, which is an experiment of its own."""
    # A service with the same seed would otherwise draw its arms from the visitors' numbers.
    [rng] = np.random.default_rng(seed).spawn(1)
    regret = np.zeros(runs)
    arms = [str(arm) for arm in range(len(rates))]

    def post(path: str, **body: object) -> Any:
        return http.post(path, json=body).raise_for_status().json()

    for run in range(runs):
        key = f"{strategy}-{run}"
        post("/experiments", key=key, arms=arms, strategy=strategy)
        requests = [{"experiment": key}] * BATCH
        for _ in range(visitors // BATCH):
            decisions = post("/choose/batch", requests=requests)["results"]
            ids = [{"decision_id": decision["decision_id"]} for decision in decisions]
            shown = rates[[int(decision["arm"]) for decision in decisions]]
            regret[run] += (rates.max() - shown).sum()
            if clicked := np.flatnonzero(rng.random(BATCH) < shown).tolist():
                post("/reward/batch", requests=[{**ids[each], "reward": 1} for each in clicked])
    return regret


def simulated_regret(strategy: str, rates: Floats, visitors: int, seed: int) -> Floats:
    # Like a served run, it is over too soon for `auto` to look for declines.
    traffic = Traffic(visitors, BATCH, days=1)
    workload = past_tests([rates], SIMULATED_RUNS, traffic, np.random.default_rng(seed))
    player = STRATEGIES[strategy].model_validate({})
    return compare({strategy: player}, workload, seed, workers=1)[strategy].final_regret


def with_error(regret: Floats) -> str:
    return f"{regret.mean():.1f} ± {regret.std(ddof=1) / np.sqrt(len(regret)):.1f}"


def main(strategy: str, runs: int = 100, visitors: int = 5000, seed: int = 1) -> None:
    """Print the mean clicks lost both ways, with standard errors."""
    with (
        TemporaryDirectory() as folder,
        # On a busy machine, a choice answered from memory would not be the strategy's.
        Manyarms(Path(folder), seed=seed, patience_seconds=60) as service,
        service.client() as http,
    ):
        served = served_regret(http, strategy, RATES, visitors, runs, seed)
    print(f"Over HTTP: {with_error(served)}")
    print(f"Simulated: {with_error(simulated_regret(strategy, RATES, visitors, seed))}")


if __name__ == "__main__":
    typer.run(main)
