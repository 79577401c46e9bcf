"""Jobs waiting for the writer. Whatever gathers while one commit runs goes into the next."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from manyarms.errors import Overloaded, Problem
from manyarms.store.database import away
from manyarms.telemetry.metrics import Metrics
from manyarms.writer.writer import Handler, Job, Served, Writer

# At some 30 µs for a choice, a full queue is a few seconds' work and a full commit 60 ms.
MAX_WAITING_JOBS = 5_000
MAX_WAITING_ITEMS = 100_000
_MOST_ITEMS_IN_A_COMMIT = 2_000
_TIMEOUT_FOR_AN_ITEM = 0.001
"""Added to a job's timeout, so that a large batch's long write is not taken for an outage."""
WATCH_SECONDS = 0.02
"""How often timeouts are checked, and so how late one can fire."""
# These three affect only throughput. `_hand_over` and `_take_turn` say what each is for.
_LONGEST_PAUSE = 0.004
_FEWEST_JOBS_TO_SPLIT = 16
_ROUNDS_TO_GATHER = 4
# Chores give way to traffic for `_BUSY_SECONDS` after more than `_FEW_JOBS` have shared a commit.
_FEW_JOBS = 3
_BUSY_SECONDS = 0.1


class WriteQueue:
    """It lives on the event loop. Only `_write` runs on the writer's thread."""

    def __init__(self, writer: Writer, metrics: Metrics) -> None:
        self._writer = writer
        self._database = writer.database
        self._metrics = metrics
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[Job] = deque()
        self._waiting_items = 0
        self._serving: list[Job] = []
        self._idle = True
        self._crowded_at = -math.inf
        self._watching = False
        self._gave_up = False
        """Whether a job of the commit under way has timed out."""
        self._batches: SimpleQueue[tuple[list[Job], Callable[[], None]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._write, name="manyarms-writer", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return len(self._waiting) + len(self._serving)

    @property
    def is_busy(self) -> bool:
        """Whether several requests have just shared a commit, or are waiting for one."""
        return len(self) > _FEW_JOBS or self._loop.time() - self._crowded_at < _BUSY_SECONDS

    def submit(
        self, handler: Handler, items: Sequence[Any], timeout: float, alone: bool = False
    ) -> asyncio.Future[Sequence[Any]]:
        """The outcomes, once they are on disk. Unless `alone`, the job shares its transaction."""
        timeout += len(items) * _TIMEOUT_FOR_AN_ITEM
        if self._database.waiting.seconds > timeout:
            raise away()
        if len(self._waiting) >= MAX_WAITING_JOBS or self._waiting_items > MAX_WAITING_ITEMS:
            raise Overloaded("Too many requests are waiting. Try again shortly.")
        job = Job(handler, items, timeout, alone, self._loop.create_future())
        self._waiting.append(job)
        self._waiting_items += len(items)
        if self._idle:
            self._idle = False
            self._loop.call_soon(self._start)
            if not self._watching:
                self._watching = True
                self._loop.call_later(WATCH_SECONDS, self._watch)
        return job.answer

    async def close(self, timeout: float) -> bool:
        """False if the database has hung and kept the thread."""
        self._batches.put(None)
        await asyncio.to_thread(self._thread.join, timeout)
        return not self._thread.is_alive()

    def _take_turn(self, result: Served) -> None:
        """Answers the batch that has just been committed, and starts the next."""
        served, self._serving = self._serving, []
        if len(served) > _FEW_JOBS:
            self._crowded_at = self._loop.time()
        if self._gave_up:
            self._withdraw(served, result)
        if self._database.shared:
            # A commit there costs as much as dozens of choices, so the callers that are being
            # answered get time to join the next.
            self._start_after(_ROUNDS_TO_GATHER if served[1:] else 0)
        else:
            # One half of the callers is answered while the other half is committed.
            callers = max(len(served) + len(self._waiting), _FEWEST_JOBS_TO_SPLIT)
            self._start(most_jobs=(callers + 1) // 2)
        for job, outcome in zip(served, result.outcomes, strict=True):
            if job.answer.done():
                continue
            if isinstance(outcome, Problem):
                job.answer.set_exception(outcome)
            else:
                job.answer.set_result(outcome)

    def _withdraw(self, jobs: Sequence[Job], result: Served) -> None:
        """Whatever was committed too late for its caller is taken back, ahead of all other work."""
        self._gave_up = False
        answers = zip(jobs, result.outcomes, strict=True)
        delivered = [outcomes for job, outcomes in answers if not job.answer.done()]
        self._writer.withdrawals.add(result.granted, delivered=delivered)
        # An empty job wakes the writer, in case no request does.
        prompt = Job(lambda _, items: items, (), math.inf, False, self._loop.create_future())
        prompt.answer.add_done_callback(asyncio.Future.exception)
        self._waiting.append(prompt)

    def _start_after(self, rounds_of_the_loop: int) -> None:
        if rounds_of_the_loop:
            self._loop.call_soon(self._start_after, rounds_of_the_loop - 1)
        else:
            self._start()

    def _start(self, most_jobs: int = MAX_WAITING_JOBS) -> None:
        self._serving = self._next_batch(most_jobs)
        self._idle = not self._serving
        if self._serving:
            self._hand_over(self._serving)

    def _next_batch(self, most_jobs: int) -> list[Job]:
        batch: list[Job] = []
        waiting, size = self._waiting, 0
        while waiting and size < _MOST_ITEMS_IN_A_COMMIT and not (batch and waiting[0].alone):
            job = waiting.popleft()
            self._waiting_items -= len(job.items)
            # A job whose caller has been answered already must leave no trace.
            if not job.answer.done():
                batch.append(job)
                size += len(job.items)
                if job.alone:
                    return batch
                if len(batch) == most_jobs:
                    break
        return batch

    def _hand_over(self, batch: list[Job]) -> None:
        """On SQLite, the loop stands still until the commit starts, or for a few milliseconds.

        Up to then the two threads would only fight for the GIL, at every statement. From then on
        the disk syncs, and the loop has the GIL to itself.
        """
        committing: SimpleQueue[None] = SimpleQueue()
        self._batches.put((batch, partial(committing.put, None)))
        if len(batch) > 1 and not self._database.shared:
            with suppress(Empty):
                committing.get(timeout=_LONGEST_PAUSE)

    def _write(self) -> None:
        loop = self._loop
        while work := self._batches.get():
            batch, let_the_loop_go = work
            result = self._writer.serve(batch, let_the_loop_go)
            # A batch that writes nothing, as of returning users, never starts a commit.
            let_the_loop_go()
            # A database that hung may come back after the loop has closed.
            with suppress(RuntimeError):
                # One round later, so that requests already read can join the next batch.
                loop.call_soon_threadsafe(loop.call_soon, self._take_turn, result)

    def _watch(self) -> None:
        """One timer serves all jobs, since a timeout for each would cost more than its draw."""
        self._metrics.queue_depth.set(len(self))
        self._watching = not self._idle
        if self._watching:
            self._loop.call_later(WATCH_SECONDS, self._watch)
        if (waited := self._database.waiting.seconds) > WATCH_SECONDS:
            for job in (*self._serving, *self._waiting):
                if waited > job.timeout and not job.answer.done():
                    job.answer.set_exception(away())
                    self._gave_up = True
