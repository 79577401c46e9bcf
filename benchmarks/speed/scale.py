"""Speed with ten million decisions stored, and with ten thousand experiments."""

import time
from contextlib import closing
from statistics import median

from manyarms.store.history import DAY, SPANS
from rich.table import Table
from sqlalchemy import text

from benchmarks.rig.load import wrk
from benchmarks.rig.processes import Manyarms
from benchmarks.speed.cases import PLAIN, Case, Requests, Traffic, choices, rewards
from benchmarks.speed.latency import milliseconds
from benchmarks.speed.throughput import Services
from manyarms.store import SQLite, database_at
from manyarms.store.tables import decisions

STORED = 10_000_000
_DAYS = 20


def _fill(url: str) -> None:
    """Writes `_DAYS` of past traffic straight into the tables, which is many times quicker."""
    start, gap = int(time.time() - (_DAYS + 1) * DAY) * 10**6, _DAYS * DAY * 10**6 // STORED
    with closing(database_at(url)) as database, database.alter() as connection:
        sqlite = isinstance(database, SQLite)
        user = "lower(hex(randomblob(8)))" if sqlite else "left(md5(i::text), 16)"
        vector = "zeroblob(40)" if sqlite else "decode(repeat('00', 40), 'hex')"
        reward = "CASE WHEN i % 23 = 0 THEN 1.0 END"
        [index] = decisions.indexes
        index.drop(connection)
        statements = [
            f"""WITH RECURSIVE t(i) AS (
                SELECT 0 UNION ALL SELECT i + 1 FROM t WHERE i + 1 < {STORED})
            INSERT INTO decisions
                (run, number, arm, slot, user_id, probability, vector, seen, reward, total)
            SELECT 1, {start} + CAST(i AS BIGINT) * {gap}, i % 10, 0, {user}, 0.1, {vector}, true,
                {reward}, {reward} FROM t""",
            f"""INSERT INTO periods SELECT 1, 60, number / 60000000 * 60, arm, false,
                count(*), count(total), count(total), count(total) FROM decisions
            WHERE number < {start + STORED * gap} GROUP BY 3, 4""",
            *(
                f"""INSERT INTO periods SELECT 1, {span}, start / {span} * {span}, arm, false,
                    sum(n), sum(total), sum(squares), sum(successes) FROM periods
                WHERE span = 60 GROUP BY 3, 4"""
                for span in SPANS[1:]
            ),
            """UPDATE arms SET (n, total, squares, successes) = (SELECT sum(n), sum(total),
                sum(squares), sum(successes) FROM periods WHERE span = 86400 AND arm = position)""",
            "UPDATE experiments SET first_number = 0",
        ]
        for statement in statements:
            connection.execute(text(statement))
        index.create(connection)


def _bytes_stored(url: str) -> int:
    with closing(database_at(url)) as database, database.read() as connection:
        size = (
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            if isinstance(database, SQLite)
            else "SELECT pg_database_size(current_database())"
        )
        return int(connection.execute(text(size)).scalar_one())


def many_decisions(services: Services, seconds: int, rounds: int) -> Table:
    table = Table(
        *("Database", "/choose", "/reward", "/results ms", "/timeseries ms", "Bytes a decision"),
        caption=f"With {STORED:,} decisions stored. Rates are shares of a new database's.",
    )
    for name, start in services.items():
        with start() as new, start() as full, new.client() as to_new, full.client() as to_full:
            pairs = [(new, Traffic(to_new, PLAIN)), (full, Traffic(to_full, PLAIN))]
            empty = _bytes_stored(new.database_url)
            full.stop()
            _fill(full.database_url)
            full.start()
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
        requests = make(traffic, 20_000 * seconds)
        load = wrk(service.url, requests, seconds)
        if load.requests > len(requests):
            raise RuntimeError("The requests ran out, and some were sent twice")
        rates.append(load.rate)
    return rates[1] / rates[0]


def many_experiments(services: Services) -> Table:
    table = Table(
        "Database", "Seconds to start", "MB", caption="10,000 experiments of 10 arms, all in use."
    )
    for name, start in services.items():
        with start() as service, service.client() as http:
            traffic = Traffic(http, Case("", experiments=10_000))
            service.stop()
            starting = milliseconds(service.start, times=1) / 1000
            for _ in range(3):
                for first in range(0, len(traffic.keys), 100):
                    keys = traffic.keys[first : first + 100]
                    made = traffic.batch("/choose", [{"experiment": key} for key in keys])
                    traffic.batch("/reward", [traffic.reward(each) for each in made])
            table.add_row(name, f"{starting:.1f}", f"{service.peak_megabytes():.0f}")
    return table
