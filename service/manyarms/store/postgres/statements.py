"""Bulk statements as PostgreSQL's SQL. Each takes its rows as one JSON parameter."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import orjson
from sqlalchemy import Column, LargeBinary

from manyarms.store import experiments, log
from manyarms.store.bulk import DIALECT, Bulk, Rows
from manyarms.store.tables import SCHEMA

_REVISING = experiments.REVISE, experiments.DELETE


def parameters(statements: Sequence[tuple[Bulk, Rows]]) -> list[bytes]:
    """For each statement, its rows and their number."""
    pairs = ((orjson.dumps(rows, default=bytes.hex), b"%d" % len(rows)) for _, rows in statements)
    return [value for pair in pairs for value in pair]


@cache
def query(bulk: Bulk, place: int = 0) -> str:
    fields = ", ".join(
        f'{_from_json(position, column)} AS "{column.name}"'
        for position, column in enumerate(bulk.columns)
    )
    # The LIMIT changes nothing but the planner's guess at the number of rows.
    rows = f"jsonb_array_elements(${2 * place + 1}::jsonb) AS fields LIMIT ${2 * place + 2}::bigint"
    return f"WITH given AS (SELECT {fields} FROM {rows}) {bulk.sql(qualified=True)}"


@cache
def transaction(bulks: tuple[Bulk, ...]) -> str:
    """One statement, so that the server takes no lock until it has all that it needs to commit."""
    steps, checks = [], []
    revises = any(bulk in bulks for bulk in _REVISING)
    for place, bulk in enumerate(bulks):
        returning = "" if bulk.sql(qualified=True).startswith("SELECT") else " RETURNING 1"
        steps.append(f"step{place} AS ({query(bulk, place)}{returning})")
        # The last check repeats this one, except for experiments that the commit itself revises.
        if bulk is experiments.REQUIRE_REVISION and not revises:
            continue
        # Counting a step's rows also makes it run now, and so in order.
        met = f"(SELECT count(*) FROM step{place})"
        checks.append(f"{SCHEMA}.require({met} = ${2 * place + 2})" if bulk.guarded else met)
    return f"WITH {', '.join(steps)} SELECT {', '.join(checks + _last_check(bulks))}"


def _last_check(bulks: tuple[Bulk, ...]) -> list[str]:
    """The steps read the database as it was when the statement began, so they miss a racing commit.

    `still_holds` reads it afresh, under each experiment's lock, which a revision takes alone and
    other commits share. It comes last, so whoever has those locks waits for nothing but the disk.
    """

    def rows_of(*wanted: Bulk) -> str:
        found = (f"${2 * place + 1}::jsonb" for place, bulk in enumerate(bulks) if bulk in wanted)
        return " || ".join(found) or "NULL"

    arguments = [
        rows_of(experiments.REQUIRE_REVISION),
        rows_of(*_REVISING),
        rows_of(log.REQUIRE_NO_OUTCOME),
        rows_of(log.DELETE_EVENTS),
    ]
    check = f"{SCHEMA}.require({SCHEMA}.still_holds({', '.join(arguments)}))"
    return [] if set(arguments) == {"NULL"} else [check]


def tables_in(sql: str) -> str:
    """The verb and the table of each step that writes."""
    steps = re.findall(rf"(INSERT|UPDATE|DELETE)(?: INTO| FROM)? {SCHEMA}\.(\w+)", sql)
    return "_".join(f"{verb.lower()}_{table}" for verb, table in steps) or "look_up"


def _from_json(position: int, column: Column[Any]) -> str:
    if isinstance(column.type, LargeBinary):
        return f"decode(fields->>{position}, 'hex')"
    return f"(fields->>{position})::{column.type.compile(DIALECT)}"
