"""The CPU time of `manyarms replay` on exports of two sizes: python -m benchmarks.replay.speed"""

import csv
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.replay.worlds import ARMS, DEVICES, WORLDS
from manyarms.reports.formats import times


def write_export(path: Path, size: int) -> None:
    rng = np.random.default_rng(0)
    log = WORLDS["an even split"].sample(size, rng).log
    columns = {
        "decision_id": [f"{row:022x}" for row in range(size)],
        "time": times(((1.8e9 + log.times) * 1e6).astype(np.int64).tolist()),
        "user_id": [f"user-{each}" for each in rng.integers(size, size=size).tolist()],
        "arm": [ARMS[each] for each in log.arms.codes],
        "probability": log.probabilities.tolist(),
        "reward": log.rewards.tolist(),
        "plays": [1] * size,
        "slot": [0] * size,
        "context.device": [DEVICES[each] for each in log.context["device"].codes],
        "context.age": rng.integers(18, 90, size).tolist(),
        "context.spend": rng.lognormal(3, 1, size).round(2).tolist(),
    }
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def cpu_seconds(*arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.check_output([sys.executable, "-m", "manyarms", "replay", *arguments])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    with TemporaryDirectory() as folder:
        for size in (10_000, 1_000_000):
            write_export(path := Path(folder, "log.csv"), size)
            for title, more in {"context": ["--context", "device"], "features too": []}.items():
                seconds = [cpu_seconds(str(path), *more) for _ in range(3)]
                print(f"{size:,} rows, {title}: {min(seconds):.1f} to {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
