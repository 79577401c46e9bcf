"""Commits a batch of jobs together. It runs on the one thread that writes."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from manyarms.engine.decisions.choosing import choose
from manyarms.engine.decisions.withdrawals import Withdrawals
from manyarms.engine.rewards.applying import apply_all
from manyarms.engine.writer.retries import Retry, Unfinished
from manyarms.engine.writer.state import WriterState
from manyarms.engine.writer.transaction import Granted, Transaction
from manyarms.errors import DatabaseAway, InternalError, Overloaded, Problem
from manyarms.store import Database
from manyarms.store.bulk import Conflict
from manyarms.store.database import WritingSession, away
from manyarms.telemetry.metrics import Metrics

Handler = Callable[[Transaction, Sequence[Any]], Sequence[Any]]
"""Serves many items at once, and returns an outcome for each. It may be called again."""

_MOST_ATTEMPTS = 50

logger = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class Job:
    handler: Handler
    items: Sequence[Any]
    timeout: float
    """It fails once one call to the database has taken this many seconds."""
    alone: bool
    answer: asyncio.Future[Sequence[Any]]


class Served(NamedTuple):
    outcomes: list[Sequence[Any] | Problem]
    """For each job."""
    granted: Granted


class Writer:
    def __init__(
        self, database: Database, state: WriterState, clock: Callable[[], float], metrics: Metrics
    ) -> None:
        self.database = database
        self.withdrawals = Withdrawals()
        self.healthy = True
        """Whether the last commit reached the database."""
        self._state = state
        self._clock = clock
        self._metrics = metrics

    def serve(self, jobs: Sequence[Job], before_sync: Callable[[], None]) -> Served:
        started = time.perf_counter()
        try:
            with self.database.write() as session:
                if self._state.journal.in_doubt:
                    self._state.follow(session)
                if self.withdrawals.are_due():
                    self._commit(session, self.withdrawals.carry_out, lambda: None)
                    self.withdrawals.confirm()
                served = self._commit(session, lambda t: _run(t, jobs), before_sync)
        except DatabaseAway as error:
            if self.healthy:
                # Later lines may quote the statement.
                cause = str(error.__cause__).partition("\n")[0]
                logger.error("The database is unavailable: %s", cause)
            self.healthy = False
            return Served([away() for _ in jobs], {})
        except Exception as error:
            return self._fail(jobs, error, before_sync)
        if not self.healthy:
            logger.info("The database is back")
        self.healthy = True
        if size := _traffic_in(jobs, served):
            self._metrics.commit_seconds.observe(time.perf_counter() - started)
            self._metrics.batch_size.observe(size)
        return served

    def _commit(
        self,
        session: WritingSession,
        work: Callable[[Transaction], Any],
        before_sync: Callable[[], None],
    ) -> Served:
        state = self._state
        for _ in range(_MOST_ATTEMPTS):
            state.set_clock(now := self._clock())
            transaction = Transaction(session, state, now)
            try:
                outcomes = work(transaction)
                transaction.commit(before_sync)
                return Served(outcomes, transaction.granted)
            except Conflict:
                transaction.roll_back()
                self._catch_up(transaction)
            except BaseException:
                transaction.roll_back()
                state.journal.doubt()
                self.withdrawals.add(transaction.granted, in_doubt=True)
                raise
        raise Conflict

    def _catch_up(self, failed: Transaction) -> None:
        state, opened = self._state, list(failed.opened())
        state.numbers.move_aside()
        state.follow(failed.session)
        for experiment in opened:
            experiment.read_caps(failed.session)
        state.refresh(failed.session, opened)

    def _fail(
        self, jobs: Sequence[Job], error: Exception, before_sync: Callable[[], None]
    ) -> Served:
        if len(jobs) > 1:
            # One at a time, so that the job at fault fails alone.
            parts = [self.serve([job], before_sync) for job in jobs]
            granted = {id_: row for part in parts for id_, row in part.granted.items()}
            return Served([part.outcomes[0] for part in parts], granted)
        if isinstance(error, Conflict):
            return Served([Overloaded("Other replicas kept writing first. Try again.")], {})
        logger.error("A request failed, and nothing of it was saved", exc_info=error)
        return Served(
            [InternalError("The service hit a fault, and saved nothing. See its log.")], {}
        )


def _traffic_in(jobs: Sequence[Job], served: Served) -> int:
    """How many choices and rewards were answered. Chores would drown them in the metrics."""
    size = 0
    for job, outcomes in zip(jobs, served.outcomes, strict=True):
        if job.handler is choose or job.handler is apply_all:
            size += len(job.items)
            if type(outcomes) is Unfinished:
                size -= sum(isinstance(each, Retry) for each in outcomes)
    return size


def _run(transaction: Transaction, jobs: Sequence[Job]) -> list[Sequence[Any]]:
    by_handler: defaultdict[Handler, list[Job]] = defaultdict(list)
    for job in jobs:
        # One that has been answered already must leave no trace.
        if not job.answer.done():
            by_handler[job.handler].append(job)
    outcomes: dict[Job, Sequence[Any]] = {}
    for handler, group in by_handler.items():
        served, start = handler(transaction, [item for job in group for item in job.items]), 0
        for job in group:
            outcomes[job] = served[start : (start := start + len(job.items))]
    if transaction.has_retries:
        return [Unfinished(outcomes.get(job, ())) for job in jobs]
    return [outcomes.get(job, ()) for job in jobs]
