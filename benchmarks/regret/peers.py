"""`auto`'s regret beside other packages' on the Upworthy tests, as a Markdown table.

pip install '.[peers]'
python -m benchmarks.regret.peers upworthy.csv [--only gittins] [--runs 100]
"""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import typer
from joblib import Parallel, delayed  # type: ignore[import-untyped]

from benchmarks.regret.peer_players import PEERS, Player
from benchmarks.regret.ratio import ratio_cells
from benchmarks.regret.workloads import UPWORTHY_CREDIT, upworthy
from manyarms.arrays import Floats
from manyarms.models.strategies.auto import Auto
from manyarms.simulation.compare import compare
from manyarms.simulation.workloads import Traffic

REPEATS_OF_AUTO = 10
"""It is cheap to run, and repeats leave only the peer's luck in the ratio."""


def peer_regret(peer: type[Player], rates: Floats, traffic: Traffic, seed: int) -> float:
    player, rng, regret = peer(len(rates), seed), np.random.default_rng(seed), 0.0
    for start in range(0, traffic.visitors, traffic.batch):
        arms = player.choose(traffic.batch, traffic.time_of(start))
        clicks = rng.binomial(1, rates[arms]).tolist()
        player.learn(arms, clicks, traffic.time_of(start + traffic.batch))
        regret += (rates.max() - rates[arms]).sum()
    return regret


def main(
    data: Path,
    only: list[str] | None = None,
    runs: int = 100,
    visitors: int = 100_000,
    seed: int = 1,
    workers: int = -1,
) -> None:
    """Print the mean clicks lost by `auto` and by each peer, on the same tests."""
    workload = upworthy(data, Traffic(visitors), runs, np.random.default_rng(seed))
    # `compare` returns runs grouped by their number of arms, so they go in that way.
    tests = sorted(workload.runs, key=lambda run: run.rates.size)
    repeated = replace(workload, runs=[test for test in tests for _ in range(REPEATS_OF_AUTO)])
    outcome = compare({"auto": Auto()}, repeated, seed, workers=workers)["auto"]
    ours = outcome.final_regret.reshape(runs, REPEATS_OF_AUTO).mean(axis=1)

    print("| Peer | Version | Runs | auto | Peer | Ratio |\n" + "|---" * 6 + "|")
    for name in only or PEERS:
        theirs = Parallel(n_jobs=workers)(
            delayed(peer_regret)(PEERS[name], test.rates[0], workload.traffic, seed + index)
            for index, test in enumerate(tests)
        )
        release = version(name.split("-")[0])
        print(
            f"| {name} | {release} | {runs} | {ratio_cells(ours, np.array(theirs))} |", flush=True
        )
    print(f"\n{UPWORTHY_CREDIT}")


if __name__ == "__main__":
    typer.run(main)
