"""Commits a batch of jobs in one transaction. It runs on the one thread that writes."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from manyarms.engine.transaction import Transaction
from manyarms.engine.workspace import Reference, Workspace
from manyarms.errors import DatabaseAway, InternalError, Problem
from manyarms.metrics import Metrics
from manyarms.store import Database
from manyarms.store.database import away

Handler = Callable[[Transaction, Sequence[Any]], Sequence[Any]]
"""Serves many items at once, and returns an outcome for each."""
Outcomes = Sequence[Any] | Problem

logger = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class Job:
    handler: Handler
    items: Sequence[Any]
    experiments: Collection[Reference]
    patience: float
    """It fails once one call to the database has taken this many seconds."""
    alone: bool
    answer: asyncio.Future[Sequence[Any]]


class Writer:
    def __init__(
        self, database: Database, workspace: Workspace, clock: Callable[[], float], metrics: Metrics
    ) -> None:
        self.database = database
        self.healthy = True
        """Whether the last transaction reached the database."""
        self._workspace = workspace
        self._clock = clock
        self._metrics = metrics

    def serve(self, jobs: Sequence[Job], before_commit: Callable[[], None]) -> list[Outcomes]:
        started = time.perf_counter()
        try:
            outcomes = self._commit(jobs, before_commit)
        except DatabaseAway as error:
            if self.healthy:
                # Later lines may quote the statement, and with it user ids.
                cause = str(error.__cause__).partition("\n")[0]
                logger.error("The database is unavailable: %s", cause)
            self.healthy = False
            return [away() for _ in jobs]
        except Exception:
            if len(jobs) > 1:
                # One at a time, so that the job at fault fails alone.
                return [self.serve([job], before_commit)[0] for job in jobs]
            logger.exception("A request failed, and nothing of it was saved")
            return [InternalError("The service hit a fault, and saved nothing. See its log.")]
        if not self.healthy:
            logger.info("The database is back")
        self.healthy = True
        self._metrics.commit_seconds.observe(time.perf_counter() - started)
        return outcomes

    def _commit(self, jobs: Sequence[Job], before_commit: Callable[[], None]) -> list[Outcomes]:
        by_handler: defaultdict[Handler, list[Job]] = defaultdict(list)
        for job in jobs:
            by_handler[job.handler].append(job)
        outcomes: dict[Job, Outcomes] = {}
        transaction = None
        try:
            with self.database.write() as session:
                transaction = Transaction(session, self._workspace, self._clock())
                transaction.open({each for job in jobs for each in job.experiments})
                for handler, group in by_handler.items():
                    served = handler(transaction, [item for job in group for item in job.items])
                    start = 0
                    for job in group:
                        outcomes[job] = served[start : (start := start + len(job.items))]
                transaction.save()
                before_commit()
        except BaseException:
            if transaction:
                transaction.distrust()
            raise
        return [outcomes[job] for job in jobs]
