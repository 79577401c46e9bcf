"""Sums over time: the journal of the latest commits, and the periods that it is folded into."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, and_, or_, select

from manyarms.store import audiences
from manyarms.store.bulk import adding, bulk, inserting
from manyarms.store.database import Session
from manyarms.store.records import Tally
from manyarms.store.tables import journal, periods

MINUTE, HOUR, DAY = SPANS = (60, 3_600, 86_400)
JOURNAL_LENGTH = 128
"""The journal is folded after this many entries, and always holds at least the last so many."""


CellChanges = tuple[int, Sequence[Sequence[float]]]
"""A second, and for the decisions made in it, rows of a cell, an arm and four sums."""


class Entry(NamedTuple):
    """What one commit did to one experiment."""

    tallies: Sequence[Tally]
    cells: Sequence[CellChanges]
    names: Sequence[Sequence[str | None]]
    """Of the audiences that turned up."""
    counters: Sequence[Sequence[Any]]
    """For each arm that it touched, the position and then the counters as they now stand."""


class JournalRecord(NamedTuple):
    run: int
    version: int
    entry: str


class _PeriodRecord(NamedTuple):
    run: int
    span: int
    start: int
    arm: int
    observed: bool
    n: int
    total: float
    squares: float
    successes: int


_APPEND = inserting(journal)
_ADD_TO_PERIODS = adding(periods)
_SINCE = bulk(
    journal,
    ["run", "version"],
    lambda given: (
        select(journal.c.entry)
        .where(journal.c.run == given.c.run, journal.c.version > given.c.version)
        .order_by(journal.c.version)
    ),
)


def encode(run: int, version: int, entry: Entry) -> JournalRecord:
    return JournalRecord(run, version, orjson.dumps(entry, default=tuple).decode())


def decode(text: str) -> Entry:
    tallies, *rest = orjson.loads(text)
    return Entry([Tally(*tally) for tally in tallies], *rest)


def append(session: Session, records: Sequence[JournalRecord]) -> None:
    session.write(_APPEND, records)
    for run, version, _ in records:
        if version % JOURNAL_LENGTH == 0:
            _fold(session, run, version - JOURNAL_LENGTH)


def entries_since(session: Session, run: int, version: int) -> list[Entry]:
    return [decode(text) for (text,) in session.look_up(_SINCE, [(run, version)])]


def _fold(session: Session, run: int, folded: int) -> None:
    entries = entries_since(session, run, folded)
    cells = (row for entry in entries for _, rows in entry.cells for row in rows)
    audiences.add_to_cells(session, run, cells)
    tallies = [tally for entry in entries for tally in entry.tallies]
    for span in SPANS:
        tallies = coarsen(tallies, span)
        session.write(_ADD_TO_PERIODS, (_PeriodRecord(run, span, *tally) for tally in tallies))
    session.execute(journal.delete().where(journal.c.run == run, journal.c.version <= folded))


def coarsen(tallies: Iterable[Tally], span: int) -> list[Tally]:
    """Merges the tallies of each arm within each period of `span` seconds."""
    merged: dict[tuple[int, int, bool], list[Any]] = {}
    for time, arm, observed, n, total, squares, successes in tallies:
        sums = merged.setdefault((time - time % span, arm, observed), [0, 0.0, 0.0, 0])
        sums[0] += n
        sums[1] += total
        sums[2] += squares
        sums[3] += successes
    return [Tally(*key, *sums) for key, sums in merged.items()]


def latest(source: Session | Connection, run: int) -> dict[int, Entry]:
    """All that the journal holds, by version."""
    statement = select(journal.c.version, journal.c.entry).where(journal.c.run == run)
    rows = source.execute(statement.order_by(journal.c.version))
    return {row.version: decode(row.entry) for row in rows}


def unfolded(source: Session | Connection, run: int) -> list[Entry]:
    """What the periods and cells do not hold yet."""
    entries = latest(source, run)
    folded = max(entries, default=0) // JOURNAL_LENGTH * JOURNAL_LENGTH
    return [entry for version, entry in entries.items() if version > folded]


def unfolded_tallies(source: Session | Connection, run: int) -> list[Tally]:
    return [tally for entry in unfolded(source, run) for tally in entry.tallies]


def since(
    session: Session, run: int, start: float, now: float, unsaved: Sequence[Tally]
) -> list[Tally]:
    """All that happened from the day of `start`, oldest first, and coarser the older it is.

    A period's tally is dated at the period's middle.
    """
    days_from = int(start) // DAY * DAY
    hours_from = max(days_from, (int(now) - DAY) // DAY * DAY)
    minutes_from = max(hours_from, (int(now) - HOUR) // HOUR * HOUR)
    stretches = [
        and_(periods.c.run == run, periods.c.span == span, periods.c.start.between(first, end - 1))
        for span, first, end in (
            (DAY, days_from, hours_from),
            (HOUR, hours_from, minutes_from),
            (MINUTE, minutes_from, 2**62),
        )
    ]
    rows = map(_PeriodRecord._make, session.execute(select(periods).where(or_(*stretches))))
    folded = [Tally(min(row.start + row.span // 2, int(now)), *row[3:]) for row in rows]
    fresh = [
        tally for tally in (*unfolded_tallies(session, run), *unsaved) if tally.time >= days_from
    ]
    return sorted(coarsen(folded + fresh, 1))
