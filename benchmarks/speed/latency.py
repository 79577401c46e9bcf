"""How long the routes for people take, and the commands, on an otherwise idle machine."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from statistics import median

import httpx
from rich.table import Table

from benchmarks.speed.cases import Case, Traffic
from benchmarks.speed.throughput import Services

_SIZES = (10, 1000, 10_000)


def milliseconds(action: Callable[[], object], times: int = 5) -> float:
    def once() -> float:
        started = time.perf_counter()
        action()
        return 1000 * (time.perf_counter() - started)

    return median(once() for _ in range(times))


def _routes(http: httpx.Client, arms: list[str]) -> Iterator[tuple[str, float]]:
    def timed(method: str, path: str, body: Callable[[], object] = lambda: None) -> float:
        return milliseconds(lambda: http.request(method, path, json=body()).raise_for_status())

    numbers = itertools.count(1)
    for page in ("", "/results", "/timeseries", "/export"):
        yield f"GET /experiments/…{page}", timed("GET", f"/experiments/e0{page}")
    for path in ("/experiments", "/metrics"):
        yield f"GET {path}", timed("GET", path)
    edit = timed("PATCH", "/experiments/e0/arms/arm0", lambda: {"weight": next(numbers)})
    yield "PATCH an arm", edit
    creation = timed("POST", "/experiments", lambda: {"key": next(numbers), "arms": arms})
    yield "POST /experiments", creation
    yield "POST …/reset", timed("POST", "/experiments/e0/reset")


def routes(services: Services) -> Table:
    cells: dict[tuple[str, str], list[str]] = {}
    for (database, start), size in itertools.product(services.items(), _SIZES):
        with start() as service, service.client() as http:
            traffic = Traffic(http, Case("", arms=size))
            traffic.warm_up()
            for name, taken in _routes(http, traffic.arms):
                cells.setdefault((name, database), []).append(f"{taken:.1f}")
    headings = (f"{size:,} arms" for size in _SIZES)
    table = Table("Route", "Database", *headings, caption="Milliseconds, with 20,000 decisions.")
    for names, row in sorted(cells.items()):
        table.add_row(*names, *row)
    return table


def commands(services: Services) -> Table:
    table = Table("Command", "Database", "Milliseconds", caption="With 20,000 decisions.")

    def add(arguments: str, database: str = "", url: str = "", times: int = 3) -> None:
        command = [sys.executable, "-m", "manyarms", *arguments.split()]
        environment = {**os.environ, "MANYARMS_DATABASE_URL": url}
        taken = milliseconds(
            lambda: subprocess.run(command, env=environment, check=True, capture_output=True), times
        )
        table.add_row(arguments.split()[0], database, f"{taken:,.0f}")

    add("--help", times=9)
    add("simulate --rates 0.02,0.03 --strategy auto --runs 500 --visitors 100000", times=1)
    for database, start in services.items():
        with start() as service:
            with service.client() as http:
                Traffic(http, Case("")).warm_up()
            service.stop()
            table.add_row("serve", database, f"{milliseconds(service.start, 1):,.0f}")
            service.stop()
            for command in ("migrate", "verify"):
                add(command, database, service.database_url)
    return table
