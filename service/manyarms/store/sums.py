"""The aggregates as they are stored."""

import zlib
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec import msgpack

from manyarms.store import tables
from manyarms.store.bulk import Bulk, Writes, deleting, finding, matches, replacing
from manyarms.store.database import Session
from manyarms.store.records import RunRecord
from manyarms.sums import END_OF_TIME, Sums, first_block, period_of


class Periods(NamedTuple):
    """Those of an aggregate that begin from `start` up to, but not at, `end`."""

    aggregate: str
    start: float = 0
    end: float = END_OF_TIME


_RANGE = "run", "aggregate", "block", sa.Column("stop", sa.BigInteger)
_BUNDLE = ""
"""The aggregate's name in the row that holds several. Later changes go to their own rows."""
_MOST_IN_BUNDLE = 256
"""Every read of the run decodes its bundle, so an aggregate with more sums stays out."""


def _ranges(run: int, wanted: Iterable[Periods]) -> list[tuple[int, str, int, int]]:
    return [(run, name, first_block(start), first_block(end)) for name, start, end in wanted]


def _within(table: sa.FromClause, given: sa.TableClause, last_column: str) -> sa.Select[Any]:
    blocks = table.c.block >= given.c.block, table.c.block < given.c.stop
    its_rows = matches(table, given, ["run", "aggregate"])
    return sa.select(*table.c["run", "aggregate", last_column]).where(its_rows, *blocks)


class Stored:
    def __init__(self, table: sa.Table) -> None:
        def dropping(given: sa.TableClause) -> sa.ClauseElement:
            doomed = _within(table.alias("old"), given, "block")
            return table.delete().where(sa.tuple_(*table.primary_key).in_(doomed))

        def lowest(given: sa.TableClause) -> sa.ClauseElement:
            its_rows = matches(table, given, ["run", "aggregate"])
            first = sa.select(sa.func.min(table.c.block)).where(its_rows).scalar_subquery()
            return sa.select(first).select_from(given)

        self._drop = Bulk(table, _RANGE, dropping)
        self._first = Bulk(table, ["run", "aggregate"], lowest)
        self._in_range = Bulk(table, _RANGE, lambda given: _within(table, given, "data"))
        self._keys = Bulk(table, _RANGE, lambda given: _within(table, given, "block"))
        self._find, self._save, self._delete = finding(table), replacing(table), deleting(table)

    def read(self, session: Session, run: int, wanted: Sequence[Periods]) -> dict[str, Sums]:
        return self.read_all(session, {run: wanted})[run]

    def read_all(
        self, session: Session, wanted: Mapping[int, Sequence[Periods]]
    ) -> dict[int, dict[str, Sums]]:
        """By run, in one query."""
        ranges = [row for run, periods in wanted.items() for row in _ranges(run, periods)]
        ranges += [(run, _BUNDLE, 0, 1) for run, periods in wanted.items() if periods]
        found = defaultdict(list)
        for run, name, data in session.look_up(self._in_range, ranges):
            if name != _BUNDLE:
                found[run, name].append(Sums.from_bytes(data))
                continue
            bundle = msgpack.decode(zlib.decompress(data))
            for part, start, end in wanted[run]:
                found[run, part].append(Sums.from_bytes(bundle.get(part, b"")).between(start, end))
        return {
            run: {name: Sums.total(found[run, name]) for name, _, _ in periods}
            for run, periods in wanted.items()
        }

    def add(
        self, session: Session, writes: Writes, changes: Mapping[int, Mapping[str, Sums]]
    ) -> dict[int, dict[str, list[Sums]]]:
        """Adds to each run's aggregates, and returns the blocks that change as they will stand.

        The commit must make sure, through the runs' rows, that nothing has changed them since.
        """
        parts = {
            (run, name, number): [block]
            for run, aggregates in changes.items()
            for name, change in aggregates.items()
            for number, block in change.blocks()
        }
        for run, name, number, data in session.look_up(self._find, parts):
            parts[run, name, number].append(Sums.from_bytes(data))
        blocks = dict(zip(parts, Sums.block_totals(list(parts.values())), strict=True))
        writes.add_rows(
            self._save, [(*key, sums.to_bytes()) for key, sums in blocks.items() if sums]
        )
        writes.add_rows(self._delete, [key for key, sums in blocks.items() if not sums])
        changed: dict[int, dict[str, list[Sums]]] = defaultdict(lambda: defaultdict(list))
        for (run, name, _), sums in blocks.items():
            changed[run][name].append(sums)
        return changed

    def compress(
        self,
        session: Session,
        writes: Writes,
        run: int,
        stored: Mapping[str, Sums],
        apart: Container[str],
    ) -> None:
        """Replaces all the run's rows. Small aggregates share one, unless they must stay `apart`.

        Only `read` sees into that row: `drop`, `first_period` and what `add` returns do not.
        """
        rows: dict[tuple[int, str, int], bytes] = {}
        bundle = {}
        for name, sums in stored.items():
            if name in apart or len(sums.keys) > _MOST_IN_BUNDLE:
                rows |= {(run, name, at): block.compressed() for at, block in sums.blocks()}
            elif sums:
                bundle[name] = sums.to_bytes()
        rows[run, _BUNDLE, 0] = zlib.compress(msgpack.encode(bundle))
        old = session.look_up(self._keys, _ranges(run, map(Periods, stored)))
        writes.add_rows(self._save, [(*key, data) for key, data in rows.items()])
        writes.add_rows(self._delete, [key for key in map(tuple, old) if key not in rows])

    def drop(self, writes: Writes, run: int, doomed: Iterable[Periods]) -> None:
        writes.add_rows(self._drop, _ranges(run, doomed))

    def first_period(self, session: Session, run: int, aggregate: str) -> int | None:
        [(block,)] = session.look_up(self._first, [(run, aggregate)])
        return None if block is None else period_of(block)


CURRENT, OPENING = Stored(tables.sums), Stored(tables.opening_sums)


def opening_sums(session: Session, run: RunRecord, wanted: Sequence[Periods]) -> dict[str, Sums]:
    """The part of the run's sums that its log does not show."""
    found = OPENING.read(session, run.id, wanted)
    for name, sums in CURRENT.read(session, run.id, wanted).items() if run.fully_pruned else ():
        found[name] += sums
    return found
