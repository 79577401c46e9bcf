"""Runs each fault under load, and holds the service to the clients' ledger.

    python -m benchmarks.operations.faults [--only postgres_frozen] [--kills 50]

The full disks take root, to mount a small file system.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from benchmarks.rig import faults
from benchmarks.rig.ledger import Traffic
from benchmarks.rig.postgres import Cluster
from benchmarks.rig.processes import Manyarms
from benchmarks.rig.proxies import Nginx
from benchmarks.rig.relay import Relay

VISITORS = 16
OUTAGES = 3
OUTAGE_SECONDS = 1.5
CUTS = 25
ROLLING_RESTARTS = 3


class Stage(ExitStack):
    """Whatever is started here is stopped at the end."""

    def __init__(self, kills: int) -> None:
        super().__init__()
        self.kills = kills
        self.folder = Path(self.enter_context(TemporaryDirectory()))

    def replicas(self, count: int, url: str | None = None, **settings: object) -> list[Manyarms]:
        url = url or self.enter_context(Cluster()).new_database()
        servers = [Manyarms(self.folder, database_url=url, **settings) for _ in range(count)]
        return list(map(self.enter_context, servers))


def on(servers: list[Manyarms]) -> Traffic:
    return Traffic([server.url for server in servers], VISITORS)


def kill_sqlite(stage: Stage) -> Traffic:
    return _kill_in_turn(stage, stage.replicas(1, "sqlite:///manyarms.db"))


def kill_replicas(stage: Stage) -> Traffic:
    return _kill_in_turn(stage, stage.replicas(2))


def _kill_in_turn(stage: Stage, servers: list[Manyarms]) -> Traffic:
    with on(servers) as traffic:
        for turn in range(stage.kills):
            faults.kill(traffic, servers[turn % len(servers)])
    return traffic


def postgres_away(
    cause: Callable[[Cluster], AbstractContextManager[None]], stage: Stage
) -> Traffic:
    cluster = stage.enter_context(Cluster())
    with on(stage.replicas(2, cluster.new_database())) as traffic:
        for _ in range(OUTAGES):
            faults.outage(traffic, cause(cluster), OUTAGE_SECONDS)
    return traffic


def commits_cut(table: str, stage: Stage) -> Traffic:
    relay = stage.enter_context(Relay(stage.enter_context(Cluster()).new_database()))
    relay.cut_table = table
    with on(stage.replicas(2, relay.url)) as traffic:
        for _ in range(CUTS):
            faults.cut_commit(traffic, relay, "request")
            faults.cut_commit(traffic, relay, "answer")
    return traffic


def sqlite_disk_full(stage: Stage) -> Traffic:
    disk = stage.enter_context(faults.small_disk(32))
    with on(stage.replicas(1, f"sqlite:///{disk}/manyarms.db")) as traffic:
        faults.outage(traffic, faults.filled(disk), OUTAGE_SECONDS)
    return traffic


def postgres_disk_full(stage: Stage) -> Traffic:
    disk = stage.enter_context(faults.small_disk(128))
    cluster = stage.enter_context(Cluster(within=disk))
    with on(stage.replicas(2, cluster.new_database())) as traffic:
        faults.outage(traffic, faults.filled(disk), OUTAGE_SECONDS)
    return traffic


def rolling_restart(stage: Stage) -> Traffic:
    servers = stage.replicas(2, drain_seconds=2)
    with Traffic([stage.enter_context(Nginx(stage.folder, servers)).url], VISITORS) as traffic:
        for _ in range(ROLLING_RESTARTS):
            faults.restart_in_turn(traffic, servers)
    return traffic


FAULTS: dict[str, Callable[[Stage], Traffic]] = {
    "kill_sqlite": kill_sqlite,
    "kill_replicas": kill_replicas,
    "postgres_killed": partial(postgres_away, Cluster.killed),
    "postgres_restarted": partial(postgres_away, Cluster.stopped),
    "postgres_frozen": partial(postgres_away, Cluster.frozen),
    "rewards_cut": partial(commits_cut, "outcomes"),
    "choices_cut": partial(commits_cut, "decisions"),
    "sqlite_disk_full": sqlite_disk_full,
    "postgres_disk_full": postgres_disk_full,
    "rolling_restart": rolling_restart,
}


def main(only: list[str] | None = None, kills: int = 50) -> None:
    exact = True
    for name in only or FAULTS:
        with Stage(kills) as stage:
            traffic = FAULTS[name](stage)
            audit = traffic.audit()
        exact &= audit.lost == audit.counted_twice == audit.degraded_yet_counted == 0
        print(f"{name}: {audit}")
        for outcome in sorted(traffic.outcomes):
            seconds = traffic.seconds[outcome]
            print(
                f"  {outcome:20} {len(seconds):7,}, slowest {max(seconds) * 1000:5.0f} ms",
                flush=True,
            )
    raise typer.Exit(0 if exact else 1)


if __name__ == "__main__":
    typer.run(main)
