"""How long one costly request can hold up another experiment's choices."""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import httpx
import orjson
from rich.table import Table

from benchmarks.speed.throughput import Services

_ROUNDS = 3
_ARMS = [f"arm{number}" for number in range(10_000)]


def _costly(key: str) -> Iterator[tuple[str, str, str, object]]:
    """A name, a method, a path and a body for each. The first creates what the others use."""
    rng, path = random.Random(key), f"/experiments/{key}"
    observations = [
        {"arm": rng.choice(_ARMS), "reward": rng.random() < 0.05} for _ in range(100_000)
    ]
    lists = [{"experiment": key, "exclude": rng.sample(_ARMS, 5)} for _ in range(1000)]
    payloads = [{"key": number, "payload": "x" * 60_000} for number in range(500)]
    yield (
        "Creating 10,000 arms",
        "POST",
        "/experiments",
        {"key": key, "arms": _ARMS, "strategy": "thompson"},
    )
    yield "100,000 observations", "POST", f"{path}/observations", {"observations": observations}
    yield "/rank of 100", "POST", "/rank", {"experiment": key, "count": 100}
    yield "1,000 choices, each with its `exclude`", "POST", "/choose/batch", {"requests": lists}
    yield "Results", "GET", f"{path}/results", None
    yield "A reset", "POST", f"{path}/reset", None
    yield "Creating 30 MB of payloads", "POST", "/experiments", {"key": f"{key}+", "arms": payloads}


def slowest_choice(
    http: httpx.Client, method: str, path: str, body: object, experiment: str = "small"
) -> float:
    """In milliseconds, of those made one after another while the request runs."""
    content, slowest = orjson.dumps(body) if body else None, 0.0
    with ThreadPoolExecutor(1) as pool:
        costly = pool.submit(http.request, method, path, content=content)
        while not costly.done():
            started = time.perf_counter()
            if not http.post("/choose", json={"experiment": experiment}).json()["counted"]:
                raise RuntimeError(f"A choice was degraded during {method} {path}")
            slowest = max(slowest, time.perf_counter() - started)
        costly.result().raise_for_status()
    return slowest * 1000


def delays(services: Services) -> Table:
    found: dict[str, dict[str, list[float]]] = {}
    for database, start in services.items():
        with start() as service, service.client() as http:
            http.post("/experiments", json={"key": "small", "arms": ["a", "b"]}).raise_for_status()
            for turn in range(_ROUNDS):
                for name, *request in _costly(f"large{turn}"):
                    slowest = slowest_choice(http, *request)
                    found.setdefault(name, {}).setdefault(database, []).append(slowest)
    table = Table(
        "Request, under `thompson` with 10,000 arms",
        *services,
        caption=f"The slowest choice of another experiment meanwhile, in ms: medians of {_ROUNDS}.",
    )
    for name, by_database in found.items():
        table.add_row(name, *(f"{median(each):.0f}" for each in by_database.values()))
    return table
