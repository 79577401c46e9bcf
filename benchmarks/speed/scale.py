"""Speed with ten million decisions stored, and with many experiments."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from statistics import median

import numpy as np
from rich.table import Table
from sqlalchemy import text

from benchmarks.rig.load import wrk
from benchmarks.rig.processes import Manyarms
from benchmarks.speed.cases import CONTEXT, PLAIN, Case, Requests, Traffic, choices, rewards
from benchmarks.speed.latency import milliseconds
from benchmarks.speed.throughput import Services
from manyarms.durations import DAY
from manyarms.store import SQLite, database_at
from manyarms.store.tables import decisions

STORED = 10_000_000
EXPERIMENTS, _RUNNING = 50_000, 1_000
_DAYS = 20


def _fill(url: str, count: int, cells: int) -> None:
    """Writes `_DAYS` of past traffic straight into the log, which is many times quicker."""
    start, gap = int(time.time() - (_DAYS + 1) * DAY) * 10**6, _DAYS * DAY * 10**6 // count
    with closing(database_at(url)) as database, database.alter() as connection:
        sqlite = isinstance(database, SQLite)
        user = "lower(hex(randomblob(8)))" if sqlite else "left(md5(i::text), 16)"

        def blob(data: bytes) -> str:
            return f"x'{data.hex()}'" if sqlite else f"decode('{data.hex()}', 'hex')"

        propensities = blob(np.full(10, 0.1, "<f4").tobytes())
        # A decision's features begin with its cell, counted from 1.
        each = (f"WHEN {n} THEN {blob((n + 1).to_bytes(2, 'little'))}" for n in range(cells))
        features = f"CASE i / 10 % {cells} {' '.join(each)} END" if cells else "NULL"
        number = f"{start} + CAST(i AS BIGINT) * {gap}"
        rows = (
            f"WITH RECURSIVE t(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM t WHERE i + 1 < {count})"
        )
        [index] = decisions.indexes
        index.drop(connection)
        statements = [
            f"""{rows} INSERT INTO decisions (number, run, arm, slot, seen,
                probability, propensities, features, user_id, user_order)
            SELECT {number}, run, i % 10, 0, true, 0.1, {propensities}, {features}, {user}, {number}
            FROM t, experiments""",
            f"""{rows} INSERT INTO outcomes
                (number, run, ordinal, amount, total, time, arrived_at, attribution)
            SELECT {number}, run, 0, 1, 1, ({number}) / 1e6 + 5, ({number}) / 1e6 + 5, 'id'
            FROM t, experiments WHERE i % 23 = 0""",
        ]
        for statement in statements:
            connection.execute(text(statement))
        index.create(connection)


def _verify(url: str, *options: str) -> float:
    """Returns the seconds that it took."""
    started, command = time.monotonic(), [sys.executable, "-m", "manyarms", "verify", *options]
    subprocess.run(
        command,
        env=os.environ | {"MANYARMS_DATABASE_URL": url},
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return time.monotonic() - started


def _store_decisions(service: Manyarms, count: int, cells: int = 0) -> None:
    service.stop()
    _fill(service.database_url, count, cells)
    _verify(service.database_url, "--repair")
    service.start()


def _bytes_stored(url: str) -> int:
    with closing(database_at(url)) as database, database.read() as snapshot:
        size = (
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            if isinstance(database, SQLite)
            else "SELECT pg_database_size(current_database())"
        )
        return int(snapshot.execute(text(size)).scalar_one())


def many_decisions(services: Services, seconds: int, rounds: int) -> Table:
    table = Table(
        *("Database", "/choose", "/reward", "/results ms", "/timeseries ms", "Bytes a decision"),
        caption=f"With {STORED:,} decisions stored. Rates are shares of a new database's.",
    )
    for name, start in services.items():
        with start() as new, start() as full, new.client() as to_new, full.client() as to_full:
            pairs = [(new, Traffic(to_new, PLAIN)), (full, Traffic(to_full, PLAIN))]
            empty = _bytes_stored(new.database_url)
            _store_decisions(full, STORED)
            for _, traffic in pairs:
                traffic.warm_up()
            shares = [
                median(_share(pairs, make, seconds) for _ in range(rounds))
                for make in (choices, rewards)
            ]
            pages = [
                milliseconds(lambda page=page: to_full.get(page).raise_for_status())
                for page in ("/experiments/e0/results", "/experiments/e0/timeseries")
            ]
            made = sum(arm["decisions"] for arm in to_new.get("/experiments/e0").json()["arms"])
            size = (_bytes_stored(new.database_url) - empty) / made
        table.add_row(name, *(f"{s:.0%}" for s in shares), *(f"{v:.0f}" for v in (*pages, size)))
    return table


def _share(pairs: list[tuple[Manyarms, Traffic]], make: Requests, seconds: int) -> float:
    rates = []
    for service, traffic in pairs:
        requests = make(traffic, 25_000 * seconds)
        load = wrk(service.url, requests, seconds)
        if load.requests > len(requests):
            raise RuntimeError("The requests ran out, and some were sent twice")
        rates.append(load.rate)
    return rates[1] / rates[0]


def rebuilds(services: Services) -> Table:
    table = Table(
        *("Database", "verify, s", "An exclusion, s", "/choose meanwhile"),
        caption="A million decisions, rebuilt while /choose runs flat out.",
    )
    for name, start in services.items():
        with start() as service, service.client() as http:
            traffic = Traffic(http, PLAIN)
            _store_decisions(service, 1_000_000)
            other = Traffic(http, Case("", first_key=1))
            alone = wrk(service.url, choices(other, 75_000), 3).rate
            with _loaded(service, other):
                verifying = _verify(service.database_url)
            with _loaded(service, other) as rates:
                started, path = time.monotonic(), f"/experiments/{traffic.keys[0]}/exclusions"
                http.post(path, json={"to": int(time.time() - 10 * DAY) * 1000}).raise_for_status()
                while http.get(path).json()["exclusions"][0]["state"] != "applied":
                    time.sleep(0.2)
                excluding = time.monotonic() - started
        table.add_row(name, f"{verifying:.1f}", f"{excluding:.1f}", f"{median(rates) / alone:.0%}")
    return table


def segments(services: Services) -> Table:
    table = Table(
        *("Database", "By country, ms", "Within a range, ms", "/choose meanwhile", "MB stored"),
        caption="A million decisions in 450 audiences. /choose runs beside one reading a second.",
    )
    week = {"from": int(time.time() - 10.3 * DAY) * 1000, "to": int(time.time() - 3 * DAY) * 1000}
    for name, start in services.items():
        with start() as service, service.client() as http:
            traffic = Traffic(http, CONTEXT)
            traffic.warm_up()
            _store_decisions(service, 1_000_000, cells=450)
            megabytes = _bytes_stored(service.database_url) / 1e6

            def read(query: dict[str, int]) -> None:
                http.get(
                    "/experiments/e0/results", params={"by": "country", **query}
                ).raise_for_status()

            times = [milliseconds(partial(read, query)) for query in ({}, week)]
            other = Traffic(http, Case("", first_key=1))
            alone = median(wrk(service.url, choices(other, 75_000), 3).rate for _ in range(3))
            with _loaded(service, other) as rates:
                for _ in range(9):
                    time.sleep(1)
                    read({})
        share = median(rates) / alone
        table.add_row(name, *(f"{each:.0f}" for each in times), f"{share:.0%}", f"{megabytes:.0f}")
    return table


@contextmanager
def _loaded(service: Manyarms, traffic: Traffic) -> Iterator[list[float]]:
    """Gives the rates, once the block is over."""
    requests, stop, rates = choices(traffic, 75_000), threading.Event(), []

    def load() -> None:
        while not stop.is_set() and len(rates) < 100:
            rates.append(wrk(service.url, requests, 3).rate)

    thread = threading.Thread(target=load)
    thread.start()
    try:
        yield rates
    finally:
        stop.set()
        thread.join()


def many_experiments(services: Services) -> Table:
    table = Table(
        *("Database", "Peak MB", "Seconds to start again"),
        caption=f"{EXPERIMENTS:,} experiments of 10 arms. Each is chosen from and rewarded, "
        f"and all but {_RUNNING:,} are then finished.",
    )
    keys = [f"e{number}" for number in range(EXPERIMENTS)]
    finished = {"status": "finished", "winner": 0}
    for name, start in services.items():
        with start() as service, service.client() as http:
            traffic = Traffic(http, Case("", experiments=0))
            for first in range(0, EXPERIMENTS, _RUNNING):
                some = keys[first : first + _RUNNING]
                _send(
                    service,
                    [
                        ("POST", "/experiments", {"key": key, "arms": list(range(10))})
                        for key in some
                    ],
                )
                made = traffic.batch("/choose", [{"experiment": key} for key in some])
                traffic.batch("/reward", [traffic.reward(each) for each in made])
                if first:
                    _send(service, [("PATCH", f"/experiments/{key}", finished) for key in some])
            megabytes = service.peak_megabytes()
            service.stop()
            starting = milliseconds(service.start, times=1) / 1000
        table.add_row(name, f"{megabytes:.0f}", f"{starting:.1f}")
    return table


def _send(service: Manyarms, requests: Sequence[tuple[str, str, object]]) -> None:
    with service.client() as http, ThreadPoolExecutor(4) as pool:
        for response in pool.map(lambda each: http.request(*each[:2], json=each[2]), requests):
            response.raise_for_status()
