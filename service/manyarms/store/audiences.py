"""What has been learned about audiences, slots and lists, as folded from the journal."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, select

from manyarms.store.bulk import finding, inserting, replacing
from manyarms.store.database import Session
from manyarms.store.tables import audiences, cells

CellChanges = tuple[float, Sequence[Sequence[float]]]
"""When decisions were made (0 if nothing fades), and rows of a cell, an arm and four sums."""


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
    time: float


_ADD_AUDIENCES = inserting(audiences)
_CELLS = finding(cells)
_SAVE_CELLS = replacing(cells)


def add_names(session: Session, run: int, names: Sequence[Any], first_cell: int) -> None:
    numbered = enumerate(names, first_cell)
    records = (_AudienceRecord(run, cell, orjson.dumps(name).decode()) for cell, name in numbered)
    session.write(_ADD_AUDIENCES, records)


def names(source: Session | Connection, run: int) -> list[list[str | None]]:
    statement = select(audiences.c.name).where(audiences.c.run == run).order_by(audiences.c.cell)
    return [orjson.loads(name) for name in source.execute(statement).scalars()]


def add_to_cells(
    session: Session, run: int, changes: Sequence[CellChanges], now: float, half_life: float | None
) -> None:
    keys = {(run, int(cell), int(arm)) for _, rows in changes for cell, arm, *_ in rows}
    stored = map(_as_changes, session.look_up(_CELLS, keys))
    rows = merged_cells((*stored, *changes), now, half_life)
    session.write(_SAVE_CELLS, (_CellRecord._make((run, *row, now)) for row in rows))


def folded_cells(session: Session, run: int) -> list[CellChanges]:
    return list(map(_as_changes, session.execute(select(cells).where(cells.c.run == run))))


def merged_cells(changes: Iterable[CellChanges], now: float, half_life: float | None) -> list[Any]:
    """A row for each cell and arm, faded up to now."""
    merged: dict[tuple[int, int], list[float]] = {}
    for time, rows in changes:
        weight = 2 ** min((time - now) / half_life, 0) if time and half_life else 1
        for cell, arm, plays, total, squares, successes in rows:
            sums = merged.setdefault((int(cell), int(arm)), [0.0] * 4)
            sums[0] += weight * plays
            sums[1] += weight * total
            sums[2] += weight * squares
            sums[3] += weight * successes
    return [(*key, *sums) for key, sums in merged.items()]


def _as_changes(row: Sequence[Any]) -> CellChanges:
    return row[-1], [row[1:-1]]
