"""The one thread that writes. It commits whatever gathered while the last commit ran."""

import asyncio
import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from manyarms.engine.transaction import Reference, Transaction, Workspace
from manyarms.errors import DatabaseAway, InternalError, Overloaded, Problem
from manyarms.metrics import Metrics
from manyarms.store import Database
from manyarms.store.database import away

Handler = Callable[[Transaction, Sequence[Any]], Sequence[Any]]
"""Serves many items at once, and returns an outcome for each."""
Outcomes = Sequence[Any] | Problem

logger = logging.getLogger(__name__)

MAX_QUEUED_ITEMS = 100_000
_ITEMS_A_REQUEST_WEIGHS = 20
_MOST_ITEMS_IN_A_COMMIT = 2_000
_WATCH_SECONDS = 0.02
LATE = True


@dataclass(slots=True, eq=False)
class Job:
    handler: Handler
    items: Sequence[Any]
    experiments: Collection[Reference]
    patience: float
    """It fails once one transaction has waited this many seconds for the database."""
    alone: bool
    outcomes: asyncio.Future[Sequence[Any]]


class Writer:
    def __init__(
        self, database: Database, workspace: Workspace, clock: Callable[[], float], metrics: Metrics
    ) -> None:
        self.queued_items = 0
        self.healthy = True
        """Whether the last transaction reached the database."""
        self._database = database
        self._workspace = workspace
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._queue: SimpleQueue[Job | None] = SimpleQueue()
        self._unfinished: set[Job] = set()
        self._finished: deque[tuple[Sequence[Job], Sequence[Outcomes]]] = deque()
        self._metrics = metrics
        self._watching = False
        self._thread = threading.Thread(target=self._work, name="manyarms-writer", daemon=True)
        self._thread.start()

    # On the event loop

    @property
    def waiting_requests(self) -> int:
        return len(self._unfinished)

    def submit(
        self,
        handler: Handler,
        items: Sequence[Any],
        experiments: Collection[Reference],
        patience: float,
        *,
        alone: bool = False,
    ) -> asyncio.Future[Sequence[Any]]:
        """The outcomes, once they are on disk. Unless `alone`, the job shares its transaction."""
        if self._database.waiting.seconds > patience:
            raise away()
        if self.queued_items > MAX_QUEUED_ITEMS:
            raise Overloaded("Too many requests are waiting. Try again shortly.")
        job = Job(handler, items, experiments, patience, alone, self._loop.create_future())
        self.queued_items += len(items) + _ITEMS_A_REQUEST_WEIGHS
        self._unfinished.add(job)
        self._queue.put(job)
        if not self._watching:
            self._watching = True
            self._loop.call_later(_WATCH_SECONDS, self._watch)
        return job.outcomes

    async def stop(self, timeout: float) -> bool:
        """Finishes what is queued. False if the database has hung and kept the thread."""
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join, timeout)
        return not self._thread.is_alive()

    def _watch(self) -> None:
        """One timer serves all jobs, since a timeout for each would cost more than its draw."""
        self._deliver()
        self._metrics.queue_depth.set(len(self._unfinished))
        self._watching = bool(self._unfinished)
        if self._watching:
            self._loop.call_later(_WATCH_SECONDS, self._watch)
        if (waited := self._database.waiting.seconds) > _WATCH_SECONDS:
            for job in self._unfinished:
                if waited > job.patience and not job.outcomes.done():
                    job.outcomes.set_exception(away())

    def _deliver(self) -> None:
        while self._finished:
            for job, result in zip(*self._finished.popleft(), strict=True):
                self._unfinished.remove(job)
                self.queued_items -= len(job.items) + _ITEMS_A_REQUEST_WEIGHS
                if job.outcomes.done():
                    continue
                if isinstance(result, Problem):
                    job.outcomes.set_exception(result)
                else:
                    job.outcomes.set_result(result)

    # On the writer's thread

    def _work(self) -> None:
        batch: list[Job] = []
        size = 0
        while job := self._queue.get():
            if job.alone:
                self._serve([job])
            else:
                batch.append(job)
                size += len(job.items)
            if batch and (size >= _MOST_ITEMS_IN_A_COMMIT or self._queue.empty()):
                self._serve(batch)
                batch, size = [], 0
        if batch:
            self._serve(batch)
        self._announce()

    def _serve(self, jobs: list[Job]) -> None:
        results: dict[Job, Sequence[Any]] = {}
        failure: Callable[[], Problem] = away
        try:
            # A job whose caller has been answered already must leave no trace.
            results = self._commit([job for job in jobs if not job.outcomes.done()])
        except DatabaseAway as error:
            if self.healthy:
                logger.error("The database is unavailable: %s", _first_line(error.__cause__))
            self.healthy = False
        except Exception:
            if len(jobs) > 1:
                for job in jobs:
                    self._serve([job])
                return
            logger.exception("A request failed, and nothing of it was saved")
            failure = _internal_error
        outcomes = [results[job] if job in results else failure() for job in jobs]
        self._finished.append((jobs, outcomes))
        if self._database.shared or self._queue.empty() or not LATE:
            self._announce()

    def _announce(self) -> None:
        """Has the event loop send the answers that are ready.

        On SQLite this waits until the next commit starts, if there is one. The loop then works
        while the disk syncs, instead of fighting this thread for the GIL before it.
        """
        if self._finished:
            self._loop.call_soon_threadsafe(self._deliver)

    def _commit(self, jobs: list[Job]) -> dict[Job, Sequence[Any]]:
        if not jobs:
            return {}
        by_handler: defaultdict[Handler, list[Job]] = defaultdict(list)
        for job in jobs:
            by_handler[job.handler].append(job)
        results = {}
        transaction, started = None, time.perf_counter()
        try:
            with self._database.write() as session:
                transaction = Transaction(session, self._workspace, self._clock())
                transaction.open({each for job in jobs for each in job.experiments})
                for handler, group in by_handler.items():
                    outcomes = handler(transaction, [item for job in group for item in job.items])
                    start = 0
                    for job in group:
                        results[job] = outcomes[start : (start := start + len(job.items))]
                transaction.save()
                self._announce()
        except BaseException:
            if transaction:
                transaction.distrust()
            raise
        self._metrics.commit_seconds.observe(time.perf_counter() - started)
        if not jobs[0].alone:
            self._metrics.batch_size.observe(sum(map(len, results.values())))
        if not self.healthy:
            logger.info("The database is back")
        self.healthy = True
        return results


def _first_line(error: BaseException | None) -> str:
    """Later lines may quote the statement, and with it user ids."""
    return str(error).partition("\n")[0]


def _internal_error() -> Problem:
    return InternalError("The service hit a fault, and saved nothing. Its log has the details.")
