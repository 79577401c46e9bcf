"""Sums over time: the journal of the latest commits, and the periods that it is folded into."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, and_, or_, select

from manyarms.store import audiences
from manyarms.store.audiences import CellChanges
from manyarms.store.bulk import adding, inserting
from manyarms.store.database import Session
from manyarms.store.records import Tally
from manyarms.store.tables import journal, periods, runs

MINUTE, HOUR, DAY = SPANS = (60, 3_600, 86_400)
JOURNAL_LENGTH = 128
"""The journal always holds at least so many of the last entries."""
FOLD_AT_SIZE = 3_000
"""Every request waits for a fold, so one is due while it still takes only a few milliseconds."""
_ENTRY_OVERHEAD = 20


class Entry(NamedTuple):
    """What one commit did to one experiment."""

    tallies: Sequence[Tally]
    cells: Sequence[CellChanges]
    names: Sequence[Sequence[str | None]]
    """Of the audiences that turned up."""
    counters: Sequence[Sequence[Any]]
    """For each arm that it touched, the position and then the counters as they now stand."""

    @property
    def size(self) -> int:
        return _ENTRY_OVERHEAD + len(self.tallies) + sum(len(rows) for _, rows in self.cells)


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


APPEND = inserting(journal)
_ADD_TO_PERIODS = adding(periods)


def encode(run: int, version: int, entry: Entry) -> JournalRecord:
    return JournalRecord(run, version, orjson.dumps(entry, default=tuple).decode())


def decode(text: str) -> Entry:
    tallies, *rest = orjson.loads(text)
    return Entry([Tally(*tally) for tally in tallies], *rest)


def fold(session: Session, run: int, version: int, now: float, half_life: float | None) -> None:
    """Adds the journal, whose last entry is `version`, to the periods and cells."""
    entries = unfolded(session, run)
    cells = [each for entry in entries for each in entry.cells]
    audiences.add_to_cells(session, run, cells, now, half_life)
    tallies = [tally for entry in entries for tally in entry.tallies]
    for span in SPANS:
        tallies = coarsen(tallies, span)
        session.write(_ADD_TO_PERIODS, (_PeriodRecord(run, span, *tally) for tally in tallies))
    session.execute(runs.update().where(runs.c.id == run).values(folded_to=version))
    stale = journal.c.version <= version - JOURNAL_LENGTH
    session.execute(journal.delete().where(journal.c.run == run, stale))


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


def entries_since(source: Session | Connection, run: int, after: Any) -> list[Entry]:
    statement = select(journal.c.entry).where(journal.c.run == run, journal.c.version > after)
    return list(map(decode, source.execute(statement.order_by(journal.c.version)).scalars()))


def unfolded(source: Session | Connection, run: int) -> list[Entry]:
    """What the periods and cells do not hold yet."""
    folded_to = select(runs.c.folded_to).where(runs.c.id == run)
    return entries_since(source, run, folded_to.scalar_subquery())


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
