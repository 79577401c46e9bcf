"""Times `manyarms migrate` on a large database of an earlier release."""

import argparse
import os
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rig.postgres import Cluster
from benchmarks.rig.processes import Manyarms
from benchmarks.rig.release import RELEASES, unpack_release
from manyarms.store import database_at

_SECONDS = 20 * 86_400


def create_one(folder: Path, url: str) -> None:
    """The release writes the schema and the experiment that the others are copied from."""
    own = os.environ.get("PYTHONPATH", "")
    os.environ["PYTHONPATH"] = str(unpack_release(folder, "0001"))
    release = Manyarms(folder, database_url=url, patience_seconds=60)
    os.environ["PYTHONPATH"] = own
    with release, release.client() as http:
        http.post("/experiments", json={"key": "e", "arms": list("abcdefghij")}).raise_for_status()


def fill(url: str, experiments: int, decisions: int) -> None:
    """Twenty days of traffic, in which the experiments follow one another."""
    start, gap = int(time.time() - _SECONDS) * 10**6, _SECONDS * 10**6 // decisions
    even, reward = (struct.pack("<f", 0.1) * 10).hex(), "CASE WHEN i % 23 = 0 THEN 1.0 END"
    user, vector = (
        ("lower(hex(randomblob(8)))", f"x'{even}'")
        if url.startswith("sqlite")
        else ("left(md5(i::text), 16)", f"decode('{even}', 'hex')")
    )
    counting = "WITH RECURSIVE t(i) AS (SELECT {} UNION ALL SELECT i + 1 FROM t WHERE i < {})"
    sums = "sum(n), sum(total), sum(squares), sum(successes)"
    statements = [
        f"""{counting.format(1, experiments)}
        INSERT INTO runs (id, discarded) SELECT i, false FROM t WHERE i > 1""",
        """INSERT INTO experiments (id, key, run, created_at, fingerprint, settings, status,
            first_number, last_number, revision, version, unfolded, repairs)
        SELECT runs.id, 'e' || runs.id, runs.id, created_at, fingerprint, settings, status,
            0, 0, revision, 0, 0, 0 FROM runs, experiments WHERE runs.id > 1""",
        """INSERT INTO arms (experiment_id, position, n, total, squares, successes, residue, q,
            alpha, beta, decisions, day, decisions_that_day, revision, key, terms, payload)
        SELECT id, position, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, revision, key, terms, payload
        FROM runs, arms WHERE id > 1""",
        "DROP INDEX decisions_by_user_id",
        f"""{counting.format(0, decisions - 1)}
        INSERT INTO decisions
            (run, number, arm, slot, user_id, probability, vector, seen, reward, total)
        SELECT 1 + i / {decisions // experiments}, {start} + CAST(i AS BIGINT) * {gap}, i % 10, 0,
            {user}, 0.1, {vector}, true, {reward}, {reward} FROM t""",
        """CREATE INDEX decisions_by_user_id ON decisions (user_id, run, number)
        WHERE user_id IS NOT NULL""",
        """INSERT INTO periods SELECT run, 60, number / 60000000 * 60, arm, false,
            count(*), count(total), count(total), count(total) FROM decisions GROUP BY 1, 3, 4""",
        *(
            f"""INSERT INTO periods SELECT run, {span}, start / {span} * {span}, arm, false, {sums}
            FROM periods WHERE span = 60 GROUP BY 1, 3, 4"""
            for span in (3_600, 86_400)
        ),
        f"""UPDATE arms SET (n, total, squares, successes) = (SELECT {sums} FROM periods
            WHERE run = experiment_id AND span = 86400 AND arm = position)""",
        "UPDATE arms SET decisions = n, q = total / n, alpha = 1 + total, beta = 1 + n - total",
        "UPDATE experiments SET first_number = 0",
    ]
    with closing(database_at(url)) as database, database.alter() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def migrate_to(data_format: str, folder: Path, url: str) -> None:
    """That format's own release does it."""
    (home := folder / data_format).mkdir()
    source = str(unpack_release(home, data_format))
    env = {**os.environ, "PYTHONPATH": source, "MANYARMS_DATABASE_URL": url}
    subprocess.run([sys.executable, "-m", "manyarms", "migrate"], env=env, check=True)


def megabytes_in(folder: Path) -> float:
    sizes = subprocess.run(["du", "-sk", folder], capture_output=True).stdout
    return int(sizes.split()[0]) / 1024


def cpu_seconds(cluster: Cluster | None) -> float:
    ticks = 0
    for process_id in cluster.process_ids() if cluster else ():
        with suppress(FileNotFoundError):
            ticks += sum(map(int, Path(f"/proc/{process_id}/stat").read_text().split()[13:17]))
    return ticks / os.sysconf("SC_CLK_TCK")


def measure(url: str, folder: Path, cluster: Cluster | None) -> str:
    before, server, started = megabytes_in(folder), cpu_seconds(cluster), time.monotonic()
    command, most = [sys.executable, "-m", "manyarms", "migrate"], before
    process = subprocess.Popen(command, env={**os.environ, "MANYARMS_DATABASE_URL": url})
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        most = max(most, megabytes_in(folder))
        time.sleep(0.5)
    _, status, usage = ended
    if status:
        raise RuntimeError("The migration failed")
    cpu = usage.ru_utime + usage.ru_stime + cpu_seconds(cluster) - server
    return (
        f"{time.monotonic() - started:.0f} s, {cpu:.0f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MB of memory; "
        f"on disk {before:.0f} MB before, {most:.0f} at most, {megabytes_in(folder):.0f} after"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=["sqlite", "postgres"])
    parser.add_argument("--experiments", type=int, default=1)
    parser.add_argument("--decisions", type=int, default=10_000_000, help="In all.")
    parser.add_argument("--format", choices=RELEASES, default="0001", help="To upgrade from.")
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="manyarms-upgrade-")))
        cluster = stack.enter_context(Cluster()) if given.database == "postgres" else None
        url = cluster.new_database() if cluster else f"sqlite:///{folder}/manyarms.db"
        create_one(folder, url)
        fill(url, given.experiments, given.decisions)
        if given.format != "0001":
            migrate_to(given.format, folder, url)
        print(measure(url, cluster.folder if cluster else folder, cluster))


if __name__ == "__main__":
    main()
