"""The log as rows, a page at a time, so that memory and snapshots stay small."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson

from manyarms.engine.ids import DecisionIds
from manyarms.reports.outline import Outline
from manyarms.store import Connection, Database, pruning
from manyarms.store import reports as store
from manyarms.store.database import Rows
from manyarms.store.records import MICROSECONDS

_PAGE_SIZE = 1_000
# A spreadsheet that splits on semicolons starts a new cell after each.
_BEFORE_FORMULA = re.compile(r";(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


class Page(NamedTuple):
    """Columns, since working through one of those costs far less than a call for each row.

    `plays` adds up to the arms' n, and `reward` times `plays` to their n times q.
    """

    decision_id: Sequence[str | None]
    time: Sequence[str]
    user_id: Sequence[str | None]
    arm: Sequence[str | None]
    probability: Sequence[float | None]
    reward: Sequence[float | None]
    plays: Sequence[int]
    slot: Sequence[int | None]


class Export:
    """The sums of pruned decisions, the counted decisions in order, and then the observations."""

    def __init__(
        self,
        database: Database,
        secret: bytes,
        outline: Outline,
        start: datetime | None,
        end: datetime | None,
    ) -> None:
        self._database = database
        self._issue_id = DecisionIds(secret).issue
        self._arms = outline.arms
        self._run = outline.record.run
        self._arm_keys = outline.arm_keys
        self._missing = 0.0 if outline.settings.reward.missing == "zero" else None
        stop = outline.record.last_number + 1
        self._numbers = range(
            _number_at(start) if start else 0, min(stop, _number_at(end)) if end else stop
        )

    def as_csv(self) -> Iterator[bytes]:
        yield _csv([Page._fields])
        for page in self._pages():
            safe = page._replace(user_id=_as_text(page.user_id), arm=_as_text(page.arm))
            yield _csv(zip(*safe, strict=True))

    def as_ndjson(self) -> Iterator[bytes]:
        return map(_ndjson, self._pages())

    def _pages(self) -> Iterator[Page]:
        with self._database.read() as connection:
            pruned_to = pruning.pruned_to(connection, self._run)
            pruned = pruning.pruned_in(connection, self._run, self._numbers)
        yield self._of_plays(
            [(sums.number, sums.arm, sums.total / sums.n, sums.n) for sums in pruned]
        )
        yield from map(self._of_decisions, self._read(partial(_unpruned_decisions, pruned_to)))
        yield from map(self._of_plays, self._read(store.observations_in))

    def _read(self, query: Callable[[Connection, int, range, int], Rows]) -> Iterator[Rows]:
        numbers = self._numbers
        while numbers:
            with self._database.read() as connection:
                if not store.is_live(connection, self._run):
                    # Breaking the connection is the only way left to say that the file is short.
                    raise RuntimeError("The experiment was reset or deleted during its export")
                rows = query(connection, self._run, numbers, _PAGE_SIZE)
            if not rows:
                return
            yield rows
            numbers = range(rows[-1][0] + 1, numbers.stop)

    def _of_decisions(self, rows: Rows) -> Page:
        counted = [row for row in rows if row[-1]]
        numbers, arms, user_ids, probabilities, totals, slots, _ = _columns(counted, 7)
        rewards = [self._missing if total is None else total for total in totals]
        return Page(
            list(map(self._issue_id, [self._arms[arm] for arm in arms], numbers)),
            _times(numbers),
            user_ids,
            [self._arm_keys[arm] for arm in arms],
            probabilities,
            rewards,
            [0 if reward is None else 1 for reward in rewards],
            slots,
        )

    def _of_plays(self, rows: Rows) -> Page:
        numbers, arms, rewards, plays = _columns(rows, 4)
        blank, keys = [None] * len(rows), [self._arm_keys[arm] for arm in arms]
        return Page(blank, _times(numbers), blank, keys, blank, rewards, plays, blank)


def _unpruned_decisions(
    pruned_at_first: int, connection: Connection, run: int, numbers: range, limit: int
) -> Rows:
    if pruning.pruned_to(connection, run) > max(pruned_at_first, numbers.start):
        raise RuntimeError("Decisions were pruned before their export reached them")
    return store.decisions_in(connection, run, numbers, limit)


def _columns(rows: Rows, width: int) -> list[Sequence[Any]]:
    return list(zip(*rows, strict=True)) or [()] * width


def _number_at(time: datetime) -> int:
    return round(time.timestamp() * MICROSECONDS)


def _times(numbers: Sequence[int]) -> list[str]:
    moments = np.array(numbers, np.int64).view("datetime64[us]")
    texts: list[str] = np.datetime_as_string(moments, timezone="UTC").tolist()
    return texts


def _as_text(cells: Sequence[str | None]) -> Sequence[str | None]:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    if not _BEFORE_FORMULA.search(";" + ";".join(filter(None, cells))):
        return cells
    return [cell and _BEFORE_FORMULA.sub(";'", f";{cell}")[1:] for cell in cells]


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue().encode()


def _ndjson(page: Page) -> bytes:
    names, dumps, newline = page._fields, orjson.dumps, orjson.OPT_APPEND_NEWLINE
    rows = zip(*page, strict=True)
    return b"".join([dumps(dict(zip(names, row, strict=True)), option=newline) for row in rows])
