"""The log as rows, a page at a time, so that memory and snapshots stay small."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import orjson

from manyarms.engine import Engine
from manyarms.engine.aggregates import rollups, volume
from manyarms.engine.decisions.history import is_seen, total_of
from manyarms.engine.decisions.ids import DecisionIds
from manyarms.engine.experiments.exclusion import matching
from manyarms.engine.reader import Reader
from manyarms.store import runs, scans
from manyarms.store.database import Snapshot
from manyarms.store.log import Logged
from manyarms.store.records import ALL_NUMBERS, MICROSECONDS
from manyarms.store.sums import OPENING, Periods

_PAGE_SIZE = 2_000
_OBSERVATIONS_AT_ONCE = 10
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
    excluded: Sequence[bool]
    """An excluded decision is no play."""
    metrics: Sequence[Sequence[float | None]]
    """A column for each of the experiment's `metrics`."""

    def rows(self) -> Iterator[tuple[Any, ...]]:
        return zip(*self[:-1], *self.metrics, strict=True)


class Export:
    """The sums of pruned decisions, the counted decisions in order, and then the observations."""

    def __init__(
        self, reader: Reader, engine: Engine, key: str, start: datetime | None, end: datetime | None
    ) -> None:
        self._database = engine.database
        self._issue_id = DecisionIds(engine.secret).issue
        self._experiment = experiment = reader.experiment(key)
        self._metrics = [f"metric.{each.key}" for each in experiment.settings.metrics]
        aggregates = reader.aggregates(experiment.record.run)
        self._run, self._basis = aggregates.run, aggregates.basis
        first, stop = (
            _number_at(start) if start else 0,
            _number_at(end) if end else ALL_NUMBERS.stop,
        )
        self._numbers = range(first, stop)
        # It ends with the decisions there are now, however quickly more come.
        stop = min(stop, scans.highest_number(reader.snapshot, ALL_NUMBERS.stop) + 1)
        busy = volume.busy_numbers(aggregates.one(volume.BY_QUARTER))
        self._ranges = [range(max(each.start, first), min(each.stop, stop)) for each in busy]
        days = Periods(
            rollups.BY_SPAN[rollups.DAY], first / MICROSECONDS, self._numbers.stop / MICROSECONDS
        )
        self._pruned = OPENING.read(reader.snapshot, self._run.id, [days])[days.aggregate]

    def as_csv(self, *, bom: bool = False) -> Iterator[bytes]:
        yield codecs.BOM_UTF8 * bom + _csv([[*Page._fields[:-1], *_as_text(self._metrics)]])
        for page in self._pages():
            excluded: Any = list(map(int, page.excluded))
            safe = page._replace(
                user_id=_as_text(page.user_id), arm=_as_text(page.arm), excluded=excluded
            )
            yield _csv(safe.rows())

    def as_ndjson(self) -> Iterator[bytes]:
        names = [*Page._fields[:-1], *self._metrics]
        return (_ndjson(names, page) for page in self._pages())

    def _pages(self) -> Iterator[Page]:
        yield self._of_plays(list(self._pruned_plays()))
        for numbers in self._ranges:
            while numbers:
                with self._database.read() as snapshot:
                    self._check(snapshot, numbers.start)
                    some = scans.first_range(snapshot, numbers)
                    found, covered = scans.decisions_in(snapshot, [self._run.id], some, _PAGE_SIZE)
                yield self._of_decisions(found)
                numbers = range(covered.stop, numbers.stop)
        numbers = self._numbers
        while numbers:
            with self._database.read() as snapshot:
                self._check(snapshot, ALL_NUMBERS.stop)
                records = scans.observations_in(
                    snapshot, [self._run.id], numbers, _OBSERVATIONS_AT_ONCE
                )
            yield self._of_plays(
                [(each.number, *play) for each in records for play in orjson.loads(each.plays)]
            )
            numbers = range(records[-1].number + 1 if records else numbers.stop, numbers.stop)

    def _check(self, snapshot: Snapshot, next_number: int) -> None:
        """Breaking the connection is the only way left to say that the file is short."""
        run = runs.find(snapshot, [self._run.id]).get(self._run.id)
        if run is None or run.purge_at is not None:
            raise RuntimeError("The experiment was reset or deleted during its export")
        if run.pruned_to > max(self._run.pruned_to, next_number):
            raise RuntimeError("Decisions were pruned before their export reached them")

    def _pruned_plays(self) -> Iterator[tuple[int, int, float, int]]:
        """For each day and arm, the plays that earned nothing and those that earned."""
        days, arms, sums = (
            each.tolist() for each in rollups.rows_of(self._pruned, rollups.Kind.PLAYED)
        )
        for day, arm, (n, total, _, successes) in zip(days, arms, sums, strict=True):
            if failures := round(n - successes):
                yield day * MICROSECONDS, arm, 0.0 if successes else total / failures, failures
            if successes:
                yield day * MICROSECONDS, arm, total / successes, round(successes)

    def _of_decisions(self, found: Sequence[Logged]) -> Page:
        known, exclusions = self._experiment.arms, self._experiment.exclusions
        # A decision for an arm that has been added since is too new for this export.
        counted = [each for each in found if is_seen(each) and each.decision.arm < len(known)]
        decisions, in_force = [each.decision for each in counted], self._basis.exclusions
        missing = 0.0 if self._basis.missing_is_zero else None
        rewards = [missing if total is None else total for total in map(total_of, counted)]
        excluded = [
            bool(in_force) and not in_force.isdisjoint(matching(exclusions, each))
            for each in decisions
        ]
        return Page(
            [self._issue_id(known[each.arm].record, each.number) for each in decisions],
            _times([each.number for each in decisions]),
            [each.user_id for each in decisions],
            [known[each.arm].key for each in decisions],
            [each.probability for each in decisions],
            rewards,
            [
                int(reward is not None and not out)
                for reward, out in zip(rewards, excluded, strict=True)
            ],
            [each.slot for each in decisions],
            excluded,
            [
                [total_of(each, metric) or 0.0 for each in counted]
                for metric in range(1, len(self._metrics) + 1)
            ],
        )

    def _of_plays(self, rows: Sequence[Sequence[Any]]) -> Page:
        known = self._experiment.arms
        numbers, arms, rewards, plays = _columns([row for row in rows if row[1] < len(known)], 4)
        blank, keys = [None] * len(arms), [known[arm].key for arm in arms]
        return Page(
            blank,
            _times(numbers),
            blank,
            keys,
            blank,
            rewards,
            plays,
            blank,
            [False] * len(arms),
            [blank] * len(self._metrics),
        )


def _columns(rows: Sequence[Sequence[Any]], width: int) -> list[Sequence[Any]]:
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


def _ndjson(names: Sequence[str], page: Page) -> bytes:
    dumps, newline, rows = orjson.dumps, orjson.OPT_APPEND_NEWLINE, page.rows()
    return b"".join([dumps(dict(zip(names, row, strict=True)), option=newline) for row in rows])
