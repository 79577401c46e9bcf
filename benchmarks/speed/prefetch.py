"""What choosing ahead costs a page, the application and the service, and what it costs in regret.

python -m benchmarks.speed.prefetch. It needs wrk and the `peers` extra.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from growthbook import GrowthBook

import manyarms
from benchmarks.regret.served import RATES, with_error
from benchmarks.regret.workloads import past_tests
from benchmarks.rig.processes import ADMIN_KEY, Manyarms
from benchmarks.speed.throughput import yardstick
from manyarms.models.strategies.registry import STRATEGIES
from manyarms.simulation.compare import compare
from manyarms.simulation.workloads import Traffic

ARMS = [str(arm) for arm in range(10)]
CONTEXT = {"section": "sport"}
BURST = 50
"""Choices between two sleeps, so that waking up is a small part of the CPU that is measured."""
DELAY_SECONDS = 2.5
"""The oldest that a decision can be, and the longest that its sighting waits."""

users = map("user-{}".format, count())


def paced(choose: Callable[[str], object], rate: int, seconds: float) -> tuple[list[float], float]:
    """Each choice's microseconds, and the process's CPU for each, other threads included."""
    waits, started, cpu = [], time.perf_counter(), time.process_time()
    while (elapsed := time.perf_counter() - started) < seconds:
        time.sleep(max(len(waits) / rate - elapsed, 0))
        for user in [next(users) for _ in range(BURST)]:
            before = time.perf_counter()
            choose(user)
            waits.append((time.perf_counter() - before) * 1e6)
    return waits, (time.process_time() - cpu) / len(waits) * 1e6


def pages(client: manyarms.Client, rate: int = 5000) -> Iterator[str]:
    rule = {"key": "ad", "variations": ARMS, "hashAttribute": "id", "hashVersion": 2}
    peer = GrowthBook(features={"ad": {"defaultValue": "0", "rules": [rule]}})

    def evaluate(user: str) -> Any:
        peer.set_attributes({"id": user, **CONTEXT})
        return peer.eval_feature("ad")

    if evaluate("u1").source != "experiment":
        raise RuntimeError("GrowthBook is not running the experiment")
    ads = client.prefetch("ad")
    ways: dict[str, Callable[[str], object]] = {
        "Client.choose": lambda user: client.choose("ad", user_id=user, context=CONTEXT),
        "GrowthBook": evaluate,
        "Prefetched": lambda user: ads.choose(user_id=user, context=CONTEXT),
    }
    for name, choose in ways.items():
        paced(choose, rate, 5 if name == "Prefetched" else 1)
        waits, cpu = paced(choose, rate, 5)
        yield (
            f"{name}, {len(waits) / 5:,.0f} a second: a page waits {median(waits):.1f} µs (mean "
            f"{mean(waits):.1f}, p99 {np.quantile(waits, 0.99):.1f}), and CPU is {cpu:.1f} µs"
        )
    ads.close()


def counting(server: Manyarms, *, with_users: bool, seconds: float = 4) -> tuple[float, float]:
    """Decisions fetched and seen in a second, and the service's microseconds of CPU for each."""

    def application(worker: int) -> int:
        seen = 0
        with server.client() as http:
            while time.perf_counter() < started + seconds:
                fetched = http.post("/choose/ahead", json={"experiment": "ad", "count": 500})
                sightings = [
                    {
                        "decision_id": one["decision_id"],
                        "user_id": f"{worker}-{seen + at}" if with_users else None,
                    }
                    for at, one in enumerate(fetched.json()["decisions"])
                ]
                receipts = http.post("/seen/batch", json={"requests": sightings})
                seen += receipts.content.count(b'"applied"')
        return seen

    started, cpu = time.perf_counter(), server.cpu_seconds()
    with ThreadPoolExecutor() as pool:
        seen = sum(pool.map(application, range(4)))
    return seen / (time.perf_counter() - started), (server.cpu_seconds() - cpu) / seen * 1e6


def regret(rate: int = 10, visitors: int = 10_000, runs: int = 1000) -> str:
    """Simulated: the strategy learns after each visitor, or once in `DELAY_SECONDS`."""
    found = []
    for batch in (1, round(rate * DELAY_SECONDS)):
        traffic = Traffic(visitors, batch, days=1)
        workload = past_tests([RATES], runs, traffic, np.random.default_rng(1))
        players = {"auto": STRATEGIES["auto"].model_validate({})}
        found.append(with_error(compare(players, workload, 1, workers=1)["auto"].final_regret))
    return f"Simulated regret at {rate} choices a second: {found[0]} plain, {found[1]} prefetched"


def main() -> None:
    with (
        TemporaryDirectory() as folder,
        Manyarms(Path(folder), patience_seconds=10) as server,
        manyarms.Client(server.url, ADMIN_KEY, timeout=10) as client,
    ):
        client.create_experiment("ad", ARMS)
        print(*pages(client), sep="\n")
        for with_users in (False, True):
            ceiling = yardstick("ceiling", 2).rate
            rate, cpu = counting(server, with_users=with_users)
            print(
                f"The service, {'with' if with_users else 'without'} user ids: {rate:,.0f}/s, "
                f"{rate / ceiling:.0%} of the ceiling of {ceiling:,.0f}, and CPU is {cpu:.1f} µs"
            )
    print(regret())


if __name__ == "__main__":
    main()
