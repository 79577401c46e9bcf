"""The CPU time of each decision with context, lists or slots, refits included, as a Markdown table.

python -m benchmarks.context.cost
"""

from time import process_time

import numpy as np

from benchmarks.context.lists import random_lists
from benchmarks.context.run import SlateRun
from manyarms.models.strategies.auto import Auto

BATCH, WARM_BATCH, WARM_BATCHES, TIMED_BATCHES = 30, 1000, 50, 200
CASES = {
    "3 attributes (450 audiences), 10 arms": (10, (3, 5, 30), None, 1),
    "5 attributes (14,400 audiences), 16 arms": (16, (3, 4, 5, 8, 30), None, 1),
    "20 of 1,000 arms, listed anew each time": (1000, (), 20, 1),
    "Rank 5 of 10 arms": (10, (), None, 5),
    "Rank 5 of 1,000 arms": (1000, (), None, 5),
}


def microseconds(arm_count: int, sizes: tuple[int, ...], length: int | None, slots: int) -> float:
    rng, attributes = np.random.default_rng(0), "abcde"[: len(sizes)]
    run = SlateRun(Auto(), np.ones(arm_count), rng, attributes)

    def seconds(count: int) -> float:
        values = rng.integers(sizes or 1, size=(count, len(sizes))).astype(str).tolist()
        contexts = [dict(zip(attributes, each, strict=True)) for each in values]
        lists = random_lists(length, arm_count, None, rng, count) if length else None
        clicks = rng.binomial(1, 0.02, (count, slots)).astype(np.float64)
        start = process_time()
        run.settle(run.draw(contexts, lists, listed=bool(length), slots=slots), clicks)
        return process_time() - start

    for _ in range(WARM_BATCHES // slots):
        seconds(WARM_BATCH)
    return 1e6 * sum(seconds(BATCH) for _ in range(TIMED_BATCHES)) / (TIMED_BATCHES * BATCH * slots)


if __name__ == "__main__":
    print("| Case | µs for each decision |\n|---|---|")
    for name, case in CASES.items():
        print(f"| {name} | {microseconds(*case):.0f} |", flush=True)
