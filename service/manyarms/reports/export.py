"""The log as rows, a page at a time, so that memory and snapshots stay small."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import orjson

from manyarms.engine.experiment import read_settings
from manyarms.engine.ids import DecisionIds
from manyarms.engine.views import Snapshot, moment
from manyarms.store import Connection, Database, pruning
from manyarms.store import reports as store
from manyarms.store.records import MICROSECONDS, DecisionRecord

_PAGE = 500
# A spreadsheet that splits on semicolons starts a new cell after each.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


class Line(NamedTuple):
    """`plays` adds up to the arms' n, and `reward` times `plays` to their n times q."""

    decision_id: str | None
    time: str
    user_id: str | None
    arm: str
    probability: float | None
    reward: float | None
    plays: int
    slot: int | None


class Export:
    """The sums of pruned decisions, the counted decisions in order, and then the observations."""

    def __init__(
        self,
        database: Database,
        secret: bytes,
        snapshot: Snapshot,
        start: datetime | None,
        end: datetime | None,
    ) -> None:
        self._database = database
        self._ids = DecisionIds(secret)
        self._record = record = snapshot.record
        self._arm_keys = [arm.key for arm in snapshot.arms]
        self._missing = 0.0 if read_settings(record.settings).reward.missing == "zero" else None
        stop = record.last_number + 1
        self._numbers = range(
            _number_at(start) if start else 0, min(stop, _number_at(end)) if end else stop
        )

    def as_csv(self) -> Iterator[bytes]:
        yield _csv([Line._fields])
        for page in self._pages():
            yield _csv(
                line._replace(user_id=_as_text(line.user_id), arm=_as_text(line.arm) or "")
                for line in page
            )

    def as_ndjson(self) -> Iterator[bytes]:
        for page in self._pages():
            yield b"".join(orjson.dumps(line._asdict()) + b"\n" for line in page)

    def _pages(self) -> Iterator[list[Line]]:
        with self._database.read() as connection:
            pruned_to = pruning.pruned_to(connection, self._record.run)
            pruned = pruning.pruned_in(connection, self._record.run, self._numbers)
        yield [
            self._of_plays(sums.number, sums.arm, sums.total / sums.n, sums.n) for sums in pruned
        ]
        for decisions in self._read(partial(_unpruned_decisions, pruned_to)):
            yield [self._of_decision(decision) for decision in decisions if decision.seen]
        for observations in self._read(store.observations_in):
            yield [self._of_plays(o.number, o.arm, o.reward, o.plays) for o in observations]

    def _read(self, query: Any) -> Iterator[list[Any]]:
        numbers, run = self._numbers, self._record.run
        while numbers:
            with self._database.read() as connection:
                if not store.is_live(connection, run):
                    # Breaking the connection is the only way left to say that the file is short.
                    raise RuntimeError("The experiment was reset or deleted during its export")
                page = query(connection, run, numbers, _PAGE)
            if not page:
                return
            yield page
            numbers = range(page[-1].number + 1, numbers.stop)

    def _of_decision(self, decision: DecisionRecord) -> Line:
        reward = self._missing if decision.total is None else decision.total
        return Line(
            self._ids.issue(self._record.id, decision.arm, decision.number),
            _time_of(decision.number),
            decision.user_id,
            self._arm_keys[decision.arm],
            decision.probability,
            reward,
            int(reward is not None),
            decision.slot,
        )

    def _of_plays(self, number: int, arm: int, reward: float, plays: int) -> Line:
        return Line(None, _time_of(number), None, self._arm_keys[arm], None, reward, plays, None)


def _unpruned_decisions(
    pruned_at_first: int, connection: Connection, run: int, numbers: range, limit: int
) -> list[DecisionRecord]:
    if pruning.pruned_to(connection, run) > max(pruned_at_first, numbers.start):
        raise RuntimeError("Decisions were pruned before their export reached them")
    return store.decisions_in(connection, run, numbers, limit)


def _number_at(time: datetime) -> int:
    return round(time.timestamp() * MICROSECONDS)


def _time_of(number: int) -> str:
    return moment(number / MICROSECONDS).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _as_text(text: str | None) -> str | None:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return text and _FORMULA.sub(r"\1'", text)


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue().encode()
