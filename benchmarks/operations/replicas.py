"""What replicas cost PostgreSQL when all their traffic is for one experiment.

    python -m benchmarks.operations.replicas [--seconds 4]

The connections, shared out among the replicas, ask /choose of an experiment with 10 arms.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import numpy as np
import psycopg
import typer

from benchmarks.rig.load import post, wrk
from benchmarks.rig.postgres import Cluster
from benchmarks.rig.processes import Manyarms
from benchmarks.rig.relay import Relay

REPLICAS_AND_CONNECTIONS = ((1, 64), (2, 64), (8, 64), (8, 512))
REQUESTS = 60_000
# Each commit of choices adds one row to the journal. These counts lag by up to a second.
PROGRESS = """
    SELECT pg_stat_get_tuples_inserted('manyarms.journal'::regclass),
        pg_stat_get_tuples_inserted('manyarms.decisions'::regclass), pg_current_wal_lsn() - '0/0'
"""
STATISTICS_SECONDS = 2


def progress(cluster: Cluster, observer: psycopg.Connection[Any]) -> Any:
    """So far: the server's seconds of CPU, commits, decisions and bytes of WAL."""
    time.sleep(STATISTICS_SECONDS)
    others = set(cluster.process_ids()) - {observer.info.backend_pid}
    nanoseconds = sum(int(Path(f"/proc/{id_}/schedstat").read_text().split()[0]) for id_ in others)
    [counts] = observer.execute(PROGRESS)
    return np.array([nanoseconds / 1e9, *counts], dtype=float)


def measure(
    cluster: Cluster, url: str, servers: list[Manyarms], connections: int, seconds: int
) -> list[str]:
    share = len(servers)
    loads = [
        [
            post("/choose", {"experiment": "ad", "user_id": uuid4().hex})
            for _ in range(REQUESTS // share)
        ]
        for _ in servers
    ]
    with psycopg.connect(url, autocommit=True) as observer, ThreadPoolExecutor(share) as pool:
        before = progress(cluster, observer)
        running = [
            pool.submit(wrk, server.url, load, seconds, connections // share)
            for server, load in zip(servers, loads, strict=True)
        ]
        results = [each.result() for each in running]
        cpu, commits, decisions, wal = progress(cluster, observer) - before
    # A degraded answer is a 200 too, so the rate is of the rows that were stored.
    return [
        f"{decisions / max(each.seconds for each in results):,.0f}",
        f"{max(each.p99_ms for each in results):.0f}",
        f"{decisions / commits:.0f}",
        f"{cpu / decisions * 1e6:.0f}",
        f"{wal / decisions:.0f}",
    ]


def main(seconds: int = 4) -> None:
    print(
        "| Replicas | Connections | Added delay, ms | Decisions/s | p99, ms | Decisions a commit "
        "| Database CPU, µs a decision | WAL, bytes a decision |\n" + "|---" * 8 + "|"
    )
    for delay_ms in (0, 2):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            cluster = stack.enter_context(Cluster())
            url = cluster.new_database()
            route = stack.enter_context(Relay(url, delay_ms / 1e3)).url if delay_ms else url
            servers: list[Manyarms] = []
            for count, connections in REPLICAS_AND_CONNECTIONS:
                while len(servers) < count:
                    servers.append(stack.enter_context(Manyarms(folder, database_url=route)))
                    with servers[-1].client() as admin:
                        admin.post("/experiments", json={"key": "ad", "arms": list(range(10))})
                figures = measure(cluster, url, servers, connections, seconds)
                print(f"| {count}", connections, delay_ms, *figures, sep=" | ", end=" |\n")


if __name__ == "__main__":
    typer.run(main)
