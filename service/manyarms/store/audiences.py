"""What has been learned about audiences, slots and lists, as folded from the journal."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, select

from manyarms.store.bulk import adding, inserting
from manyarms.store.database import Session
from manyarms.store.tables import audiences, cells


class _AudienceRecord(NamedTuple):
    run: int
    cell: int
    name: str


class _CellRecord(NamedTuple):
    run: int
    cell: int
    arm: int
    plays: float
    total: float
    squares: float
    successes: float


_ADD_AUDIENCES = inserting(audiences)
_ADD_TO_CELLS = adding(cells)


def add_names(session: Session, run: int, names: Sequence[Any], first_cell: int) -> None:
    numbered = enumerate(names, first_cell)
    records = (_AudienceRecord(run, cell, orjson.dumps(name).decode()) for cell, name in numbered)
    session.write(_ADD_AUDIENCES, records)


def names(source: Session | Connection, run: int) -> list[list[str | None]]:
    statement = select(audiences.c.name).where(audiences.c.run == run).order_by(audiences.c.cell)
    return [orjson.loads(name) for name in source.execute(statement).scalars()]


def add_to_cells(session: Session, run: int, rows: Iterable[Sequence[Any]]) -> None:
    merged: dict[tuple[int, int], list[float]] = {}
    for cell, arm, plays, total, squares, successes in rows:
        sums = merged.setdefault((int(cell), int(arm)), [0.0] * 4)
        sums[0] += plays
        sums[1] += total
        sums[2] += squares
        sums[3] += successes
    session.write(_ADD_TO_CELLS, (_CellRecord(run, *key, *sums) for key, sums in merged.items()))


def folded_cells(session: Session, run: int) -> list[Sequence[float]]:
    return [row[1:] for row in session.execute(select(cells).where(cells.c.run == run))]
