"""The log as rows, a page at a time, so that memory and snapshots stay small."""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from datetime import datetime
from itertools import compress
from typing import Any

import orjson

from manyarms.aggregates import rollups, volume
from manyarms.domain.basis import Basis, Measure
from manyarms.domain.events import as_sent
from manyarms.domain.exclusion import matching
from manyarms.domain.history import is_seen, tally_of, total_of
from manyarms.domain.ids import DecisionIds
from manyarms.domain.tallies import Tally
from manyarms.durations import DAY
from manyarms.operations.engine import Engine
from manyarms.reports.formats import Kind, Page, Table, times
from manyarms.reports.tags import tagged
from manyarms.store import runs, scans
from manyarms.store.database import Snapshot
from manyarms.store.records import ALL_NUMBERS, MICROSECONDS, DecisionRecord, History, OutcomeRecord
from manyarms.store.sums import Periods, opening_sums
from manyarms.writer.reader import Reader

_PAGE_SIZE = 2_000
_OBSERVATIONS_AT_ONCE = 10
"""Each record is a whole request, which may hold many thousands of rows."""


class _Export(ABC):
    def __init__(
        self,
        reader: Reader,
        engine: Engine,
        key: str,
        start: datetime | None,
        end: datetime | None,
        tag: str | None = None,
    ) -> None:
        self._database = engine.database
        self._issue_id = DecisionIds(engine.secret).issue
        self._experiment = reader.experiment(key)
        # An arm that is added later is too new for this export.
        self._arms: Container[int] = range(len(self._experiment.arms))
        if tag is not None:
            self._arms = {arm.position for arm in tagged(reader, self._experiment, tag)}
        self._aggregates = reader.aggregates(self._experiment.record.run)
        self._run, self._basis = self._aggregates.run, self._aggregates.basis
        self._prepare(reader, start, end)

    @abstractmethod
    def _prepare(self, reader: Reader, start: datetime | None, end: datetime | None) -> None:
        """Fixes the columns and the range of rows, on the snapshot that the export starts on."""

    def _check(self, snapshot: Snapshot, next_number: int) -> None:
        """The status is already sent, so only a broken connection can say that rows are lost."""
        run = runs.find(snapshot, [self._run.id]).get(self._run.id)
        if run is None or run.purge_at is not None:
            raise RuntimeError("The experiment was reset or deleted during its export")
        if run.pruned_to > max(self._run.pruned_to, next_number):
            raise RuntimeError("Decisions were pruned before their export reached them")

    def _ids(self, decisions: Sequence[DecisionRecord]) -> list[str]:
        known = self._experiment.arms
        return [
            self._issue_id(known[decision.arm].record, decision.number) for decision in decisions
        ]

    def _excluded(self, decisions: Sequence[DecisionRecord]) -> list[bool]:
        exclusions, in_force = self._experiment.exclusions, self._basis.exclusions
        return [
            bool(in_force) and not in_force.isdisjoint(matching(exclusions, decision))
            for decision in decisions
        ]


class DecisionTable(_Export):
    """The sums of pruned decisions, the counted decisions in order, and then the observations.

    `plays` adds up to the arms' n, and `reward` times `plays` to their n times q.
    """

    def _prepare(self, reader: Reader, start: datetime | None, end: datetime | None) -> None:
        settings = self._experiment.settings
        self._attributes, self._now = settings.attributes, reader.now
        self._measures: dict[str, tuple[Basis, Measure]] = {}
        for number, basis in enumerate(self._experiment.wanted_basis(()).metrics, 1):
            name = f"metric.{settings.metric_keys[number]}"
            self._measures[name] = basis, basis.measure_of(number)
            if basis.per:
                self._measures[f"{name}/per"] = basis, basis.per
        self.columns: dict[str, Kind] = {
            "decision_id": "own",
            "time": "own",
            "user_id": "text",
            "arm": "text",
            "probability": "own",
            "reward": "own",
            "plays": "own",
            "slot": "own",
            "excluded": "flag",
            **dict.fromkeys(self._measures, "own"),
            **{f"context.{name}": "json" for name in self._attributes},
        }
        first = _number_at(start) if start else 0
        stop = _number_at(end) if end else ALL_NUMBERS.stop
        self._numbers = range(first, stop)
        # The export ends with the decisions there are now, however quickly more come.
        stop = min(stop, scans.highest_number(reader.snapshot, ALL_NUMBERS.stop) + 1)
        busy = volume.busy_numbers(self._aggregates.one(volume.BY_QUARTER))
        self._ranges = [range(max(span.start, first), min(span.stop, stop)) for span in busy]
        days = Periods(
            rollups.BY_SPAN[DAY], first / MICROSECONDS, self._numbers.stop / MICROSECONDS
        )
        self._pruned = opening_sums(reader.snapshot, self._run, [days])[days.aggregate]

    def pages(self) -> Iterator[Page]:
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
                [
                    (record.number, *play)
                    for record in records
                    for play in orjson.loads(record.plays)
                ]
            )
            numbers = range(records[-1].number + 1 if records else numbers.stop, numbers.stop)

    def _pruned_plays(self) -> Iterator[tuple[int, int, float, int]]:
        """For each day and arm, the plays that earned nothing and those that earned."""
        days, arms, sums = (
            column.tolist() for column in rollups.rows_of(self._pruned, rollups.Kind.PLAYED)
        )
        for day, arm, (n, total, _, successes) in zip(days, arms, sums, strict=True):
            if failures := round(n - successes):
                yield day * MICROSECONDS, arm, 0.0 if successes else total / failures, failures
            if successes:
                yield day * MICROSECONDS, arm, total / successes, round(successes)

    def _of_decisions(self, found: Sequence[History]) -> Page:
        known = self._experiment.arms
        counted = [
            logged for logged in found if is_seen(logged) and logged.decision.arm in self._arms
        ]
        decisions = [logged.decision for logged in counted]
        missing = 0.0 if self._basis.missing_is_zero else None
        rewards = [missing if total is None else total for total in map(total_of, counted)]
        excluded = self._excluded(decisions)
        tallies = [tally_of(logged, ()) for logged in counted] if self._measures else []
        contexts: list[dict[str, Any]] = [
            orjson.loads(decision.context) if decision.context else {} for decision in decisions
        ]
        return [
            self._ids(decisions),
            times([decision.number for decision in decisions]),
            [decision.user_id for decision in decisions],
            [known[decision.arm].key for decision in decisions],
            [decision.probability for decision in decisions],
            rewards,
            [
                int(reward is not None and not out)
                for reward, out in zip(rewards, excluded, strict=True)
            ],
            [decision.slot for decision in decisions],
            excluded,
            *(
                [self._total(*pair, *column) for pair in zip(decisions, tallies, strict=True)]
                for column in self._measures.values()
            ),
            *([context.get(name) for context in contexts] for name in self._attributes),
        ]

    def _total(
        self, decision: DecisionRecord, tally: Tally, basis: Basis, measure: Measure
    ) -> float | None:
        """None for a decision that the metric does not cover, or not yet."""
        age = basis.entry_seconds
        if tally.time < basis.since or (age and decision.time >= self._now - age):
            return None
        return rewards.total if (rewards := tally.measured(measure).rewards) else 0.0

    def _of_plays(self, rows: Sequence[Sequence[Any]]) -> Page:
        known = self._experiment.arms
        rows = [row for row in rows if row[1] in self._arms]
        numbers, arms, rewards, plays = zip(*rows, strict=True) if rows else [()] * 4
        filled: dict[str, Sequence[Any]] = {
            "time": times(numbers),
            "arm": [known[arm].key for arm in arms],
            "reward": rewards,
            "plays": plays,
            "excluded": [False] * len(rows),
        }
        return [filled.get(name, [None] * len(rows)) for name in self.columns]


class RewardTable(_Export):
    """The rewards in order of arrival. `outcomes.close_before` says why none is missed."""

    def _prepare(self, reader: Reader, start: datetime | None, end: datetime | None) -> None:
        self.columns: dict[str, Kind] = {
            "decision_id": "own",
            "time": "own",
            "arrived_at": "own",
            "user_id": "text",
            "arm": "text",
            "metric": "text",
            "reward": "own",
            "total": "own",
            "event_id": "text",
            "refunds": "text",
            "excluded": "flag",
            "value": "own",
        }
        self._start = start.timestamp() if start else 0.0
        # The export ends with the rewards there are now, however quickly more come.
        latest = scans.latest_arrival(reader.snapshot, self._run.id)
        self._end = min(end.timestamp() if end else math.inf, math.nextafter(latest, math.inf))

    def pages(self) -> Iterator[Page]:
        after, window = (self._start, -1, -1), self._experiment.settings.reward.window_seconds
        while True:
            with self._database.read() as snapshot:
                self._check(snapshot, int((after[0] - window) * MICROSECONDS))
                found = scans.rewards_after(snapshot, self._run.id, after, self._end, _PAGE_SIZE)
            yield self._of_rewards(found)
            if len(found) < _PAGE_SIZE:
                return
            _, last = found[-1]
            after = last.arrived_at or 0.0, last.number, last.ordinal

    def _of_rewards(self, found: Sequence[tuple[DecisionRecord, OutcomeRecord]]) -> Page:
        known, metrics = self._experiment.arms, self._experiment.settings.event_names
        # Metrics that have been added since are too new for this export.
        found = [(d, r) for d, r in found if d.arm in self._arms and r.metric < len(metrics)]
        decisions, rewards = [d for d, _ in found], [r for _, r in found]
        return [
            self._ids(decisions),
            times([round((r.time or d.time) * MICROSECONDS) for d, r in found]),
            times([round((reward.arrived_at or 0) * MICROSECONDS) for reward in rewards]),
            [decision.user_id for decision in decisions],
            [known[decision.arm].key for decision in decisions],
            [metrics[reward.metric] for reward in rewards],
            [reward.amount for reward in rewards],
            [reward.total for reward in rewards],
            [as_sent(reward.event_id) for reward in rewards],
            [reward.refunds for reward in rewards],
            self._excluded(decisions),
            [reward.sent for reward in rewards],
        ]


class WithoutExcluded:
    def __init__(self, table: Table) -> None:
        self._table, self.columns = table, table.columns

    def pages(self) -> Iterator[Page]:
        for page in self._table.pages():
            kept = [not flag for flag in page[list(self.columns).index("excluded")]]
            yield [list(compress(column, kept)) for column in page]


def _number_at(time: datetime) -> int:
    return round(time.timestamp() * MICROSECONDS)
