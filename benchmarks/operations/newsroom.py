"""A newsroom's year: 200 headline tests a day, with retention, on SQLite and a moved clock.

    python -m benchmarks.operations.newsroom [--days 365] [--played 3] [--readers 300]

Each test has three headlines, gets its readers in two bursts, and is finished the same day.
Only the first `--played` days and the last are played. Those between are filled with copies of
the played tests as retention has left them, so `--played 364` copies nothing.
"""

import random
import sqlite3
import statistics
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import httpx
import typer

from benchmarks.rig.processes import Manyarms
from manyarms.durations import DAY, HOUR
from manyarms.maintenance.verifying import check_all
from manyarms.store.tables import metadata
from manyarms.testing import Service

RATES = {"a": 0.03, "b": 0.04, "c": 0.06}
RETENTION_DAYS = 1
SETTINGS = {
    "arms": [
        {"key": arm, "payload": f"Council backs {arm} plan for the old bridge"} for arm in RATES
    ],
    "reward": {"window_seconds": HOUR},
}
FINISH = {"status": "finished", "winner": "c"}
PROBES = 11
DAYS_TO_SETTLE = 11
"""After so long, retention has nothing more to take from a test."""
# The journal is left out, since it is trimmed by the real clock.
BYTES_IN_USE = "SELECT sum(pgsize) FROM dbstat WHERE aggregate = TRUE AND name != 'journal'"


def post(http: httpx.Client, path: str, **body: object) -> Any:
    return http.post(path, json=body).raise_for_status().json()


def bytes_in_use(path: Path) -> int:
    with closing(sqlite3.connect(path)) as database:
        return int(database.execute(BYTES_IN_USE).fetchone()[0])


def faults(service: Service) -> int:
    return sum(
        len(found.faults) for found in check_all(service.database, lambda _: None, service.now)
    )


def visit(http: httpx.Client, key: str, readers: int, luck: random.Random, named: bool) -> None:
    users = (luck.randbytes(8).hex() if named else None for _ in range(readers))
    asked = [{"experiment": key, "user_id": user} for user in users]
    clicks = [
        {"decision_id": decision["decision_id"], "reward": 1}
        for decision in post(http, "/choose/batch", requests=asked)["results"]
        if luck.random() < RATES[decision["arm"]]
    ]
    if clicks:
        post(http, "/reward/batch", requests=clicks)


def play_day(service: Service, day: int, tests: int, readers: int, named: bool) -> None:
    http, luck = service.client(), random.Random(day)
    keys = [f"story-{day}-{number}" for number in range(tests)]
    service.advance(DAY - service.now() % DAY + 8 * HOUR)
    for key in keys:
        post(http, "/experiments", key=key, **SETTINGS)
    for _ in range(2):
        for key in keys:
            visit(http, key, readers // 2, luck, named)
        service.advance(HOUR)
    for key in keys:
        http.patch(f"/experiments/{key}", json=FINISH).raise_for_status()


def copy_settled(database: sqlite3.Connection, count: int) -> None:
    """Each copy gets ids, a key and a time of creation of its own."""
    settled = database.execute("SELECT id, run FROM experiments").fetchall()
    taken = {id_ for row in settled for id_ in row}
    ids = (id_ for id_ in random.Random(0).sample(range(1, 2**31), 3 * count) if id_ not in taken)
    database.execute("CREATE TEMP TABLE copies (old_experiment, old_run, new_experiment, new_run)")
    rows = ((*settled[at % len(settled)], next(ids), next(ids)) for at in range(count))
    database.executemany("INSERT INTO copies VALUES (?, ?, ?, ?)", rows)
    own_columns = {
        "experiments": {
            "id": "new_experiment",
            "key": "'story-' || new_experiment",
            "created_at": "created_at - copies.rowid",
        },
        "runs": {"id": "new_run"},
    }
    for table in metadata.tables.values():
        new = {"run": "new_run", "experiment_id": "new_experiment"} | own_columns.get(
            table.name, {}
        )
        if owner := next((name for name in table.c.keys() if name in new), None):  # noqa: SIM118
            names = [f'"{column.name}"' for column in table.c]
            values = ", ".join(new.get(name.strip('"'), name) for name in names)
            database.execute(
                f"INSERT INTO {table.name} ({', '.join(names)}) SELECT {values} FROM copies "
                f"CROSS JOIN {table.name} ON {owner} = {new[owner].replace('new', 'old')}"
            )
    database.commit()


def probe(folder: Path, url: str) -> dict[str, float]:
    """What a fresh server costs, and the median of its CPU time for each kind of request."""
    times: dict[str, list[float]] = defaultdict(list)
    with Manyarms(folder, database_url=url) as server, server.client() as http:
        start_up = server.cpu_seconds()

        def timed(name: str, method: str, path: str, **body: object) -> Any:
            started = server.cpu_seconds()
            response = http.request(method, path, json=body or None).raise_for_status()
            times[f"{name}, ms of CPU"].append(1e3 * (server.cpu_seconds() - started))
            return response

        for number in range(PROBES):
            key = f"probe-{number}"
            timed("Create", "POST", "/experiments", key=key, **SETTINGS)
            decision = timed("Choose", "POST", "/choose", experiment=key).json()
            timed("Reward", "POST", "/reward", decision_id=decision["decision_id"], reward=1)
            timed("Old results", "GET", "/experiments/story-0-0/results")
            timed("List", "GET", "/experiments?limit=10")
            timed("List running", "GET", "/experiments?limit=10&status=running")
            timed("List recent", "GET", "/experiments?limit=10&order=recent")
            timed("Search", "GET", "/experiments?limit=10&search=bridge")
            timed("Search in vain", "GET", "/experiments?limit=10&search=tunnel")
            timed("Metrics", "GET", "/metrics")
            timed("Track", "POST", "/track", user_id="reader", metric="reward")
            timed("Erase", "DELETE", "/users/reader")
            timed("Delete", "DELETE", f"/experiments/{key}")
        costs = {"Start-up, s of CPU": start_up, "Memory, MB": server.peak_megabytes()}
    return costs | {name: statistics.median(each) for name, each in times.items()}


def main(
    days: int = 365,
    played: int = 3,
    tests: int = 200,
    readers: int = 300,
    named: Annotated[bool, typer.Option(help="Whether readers have user ids.")] = False,
) -> None:
    with TemporaryDirectory() as name:
        path, columns = Path(name) / "newsroom.db", []
        url = f"sqlite:///{path}"
        service = Service(database_url=url, retention_days=RETENTION_DAYS)
        with service:
            pass
        empty = bytes_in_use(path)
        for some_days in range(played), range(days - 1, days):
            if columns:
                with closing(sqlite3.connect(path)) as database:
                    copy_settled(database, (days - played - 1) * tests)
            with service:
                for day in some_days:
                    started = time.process_time()
                    play_day(service, day, tests, readers, named)
                    print(f"Day {day + 1} took {time.process_time() - started:.1f} s of CPU")
            column = probe(Path(name), url)
            with service:
                service.advance(DAYS_TO_SETTLE * DAY)
                started = time.process_time()
                service.advance(DAY)
                column["Daily pass with nothing to prune, ms of CPU"] = 1e3 * (
                    time.process_time() - started
                )
                if not columns:
                    print("Faults that verify finds:", faults(service))
            kilobytes = (bytes_in_use(path) - empty) / 1e3 / (some_days.stop * tests)
            columns.append(column | {"Stored for each test once pruned, kB": kilobytes})
    print(f"| | Day {played} | Day {days} |\n|---|---|---|")
    for figure in columns[0]:
        print(
            f"| {figure}", *(f"{column[figure]:,.2f}" for column in columns), sep=" | ", end=" |\n"
        )


if __name__ == "__main__":
    typer.run(main)
