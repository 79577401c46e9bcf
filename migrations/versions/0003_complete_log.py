"""A log that only grows, and one table for all that is worked out from it.

What format 0001 had summed up goes into `opening_sums` whole. The service then sums the log, and
takes that part out again: see `manyarms.maintenance.upgrading`.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import sqlalchemy as sa
from alembic import context, op

from manyarms.progress import no_progress
from manyarms.sums import ALL_TIME, Sums

revision = "0003"
down_revision = "0002"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
HAS_USER = sa.text("user_id IS NOT NULL")
MICROSECONDS = 1_000_000
SPANS = {60: "minutes", 3_600: "hours", 86_400: "days"}
REPLACED = "experiments", "runs", "arms", "decisions", "observations", "journal"
DECISIONS_IN_A_STEP = 200_000

FUNCTIONS = """
    CREATE FUNCTION require(holds boolean) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
        IF NOT holds THEN
            RAISE serialization_failure
                USING MESSAGE = 'another replica wrote first, so this commit will be tried again';
        END IF;
        RETURN true;
    END $$;
    CREATE FUNCTION order_journal(unordered bigint) RETURNS boolean LANGUAGE plpgsql AS $$
    DECLARE next bigint;
    BEGIN
        PERFORM FROM manyarms.journal WHERE position = unordered LIMIT 1;
        IF NOT FOUND THEN RETURN false; END IF;
        UPDATE manyarms.progress SET value = value + 1 WHERE name = 'latest'
            RETURNING value INTO next;
        UPDATE manyarms.journal SET position = next WHERE position = unordered;
        RETURN true;
    END $$
"""


def upgrade() -> None:
    connection = op.get_bind()
    is_postgres = connection.dialect.name == "postgresql"
    set_aside_old_tables(is_postgres)
    create_tables()
    if is_postgres:
        op.execute(FUNCTIONS)
    op.add_column("edits", sa.Column("before", sa.Text()))
    for name in ("latest", "compacted", "trimmed", "turn"):
        run_sql("INSERT INTO progress VALUES (:name, 0)", name=name)
    copy_settings()
    sticky_runs = []
    for experiment in run_sql("SELECT * FROM old_experiments").all():
        copy_experiment(experiment)
        sticky_runs += [{"run": experiment.run}] * bool(json.loads(experiment.settings)["sticky"])
    copy_log(sticky_runs)
    for table in (*(f"old_{name}" for name in REPLACED), "periods", "pruned", "cells", "audiences"):
        op.drop_table(table)
    create_indexes()


def run_sql(statement: str, **parameters: Any) -> Any:
    return op.get_bind().execute(sa.text(statement), parameters)


def insert(table: str, rows: list[dict[str, Any]]) -> None:
    if rows:
        op.get_bind().execute(sa.table(table, *map(sa.column, rows[0])).insert(), rows)


def set_aside_old_tables(is_postgres: bool) -> None:
    for index in ("decisions_by_user_id", "experiments_by_due_at", "runs_by_discarded"):
        op.drop_index(index)
    for name in REPLACED:
        op.rename_table(name, f"old_{name}")
        if is_postgres:
            op.execute(f"ALTER INDEX {name}_pk RENAME TO old_{name}_pk")
    if is_postgres:
        op.execute("ALTER INDEX experiments_key_unique RENAME TO old_experiments_key_unique")
        op.execute("SET LOCAL extra_float_digits = 3")


def create(
    name: str, keys: dict[str, Any], required: dict[str, Any], *more: Any, **options: Any
) -> None:
    """`more` holds constraints, and columns that may be null."""
    columns = [
        sa.Column(each, type_, nullable=False, autoincrement=False)
        for each, type_ in (keys | required).items()
    ]
    op.create_table(
        name, *columns, *more, sa.PrimaryKeyConstraint(*keys, name=f"{name}_pk"), **options
    )


def optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_) for name, type_ in types.items()]


def create_tables() -> None:
    whole, big, real, text, blob = sa.Integer, sa.BigInteger, sa.Double, sa.Text, sa.LargeBinary
    create("progress", {"name": NAME}, {"value": big})
    create(
        "experiments",
        {"id": whole},
        {"key": NAME, "created_at": real, "request_hash": blob, "settings": text, "run": whole}
        | {
            "first_number": big,
            "revision": big,
            "status": text,
            "standing": text,
            "rebuilds": whole,
        },
        *optional(winner=whole, finished_at=real, finished_by=text, due_at=real, breaches=text),
        sa.UniqueConstraint("key", name="experiments_key_unique"),
    )
    create(
        "runs",
        {"id": whole},
        {"experiment_id": whole, "version": big, "compacted": big, "compacted_at": real}
        | {"signals": text, "pruned_to": big, "purged_to": big},
        *optional(basis=text, last_reward_at=real, purge_at=real),
    )
    create(
        "arms",
        {"experiment_id": whole, "position": whole},
        {"revision": big, "key": NAME, "nonce": whole, "terms": text, "n": big}
        | {"total": real, "q": real, "alpha": real, "beta": real, "payload": text},
    )
    create(
        "exclusions",
        {"run": whole, "id": whole},
        {"created_at": real, "removed": sa.Boolean},
        *optional(start=real, end=real, user_ids=text, reason=text),
    )
    create("segments", {"run": whole, "number": whole}, {"name": text})
    create("layers", {"key": NAME}, {"revision": big, "experiments": text})
    create("caps", {"experiment_id": whole, "arm": whole, "day": whole}, {"used": big})
    create(
        "decisions",
        {"number": big, "run": whole},
        {"arm": whole, "slot": whole, "seen": sa.Boolean, "probability": real},
        *optional(propensities=blob, user_id=NAME, user_order=big, features=blob),
        *optional(context=text, eligibility=text, exclusions=text),
        sqlite_with_rowid=False,
    )
    create(
        "outcomes",
        {"number": big, "run": whole, "ordinal": whole},
        {"attribution": text},
        *optional(amount=real, total=real, time=real, arrived_at=real, event_id=text),
        *optional(weight=real, user_id=NAME, earlier_gains=whole, learning_weight=real),
        sa.Column("metric", whole, nullable=False, server_default="0"),
        sqlite_with_rowid=False,
    )
    create("observations", {"run": whole, "number": big}, {"plays": text})
    create("journal", {"position": big, "id": big}, {"entries": blob}, sqlite_with_rowid=False)
    for name in ("sums", "opening_sums"):
        create(name, {"run": whole, "aggregate": NAME, "block": big}, {"data": blob})


def create_indexes() -> None:
    op.create_index("experiments_by_due_at", "experiments", ["due_at"])
    op.create_index("runs_by_purge_at", "runs", ["purge_at"])
    for table, *last in (("decisions", "user_order"), ("outcomes", "metric", "earlier_gains")):
        op.create_index(
            f"{table}_by_user_id",
            table,
            ["user_id", "run", *last],
            unique=table == "decisions",
            sqlite_where=HAS_USER,
            postgresql_where=HAS_USER,
        )


def copy_settings() -> None:
    op.execute("""
        INSERT INTO experiments (id, key, created_at, request_hash, settings, run, first_number,
            revision, status, winner, standing, rebuilds)
        SELECT id, key, created_at, request_hash, settings, run, first_number,
            revision, status, winner, '{}', 0 FROM old_experiments""")
    op.execute("""
        INSERT INTO runs (id, experiment_id, version, compacted, compacted_at, signals, pruned_to,
            purged_to, purge_at)
        SELECT old_runs.id, coalesce(owner.id, 0), 0, 0, 0, '{}', pruned_to, 0,
            CASE WHEN discarded THEN 0 END
        FROM old_runs LEFT JOIN old_experiments owner ON owner.run = old_runs.id""")
    columns = (
        "experiment_id, position, revision, key, nonce, terms, n, total, q, alpha, beta, payload"
    )
    op.execute(f"INSERT INTO arms ({columns}) SELECT {columns} FROM old_arms")
    op.execute("INSERT INTO segments SELECT run, cell, name FROM audiences")


def copy_experiment(experiment: Any) -> None:
    run, feedback = experiment.run, json.loads(experiment.feedback or "{}")
    signals = json.dumps({name: feedback.get(name, 0) for name in ("applied", "late", "unknown")})
    update = "UPDATE runs SET signals = :signals, last_reward_at = :last WHERE id = :run"
    run_sql(update, signals=signals, last=feedback.get("last_applied_at"), run=run)
    if experiment.status == "finished":
        copy_finish(experiment.id)
    settings = json.loads(experiment.settings)
    unfolded = run_sql(
        """SELECT entry FROM old_journal WHERE run = :run
        AND version > (SELECT folded_to FROM old_runs WHERE id = :run)""",
        run=run,
    )
    entries = list(map(json.loads, unfolded.scalars()))
    delays = feedback.get("delays", [])
    opening = {
        **rollups(experiment, [tally for entry in entries for tally in entry[0]]),
        "context": cells(run, [each for entry in entries for each in entry[1]], settings),
        "volume": unlogged_volume(experiment, ZoneInfo(settings["time_zone"])),
        "delays": Sums.of(ALL_TIME, range(len(delays)), np.outer(delays, [1, 1, 0, 0])),
    }
    rows = [
        {"run": run, "aggregate": name, "block": number, "data": block.to_bytes()}
        for name, sums in opening.items()
        for number, block in sums.blocks()
    ]
    insert("opening_sums", rows)
    observed = run_sql(
        "SELECT number, arm, reward, plays FROM old_observations WHERE run = :run", run=run
    )
    insert(
        "observations",
        [{"run": run, "number": number, "plays": json.dumps([play])} for number, *play in observed],
    )


def copy_finish(experiment_id: int) -> None:
    """Format 0001 does not say whether an experiment that reached its end had a verdict."""
    edits = run_sql(
        """SELECT time, "by", details FROM edits WHERE experiment_id = :id AND action = 'change'
        ORDER BY revision DESC""",
        id=experiment_id,
    )
    for at, by, details in edits.all():
        if "winner" in json.loads(details):
            way = {"finish_when": "verdict", "ends_at": "best_guess"}.get(by, "hand")
            update = "UPDATE experiments SET finished_at = :at, finished_by = :way WHERE id = :id"
            run_sql(update, at=at, way=way, id=experiment_id)
            return


def table_of(rows: Any, width: int) -> np.ndarray[Any, Any]:
    return np.array(list(map(tuple, rows)), np.float64).reshape(-1, width)


def rollups(experiment: Any, unfolded: list[Any]) -> dict[str, Sums]:
    def roll_up(rows: Any, span: int) -> Sums:
        """An arm's plays are at 4 * arm, and again 2 further on. Its observations are between."""
        table = table_of(rows, 7)
        times, arms, observed = table[:, :3].astype(np.int64).T
        periods, played = times // span * span, observed == 0
        again = Sums.of(periods[played], 4 * arms[played] + 2, table[played, 3:])
        return Sums.of(periods, 4 * arms + observed, table[:, 3:]) + again

    found = {}
    for span, name in SPANS.items():
        folded = run_sql(
            """SELECT start, arm, observed, n, total, squares, successes FROM periods
            WHERE run = :run AND span = :span""",
            run=experiment.run,
            span=span,
        )
        found[name] = roll_up([*folded, *unfolded], span)
    # The arms' rows have the counters that users saw, and squares that no refund has blurred.
    counters = """SELECT 0, position, 0, n, total, squares, successes FROM old_arms
        WHERE experiment_id = :id"""
    _, places, sums = found["days"].rows()
    observed = [
        (0, place // 4, 1, *row) for place, row in zip(places, sums, strict=True) if place % 4 == 1
    ]
    not_played = [(0, arm, 0, *(-each for each in row)) for _, arm, _, *row in observed]
    found["totals"] = roll_up([*run_sql(counters, id=experiment.id), *observed, *not_played], 1)
    return found


def cells(run: int, unfolded: list[Any], settings: dict[str, Any]) -> Sums:
    folded = run_sql(
        "SELECT time, cell, arm, plays, total, squares, successes FROM cells WHERE run = :run",
        run=run,
    )
    table = table_of([*folded, *((at, *row) for at, rows in unfolded for row in rows)], 7)
    periods, cell_numbers, arms = table[:, :3].astype(np.int64).T
    sums = table[:, 3:]
    if half_life := settings["strategy"].get("half_life_seconds"):
        span = max(int(2 * half_life), 1)
        sums *= 2 ** ((periods % span)[:, None] / half_life)
        periods = periods // span * span
    else:
        periods[:] = ALL_TIME
    return Sums.of(periods, (cell_numbers + 64 << 14) + arms, sums)


def unlogged_volume(experiment: Any, zone: ZoneInfo) -> Sums:
    """The decisions that caps have counted and the log lacks: pruned, or from before a reset."""

    def logged(start: float, end: float) -> defaultdict[int, int]:
        counts = run_sql(
            """SELECT arm, count(*) FROM old_decisions
            WHERE run = :run AND number >= :start AND number < :end GROUP BY arm""",
            run=experiment.run,
            start=int(start * MICROSECONDS),
            end=int(end * MICROSECONDS),
        )
        return defaultdict(int, map(tuple, counts))

    def rows() -> Iterator[tuple[float, int, int]]:
        arms = run_sql(
            """SELECT position, decisions, day, decisions_that_day FROM old_arms
            WHERE experiment_id = :id""",
            id=experiment.id,
        ).all()
        ever, last_day = logged(0, 2**32), max((arm.day for arm in arms), default=0)
        yield from ((ALL_TIME, arm.position, arm.decisions - ever[arm.position]) for arm in arms)
        if last_day:
            days = (date.fromordinal(last_day) + timedelta(each) for each in (0, 1))
            start, end = (datetime.combine(day, time(), zone).timestamp() for day in days)
            that_day = logged(start, end)
            for arm in (each for each in arms if each.day == last_day):
                yield start, arm.position, max(arm.decisions_that_day - that_day[arm.position], 0)

    periods, arms, counts = table_of(rows(), 3).astype(np.int64).T
    return Sums.of(periods, arms, np.outer(counts, [1, 0, 0, 0]))


def copy_log(sticky_runs: list[dict[str, int]]) -> None:
    """The time of a reward was not kept, nor each of several with event ids: they become one."""
    op.execute("CREATE TEMPORARY TABLE sticky_runs (run integer PRIMARY KEY)")
    insert("sticky_runs", sticky_runs)
    total = run_sql("SELECT count(*) FROM old_decisions").scalar_one()
    in_step = "FROM old_decisions WHERE run = :run AND number >= :first AND number < :stop"
    outcome = "INSERT INTO outcomes (number, run, ordinal, amount, total, attribution, event_id)"
    statements = (
        f"""INSERT INTO decisions (number, run, arm, slot, seen, probability, propensities, user_id,
            user_order, features)
        SELECT number, run, arm, slot, seen, probability, vector, user_id,
            CASE WHEN user_id IS NULL THEN NULL
                WHEN run IN (SELECT run FROM sticky_runs) THEN slot ELSE number END, note
        {in_step}""",
        f"""{outcome} SELECT number, run, 0, reward, reward, 'id', NULL
        {in_step} AND reward IS NOT NULL""",
        f"""{outcome} SELECT number, run, CASE WHEN reward IS NULL THEN 0 ELSE 1 END,
            total - coalesce(reward, 0), total, 'id', ''
        {in_step} AND total IS NOT NULL AND (reward IS NULL OR total <> reward)""",
    )
    progress = context.config.attributes.get("progress", no_progress)
    with progress("Copying the log", total) as advance:
        for run in run_sql("SELECT id FROM old_runs WHERE NOT discarded").scalars().all():
            first = 0
            while first < 2**62:
                ahead = (
                    f"SELECT number {in_step} ORDER BY number LIMIT 1 OFFSET {DECISIONS_IN_A_STEP}"
                )
                stop = run_sql(ahead, run=run, first=first, stop=2**62).scalar() or 2**62
                counts = [
                    run_sql(each, run=run, first=first, stop=stop).rowcount for each in statements
                ]
                advance(counts[0])
                first = stop
    op.execute("DROP TABLE sticky_runs")
