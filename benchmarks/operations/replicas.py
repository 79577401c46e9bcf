"""What several replicas serve together, and what that costs PostgreSQL.

    python -m benchmarks.operations.replicas [--seconds 4] [--rounds 3]

The connections, shared out among the replicas, ask /choose of experiments with 10 arms.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psycopg
import typer

from benchmarks.rig.load import wrk
from benchmarks.rig.postgres import Cluster
from benchmarks.rig.processes import Manyarms, wait_until
from benchmarks.rig.relay import Relay
from benchmarks.speed.cases import Case, Traffic, choices
from benchmarks.speed.throughput import yardstick

# Added delay in ms, experiments, and the numbers of replicas to try.
SETUPS = ((0, 1, (1, 4)), (0, 1000, (1, 4)), (2, 1, (1, 8)))
CONNECTIONS = 64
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


def are_idle(servers: list[Manyarms]) -> bool:
    before = sum(server.cpu_seconds() for server in servers)
    time.sleep(1)
    return sum(server.cpu_seconds() for server in servers) - before < 0.2


def measure(
    cluster: Cluster, url: str, servers: list[Manyarms], traffic: Traffic, seconds: int
) -> list[float]:
    # Compaction that goes on from the last round would lower the ceiling.
    wait_until(lambda: are_idle(servers), "the replicas to rest")
    share, ceiling = len(servers), yardstick("ceiling", 1).rate
    loads = [choices(traffic, int(ceiling * seconds / share)) for _ in servers]
    with psycopg.connect(url, autocommit=True) as observer, ThreadPoolExecutor(share) as pool:
        before = progress(cluster, observer)
        running = [
            pool.submit(wrk, server.url, load, seconds, CONNECTIONS // share)
            for server, load in zip(servers, loads, strict=True)
        ]
        results = [each.result() for each in running]
        cpu, commits, decisions, wal = progress(cluster, observer) - before
    # A degraded answer is a 200 too, so the rate is of the rows that were stored.
    rate, p99 = decisions / max(e.seconds for e in results), max(e.p99_ms for e in results)
    costs = decisions / commits, cpu / decisions * 1e6, wal / decisions
    return [rate, 100 * rate / ceiling, p99, *costs]


def main(seconds: int = 4, rounds: int = 3) -> None:
    print(
        "| Replicas | Experiments | Added delay, ms | Decisions/s | Of ceiling, % | p99, ms "
        "| Decisions a commit | Database CPU, µs a decision | WAL, bytes a decision |\n"
        + "|---" * 9
        + "|"
    )
    for delay_ms, experiments, counts in SETUPS:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            cluster = stack.enter_context(Cluster())
            url = cluster.new_database()
            route = stack.enter_context(Relay(url, delay_ms / 1e3)).url if delay_ms else url
            servers: list[Manyarms] = []
            for count in counts:
                while len(servers) < count:
                    servers.append(stack.enter_context(Manyarms(folder, database_url=route)))
                    with servers[-1].client() as admin:
                        traffic = Traffic(admin, Case("", experiments=experiments))
                        traffic.warm_up()
                runs = [measure(cluster, url, servers, traffic, seconds) for _ in range(rounds)]
                figures = (f"{each:,.0f}" for each in np.median(runs, axis=0))
                print(f"| {count}", experiments, delay_ms, *figures, sep=" | ", end=" |\n")


if __name__ == "__main__":
    typer.run(main)
