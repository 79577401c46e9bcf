"""What is stored before and after retention's pass, on SQLite and a moved clock.

    python -m benchmarks.operations.pruning [--small-ones 1525]

The traffic is played without retention. The service then starts again with a day's retention.
"""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from benchmarks.operations.newsroom import SETTINGS, bytes_in_use, faults, post, visit
from manyarms.durations import DAY, HOUR
from manyarms.testing import Service

READERS_OF_A_SMALL_ONE = 5


def small(count: int, service: Service) -> None:
    http, keys = service.client(), [f"small-{number}" for number in range(count)]
    for key in keys:
        post(http, "/experiments", key=key, **SETTINGS)
    luck = random.Random(0)
    for key in keys:
        visit(http, key, READERS_OF_A_SMALL_ONE, luck, named=True)
    service.advance(3 * DAY)


def steady(days: int, hourly: int, service: Service) -> None:
    http, luck = service.client(), random.Random(0)
    post(http, "/experiments", key="steady", **SETTINGS)
    for _ in range(days * DAY // HOUR):
        service.advance(HOUR)
        visit(http, "steady", hourly, luck, named=True)


def measure(play: Callable[[Service], None]) -> list[int]:
    """The bytes before the pass, after it and ten days later, and the faults that verify finds."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "pruning.db"
        service = Service(database_url=f"sqlite:///{path}")
        with service:
            empty = bytes_in_use(path)
            service.advance(DAY - service.now() % DAY)
            play(service)
        sizes = [bytes_in_use(path) - empty]
        pruning = Service(database_url=f"sqlite:///{path}", retention_days=1)
        pruning.advance(service.now() - pruning.now())
        with pruning:
            for days in (0, 10):
                pruning.advance(days * DAY)
                sizes.append(bytes_in_use(path) - empty)
            return [*sizes, faults(pruning)]


def main(small_ones: int = 1_525) -> None:
    cases = {f"{small_ones:,} small experiments": partial(small, small_ones)} | {
        f"{hourly} an hour for {days} days": partial(steady, days, hourly)
        for days, hourly in ((9, 1), (9, 4), (9, 100), (30, 1))
    }
    print("| | Before, kB | After the pass | Ten days later | Faults |\n|---|---|---|---|---|")
    for name, play in cases.items():
        *sizes, found = measure(play)
        print(f"| {name}", *(f"{size / 1e3:,.0f}" for size in sizes), f"{found} |", sep=" | ")


if __name__ == "__main__":
    typer.run(main)
