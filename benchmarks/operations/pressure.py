"""Overload, and choices beside the heaviest chores.

python -m benchmarks.operations.pressure [--thousands 200]
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import httpx
import typer

from benchmarks.rig.ledger import Traffic
from benchmarks.rig.load import post
from benchmarks.rig.postgres import Cluster
from benchmarks.rig.processes import Manyarms, wait_until

CONNECTIONS = 300
BATCH = {"requests": [{"experiment": "big", "user_id": "u"}] * 1000}


async def flood(server: Manyarms, seconds: float) -> dict[int, list[float]]:
    """How long the answers took, by status. A refused client waits a second, as it is told to."""
    taken: defaultdict[int, list[float]] = defaultdict(list)
    request, end = post("/choose/batch", BATCH), time.monotonic() + seconds

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        while (started := time.monotonic()) < end:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            status = int(head.split()[1])
            taken[status].append(time.monotonic() - started)
            await asyncio.sleep(status != httpx.codes.OK)
        writer.close()

    await asyncio.gather(*(client() for _ in range(CONNECTIONS)))
    return taken


def overload(server: Manyarms) -> None:
    for _ in range(3):
        answers = ", ".join(
            f"{len(taken)} × {status} (median {median(taken) * 1e3:.0f} ms)"
            for status, taken in sorted(asyncio.run(flood(server, 3)).items())
        )
        print(f"Overload: {answers}; peak memory {server.peak_megabytes():.0f} MB")


def beside(title: str, server: Manyarms, chore: Callable[[], object]) -> None:
    with Traffic([server.url]) as traffic:
        started = time.monotonic()
        chore()
        elapsed = time.monotonic() - started
    taken = traffic.seconds["/choose strategy"]
    print(
        f"  {title}, {elapsed:.1f} s: /choose p99 {quantiles(taken, n=100)[-1] * 1e3:.0f} ms, "
        f"slowest {max(taken) * 1e3:.0f} ms; outcomes {sorted(traffic.outcomes)}"
    )


def chores(server: Manyarms, admin: httpx.Client, thousands: int) -> None:
    for _ in range(thousands):
        admin.post("/choose/batch", json=BATCH).raise_for_status()

    def reset() -> None:
        admin.post("/experiments/big/reset").raise_for_status()
        time.sleep(4)

    def exclude() -> None:
        path = "/experiments/big/exclusions"
        admin.post(path, json={"user_ids": ["u"]}).raise_for_status()
        wait_until(lambda: '"applied"' in admin.get(path).text, "the rebuild", 600)

    beside("Nothing", server, lambda: time.sleep(2))
    beside("Excluding their user", server, exclude)
    beside("Erasing their user", server, lambda: admin.delete("/users/u").raise_for_status())
    beside("A reset, and the start of its sweep", server, reset)


def main(thousands: int = 200) -> None:
    with TemporaryDirectory() as folder, Cluster() as cluster:
        for name, url in (("PostgreSQL", cluster.new_database()), ("SQLite", "sqlite:///ad.db")):
            with Manyarms(Path(folder), database_url=url) as server, server.client() as admin:
                print(f"{name}, with {thousands},000 decisions in another experiment")
                admin.post("/experiments", json={"key": "big", "arms": list(range(10))})
                chores(server, admin, thousands)
                if name == "SQLite":
                    overload(server)


if __name__ == "__main__":
    typer.run(main)
