"""Work that no request waits for, done in steps small enough not to hold up choices."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from manyarms.engine.experiment import read_settings
from manyarms.engine.judging import finish_on_verdict
from manyarms.engine.transaction import Transaction
from manyarms.errors import Problem
from manyarms.store import experiments, pruning, sweeping
from manyarms.store.history import DAY

TIDY_SECONDS = 1.0
_FINISHED_IN_A_STEP = 20
_VERDICT_CHECK_SECONDS = 30.0

Run = Callable[[Callable[[Transaction], bool]], Awaitable[bool]]
"""Hands a step to the writer."""


def finish_overdue(transaction: Transaction) -> bool:
    """Opening an experiment that is past its end finishes it. True if there were any."""
    overdue = experiments.due(transaction.session, transaction.now, _FINISHED_IN_A_STEP)
    transaction.open(overdue)
    return bool(overdue)


class Housekeeper:
    def __init__(self, retention_days: int | None) -> None:
        self._retention_days = retention_days
        self._today = 0.0
        self._last_pruned = 0
        """Pruning goes through the experiments once a day, in the order of their ids."""
        self._verdicts_due = 0.0
        self._last_judged = 0

    async def catch_up(self, run: Run) -> None:
        await run(self._start_over)
        while await run(self.tidy):
            pass

    async def keep_tidying(self, run: Run) -> None:
        pause = TIDY_SECONDS
        while True:
            await asyncio.sleep(pause)
            started, pause = time.monotonic(), TIDY_SECONDS
            with suppress(Problem):
                if await run(self.tidy):
                    # At most a fifth of the writer's time.
                    pause = min(4 * (time.monotonic() - started), TIDY_SECONDS)

    def tidy(self, transaction: Transaction) -> bool:
        """Takes one step, and tells whether more may be waiting."""
        return (
            finish_overdue(transaction)
            or self._check_verdicts(transaction)
            or sweeping.sweep(transaction.session)
            or self._prune(transaction)
        )

    def _start_over(self, transaction: Transaction) -> bool:
        self._verdicts_due, self._last_judged = transaction.now, 0
        return True

    def _check_verdicts(self, transaction: Transaction) -> bool:
        """Time alone can settle a verdict, with no request there to notice."""
        session, now = transaction.session, transaction.now
        if now < self._verdicts_due:
            return False
        ids = experiments.awaiting_verdict(session, self._last_judged, _FINISHED_IN_A_STEP)
        if not ids:
            self._verdicts_due, self._last_judged = now + _VERDICT_CHECK_SECONDS, 0
            return False
        self._last_judged = ids[-1]
        transaction.open(ids)
        for experiment in filter(None, map(transaction.find, ids)):
            finish_on_verdict(experiment, session, now)
        return True

    def _prune(self, transaction: Transaction) -> bool:
        if self._retention_days is None:
            return False
        session, today = transaction.session, transaction.now // DAY * DAY
        if today != self._today:
            self._today, self._last_pruned = today, 0
        experiment_id = pruning.experiment_after(session, self._last_pruned)
        if experiment_id is None:
            return False
        # Only the row is locked: opening the experiment would keep it in memory.
        for record in experiments.lock(session, [experiment_id]):
            settings = read_settings(record.settings)
            if not pruning.prune(
                session,
                record.run,
                before=today - self._retention_days * DAY - settings.reward.window_seconds,
                keep_users=bool(settings.sticky),
                rewarded_only=settings.reward.missing == "ignore",
            ):
                self._last_pruned = experiment_id
        return True
