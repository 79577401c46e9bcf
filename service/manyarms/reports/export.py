"""The log as rows, a page at a time, so that memory and snapshots stay small."""

import math
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, compress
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
from manyarms.reports.formats import Page, times
from manyarms.reports.search import tagged
from manyarms.store import runs, scans
from manyarms.store.database import Snapshot
from manyarms.store.records import ALL_NUMBERS, MICROSECONDS, DecisionRecord, History, OutcomeRecord
from manyarms.store.sums import Periods, opening_sums
from manyarms.writer.reader import Reader

_PAGE_SIZE = 2_000
_OBSERVATIONS_AT_ONCE = 10
"""Each record is a whole request, which may hold many thousands of rows."""


class Export:
    """It ends with what the `reader` sees, however quickly more comes. Its pages outlast that."""

    def __init__(self, reader: Reader, engine: Engine, key: str, tag: str | None = None) -> None:
        self._reader, self._database = reader, engine.database
        self._issue_id = DecisionIds(engine.secret).issue
        self._experiment = reader.experiment(key)
        # An arm that is added later is too new for this export.
        self._arms: Container[int] = range(len(self._experiment.arms))
        if tag is not None:
            self._arms = {arm.position for arm in tagged(reader, self._experiment, tag)}
        self._aggregates = reader.aggregates(self._experiment.record.run)
        self._run = self._aggregates.run

    def decisions(self, start: float, end: float) -> Iterator[Page]:
        """The sums of pruned decisions, the counted decisions in order, and then the observations.

        `plays` adds up to the arms' n, and `reward` times `plays` to their n times q.
        """
        first, stop = (round(min(time * MICROSECONDS, ALL_NUMBERS.stop)) for time in (start, end))
        logged_to = min(stop, scans.highest_number(self._reader.snapshot, ALL_NUMBERS.stop) + 1)
        busy = volume.busy_numbers(self._aggregates.one(volume.BY_QUARTER))
        spans = (range(max(span.start, first), min(span.stop, logged_to)) for span in busy)
        pruned = self._of_plays(list(self._pruned_plays(first, stop)))
        logged = chain.from_iterable(map(self._decisions_in, spans))
        return chain([pruned], logged, self._observations_in(range(first, stop)))

    def rewards(self, start: float, end: float) -> Iterator[Page]:
        """In order of arrival. `outcomes.close_before` says why none is missed."""
        latest = scans.latest_arrival(self._reader.snapshot, self._run.id)
        return self._rewards_in(start, min(end, math.nextafter(latest, math.inf)))

    @contextmanager
    def _reading(self, next_number: int) -> Iterator[Snapshot]:
        """The status is already sent, so only a broken connection can say that rows are lost."""
        with self._database.read() as snapshot:
            run = runs.find(snapshot, [self._run.id]).get(self._run.id)
            if run is None or run.purge_at is not None:
                raise RuntimeError("The experiment was reset or deleted during its export")
            if run.pruned_to > max(self._run.pruned_to, next_number):
                raise RuntimeError("Decisions were pruned before their export reached them")
            yield snapshot

    def _pruned_plays(self, first: int, stop: int) -> Iterator[tuple[int, int, float, int]]:
        """For each day and arm, the plays that earned nothing and those that earned."""
        wanted = Periods(rollups.BY_SPAN[DAY], first / MICROSECONDS, stop / MICROSECONDS)
        pruned = opening_sums(self._reader.snapshot, self._run, [wanted])[wanted.aggregate]
        columns = (column.tolist() for column in rollups.rows_of(pruned, rollups.Kind.PLAYED))
        for day, arm, (n, total, _, successes) in zip(*columns, strict=True):
            if failures := round(n - successes):
                yield day * MICROSECONDS, arm, 0.0 if successes else total / failures, failures
            if successes:
                yield day * MICROSECONDS, arm, total / successes, round(successes)

    def _decisions_in(self, numbers: range) -> Iterator[Page]:
        while numbers:
            with self._reading(numbers.start) as snapshot:
                some = scans.first_range(snapshot, numbers)
                found, covered = scans.decisions_in(snapshot, [self._run.id], some, _PAGE_SIZE)
            yield self._of_decisions(found)
            numbers = range(covered.stop, numbers.stop)

    def _observations_in(self, numbers: range) -> Iterator[Page]:
        while numbers:
            with self._reading(ALL_NUMBERS.stop) as snapshot:
                found = scans.observations_in(
                    snapshot, [self._run.id], numbers, _OBSERVATIONS_AT_ONCE
                )
            rows = [(one.number, *play) for one in found for play in orjson.loads(one.plays)]
            yield self._of_plays(rows)
            numbers = range(found[-1].number + 1 if found else numbers.stop, numbers.stop)

    def _rewards_in(self, start: float, end: float) -> Iterator[Page]:
        after, window = (start, -1, -1), self._experiment.settings.reward.window_seconds
        while True:
            with self._reading(int((after[0] - window) * MICROSECONDS)) as snapshot:
                found = scans.rewards_after(snapshot, self._run.id, after, end, _PAGE_SIZE)
            yield self._of_rewards(found)
            if len(found) < _PAGE_SIZE:
                return
            _, last = found[-1]
            after = last.arrived_at or 0.0, last.number, last.ordinal

    def _of_decisions(self, found: Sequence[History]) -> Page:
        counted = [one for one in found if is_seen(one) and one.decision.arm in self._arms]
        decisions = [history.decision for history in counted]
        missing = 0.0 if self._aggregates.basis.missing_is_zero else None
        rewards = [missing if total is None else total for total in map(total_of, counted)]
        excluded = self._excluded(decisions)
        page: Page = {
            "decision_id": self._ids(decisions),
            "time": times([decision.number for decision in decisions]),
            **self._users_and_arms(decisions),
            "probability": [decision.probability for decision in decisions],
            "reward": rewards,
            "plays": [
                int(reward is not None and not out)
                for reward, out in zip(rewards, excluded, strict=True)
            ],
            "slot": [decision.slot for decision in decisions],
            "excluded": excluded,
        }
        settings, metrics = self._experiment.settings, self._experiment.wanted_basis(()).metrics
        tallied = [(one.decision.time, tally_of(one, ())) for one in counted] if metrics else []
        for number, basis in enumerate(metrics, 1):
            name = f"metric.{settings.metric_keys[number]}"
            measure = basis.measure_of(number)
            page[name] = [self._total(*pair, basis, measure) for pair in tallied]
            if basis.per:
                page[f"{name}/per"] = [self._total(*pair, basis, basis.per) for pair in tallied]
        contexts = [orjson.loads(one.context or "{}") for one in decisions]
        for name in settings.attributes:
            page[f"context.{name}"] = [context.get(name) for context in contexts]
        return page

    def _total(self, time: float, tally: Tally, basis: Basis, measure: Measure) -> float | None:
        """None for a decision that the metric does not cover, or not yet."""
        age = basis.entry_seconds
        if tally.time < basis.since or (age and time >= self._reader.now - age):
            return None
        return rewards.total if (rewards := tally.measured(measure).rewards) else 0.0

    def _of_plays(self, rows: Sequence[Sequence[Any]]) -> Page:
        """They have the columns of decisions, most of which stay empty."""
        rows = [row for row in rows if row[1] in self._arms]
        numbers, arms, rewards, plays = zip(*rows, strict=True) if rows else [()] * 4
        return {
            **dict.fromkeys(self._of_decisions([]), [None] * len(rows)),
            "time": times(numbers),
            "arm": [self._experiment.arms[arm].key for arm in arms],
            "reward": rewards,
            "plays": plays,
            "excluded": [False] * len(rows),
        }

    def _of_rewards(self, found: Sequence[tuple[DecisionRecord, OutcomeRecord]]) -> Page:
        metrics = self._experiment.settings.event_names
        # Metrics that have been added since are too new for this export.
        found = [(d, r) for d, r in found if d.arm in self._arms and r.metric < len(metrics)]
        decisions, rewards = [d for d, _ in found], [r for _, r in found]
        return {
            "decision_id": self._ids(decisions),
            "time": times([round((r.time or d.time) * MICROSECONDS) for d, r in found]),
            "arrived_at": times([round((r.arrived_at or 0) * MICROSECONDS) for r in rewards]),
            **self._users_and_arms(decisions),
            "metric": [metrics[reward.metric] for reward in rewards],
            "reward": [reward.amount for reward in rewards],
            "total": [reward.total for reward in rewards],
            "event_id": [as_sent(reward.event_id) for reward in rewards],
            "refunds": [reward.refunds for reward in rewards],
            "excluded": self._excluded(decisions),
            "value": [reward.sent for reward in rewards],
        }

    def _ids(self, decisions: Sequence[DecisionRecord]) -> list[str]:
        arms = self._experiment.arms
        return [self._issue_id(arms[one.arm].record, one.number) for one in decisions]

    def _users_and_arms(self, decisions: Sequence[DecisionRecord]) -> Page:
        arms = self._experiment.arms
        return {
            "user_id": [decision.sent_as or decision.user_id for decision in decisions],
            "arm": [arms[decision.arm].key for decision in decisions],
        }

    def _excluded(self, decisions: Sequence[DecisionRecord]) -> list[bool]:
        in_force, rules = self._aggregates.basis.exclusions, self._experiment.exclusions
        return [bool(in_force and in_force.intersection(matching(rules, one))) for one in decisions]


def without_excluded(page: Page) -> Page:
    kept = [not flag for flag in page["excluded"]]
    return {name: list(compress(column, kept)) for name, column in page.items()}
