"""Statements that take many rows in one call.

Each call into a driver lets go of the GIL and must win it back from the event loop, so a commit
makes few calls however many rows it has. The rows arrive as a table named `given`, which each
database builds in its own way; the rest of the statement is written and compiled once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

from sqlalchemy import ClauseElement, Column, Table, TableClause, and_, column, select, table, true
from sqlalchemy.dialects import postgresql

from manyarms.store.tables import IN_SCHEMA

# The statements keep to the SQL that both databases share, so either compiler would do.
DIALECT = postgresql.dialect()  # type: ignore[no-untyped-call]


@dataclass(frozen=True, eq=False)
class Bulk:
    columns: Sequence[Column[Any]]
    sql: str
    qualified_sql: str
    """The same for PostgreSQL, with the schema before each table."""
    row_of: Callable[[Any], tuple[Any, ...]]
    """Reads the columns off a record."""
    locking: bool
    """Whether the rows that it selects stay locked against other processes."""


def bulk(
    source: Table,
    names: Sequence[str],
    build: Callable[[TableClause], ClauseElement],
    *,
    locking: bool = False,
) -> Bulk:
    given = table("given", *(column(name) for name in names))
    compiled = partial(
        build(given).compile, dialect=DIALECT, compile_kwargs={"literal_binds": True}
    )
    qualified = compiled(schema_translate_map=IN_SCHEMA, render_schema_translate=True)
    columns = [source.c[name] for name in names]
    return Bulk(columns, str(compiled()), str(qualified), attrgetter(*names), locking)


def matches(target: Table, given: TableClause) -> Any:
    return and_(*(key == given.c[key.name] for key in target.primary_key))


def primary_key(target: Table) -> list[str]:
    return [key.name for key in target.primary_key]


def _insert(target: Table, given: TableClause) -> postgresql.Insert:
    # Without a WHERE, SQLite would read a following ON CONFLICT as a join's ON.
    return postgresql.insert(target).from_select(given.c.keys(), select(given).where(true()))


def inserting(target: Table, *, without: Sequence[str] = ()) -> Bulk:
    names = [each.name for each in target.c if each.name not in without]
    return bulk(target, names, lambda given: _insert(target, given))


def inserting_new(target: Table) -> Bulk:
    """Leaves a row that is already there as it is."""
    return bulk(
        target, target.c.keys(), lambda given: _insert(target, given).on_conflict_do_nothing()
    )


def _upserting(target: Table, merge: Callable[[Any, Any], Any]) -> Bulk:
    def build(given: TableClause) -> ClauseElement:
        insert = _insert(target, given)
        values = (each for each in target.c if not each.primary_key)
        return insert.on_conflict_do_update(
            index_elements=primary_key(target),
            set_={old.name: merge(old, insert.excluded[old.name]) for old in values},
        )

    return bulk(target, target.c.keys(), build)


def replacing(target: Table) -> Bulk:
    return _upserting(target, lambda _old, new: new)


def adding(target: Table) -> Bulk:
    """Adds each row's values to those of the row with its key."""
    return _upserting(target, lambda old, new: old + new)


def updating(target: Table, *names: str) -> Bulk:
    """No two of the rows may have the same key: PostgreSQL would apply just one of them."""
    return bulk(
        target,
        [*primary_key(target), *names],
        lambda given: (
            target.update()
            .where(matches(target, given))
            .values({name: given.c[name] for name in names})
        ),
    )


def finding(target: Table) -> Bulk:
    """Looks rows up by their primary keys."""
    return bulk(
        target,
        primary_key(target),
        lambda given: select(target).join_from(given, target, matches(target, given)),
    )
