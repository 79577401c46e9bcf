"""Takes back choices that were committed after their caller had been given a degraded answer."""

import time
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from manyarms.engine.decisions.history import tally_of
from manyarms.engine.experiments.experiment import Experiment
from manyarms.engine.writer.transaction import Granted, Transaction
from manyarms.store import caps, log, scans
from manyarms.store.log import Logged
from manyarms.store.records import DecisionRecord, OutcomeRecord

# A commit that was cut off may still be waiting in a server that has frozen.
_LOOKS_AFTER_DOUBT = (0, 1, 5, 30)


class _Withdrawal(NamedTuple):
    experiment: Experiment
    row: DecisionRecord | OutcomeRecord
    due_at: float


class Withdrawals:
    """Any thread may add. The writer carries them out before it does anything else."""

    def __init__(self) -> None:
        self._arrivals: deque[tuple[Granted, bool]] = deque()
        self._pending: list[_Withdrawal] = []
        self._looked_at = 0.0

    def add(
        self, granted: Granted, *, delivered: Iterable[Any] = (), in_doubt: bool = False
    ) -> None:
        """`delivered` holds the outcomes of jobs that were answered in time."""
        slates = (each for job in delivered if isinstance(job, list) for each in job)
        kept = {
            each["decision_id"]
            for slate in slates
            if isinstance(slate, list)
            for each in slate
            if isinstance(each, dict)
        }
        if unwanted := {id_: grant for id_, grant in granted.items() if id_ not in kept}:
            self._arrivals.append((unwanted, in_doubt))

    def are_due(self) -> bool:
        if not (self._arrivals or self._pending):
            return False
        self._looked_at = now = time.monotonic()
        while self._arrivals:
            granted, in_doubt = self._arrivals.popleft()
            self._pending += [
                _Withdrawal(experiment, row, now + delay)
                for experiment, row in granted.values()
                for delay in (_LOOKS_AFTER_DOUBT if in_doubt else [0])
            ]
        return any(each.due_at <= now for each in self._pending)

    def carry_out(self, transaction: Transaction) -> list[Any]:
        due = {(e.row.number, e.row.run): e for e in self._pending if e.due_at <= self._looked_at}
        for logged in log.by_number(transaction.session, due):
            experiment, row, _ = due[logged.decision.number, logged.decision.run]
            # A decision that has had another outcome has reached its user after all.
            if logged.outcomes == [row]:
                _withdraw_sighting(transaction, experiment, logged)
            elif logged.decision == row and not logged.outcomes:
                _withdraw_decision(transaction, experiment, logged)
        return []

    def confirm(self) -> None:
        self._pending = [each for each in self._pending if each.due_at > self._looked_at]


def _withdraw_sighting(transaction: Transaction, experiment: Experiment, logged: Logged) -> None:
    transaction.writes.add(log.DELETE_OUTCOMES, [logged.decision])
    scans.require_unchanged(transaction.writes, [logged])
    unseen, exclusions = Logged(logged.decision, []), experiment.exclusions
    transaction.record(experiment, [tally_of(logged, exclusions, -1), tally_of(unseen, exclusions)])


def _withdraw_decision(transaction: Transaction, experiment: Experiment, logged: Logged) -> None:
    decision = logged.decision
    scans.delete(transaction.writes, [logged])
    transaction.record(experiment, [tally_of(logged, experiment.exclusions, -1)])
    if experiment.arms[decision.arm].capped:
        for day in (caps.ALL_DAYS, experiment.schedule(decision.time).date):
            transaction.writes.add_rows(caps.GIVE_BACK, [(experiment.record.id, decision.arm, day)])
        if live := transaction.state.cache.by_run.get(decision.run):
            live.forget_stored_caps()
