"""The engine's front, on the event loop: it hands work to the writer and waits for the commit."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from manyarms.engine import fallback, housekeeping
from manyarms.engine.backlog import Backlog
from manyarms.engine.choosing import Page, choose_in_turn, choose_together
from manyarms.engine.claims import Claim
from manyarms.engine.experiment import Experiment
from manyarms.engine.ids import DecisionIds
from manyarms.engine.keyring import Keyring
from manyarms.engine.ledger import StillSearching
from manyarms.engine.postponed import Postponed
from manyarms.engine.rewarding import outcome_of, settle_all
from manyarms.engine.transaction import Transaction
from manyarms.engine.workspace import Reference, Workspace
from manyarms.engine.writer import Handler, Writer
from manyarms.errors import DatabaseAway, Overloaded, Problem
from manyarms.metrics import Metrics
from manyarms.schemas.traffic import ChooseRequest, Receipt
from manyarms.store import Database, keys
from manyarms.store.records import KeyRecord

Result = TypeVar("Result")

# What cannot be answered from memory waits longer for the database than a choice does.
_REWARD_PATIENCE = 5
_TASK_PATIENCE = 25
_KEY_CHECK_SECONDS = 0.4
_STOP_SECONDS = 5.0


class Engine:
    def __init__(
        self,
        database: Database,
        admin_key: str,
        *,
        patience: float,
        retention_days: int | None = None,
        seed: int | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        with database.read() as connection:
            self.secret = keys.secret(connection, "decision_ids")
            self.keyring = Keyring(admin_key, keys.every_key(connection))
        self.database = database
        self.clock = clock
        self.ids = DecisionIds(self.secret)
        self.metrics = Metrics()
        self._patience = patience
        self._housekeeper = housekeeping.Housekeeper(retention_days)
        self._workspace = Workspace(shared=database.shared, secret=self.secret, seed=seed)
        self._writer = Writer(database, self._workspace, clock, self.metrics)
        self._postponed = Postponed(self.settle, database.folder, self.secret)
        self._backlog: Backlog

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Closes the database at the end."""
        self._backlog = Backlog(self._writer, self.metrics)
        chores = [
            asyncio.create_task(self._housekeeper.keep_tidying(self.run)),
            asyncio.create_task(self._postponed.keep_retrying()),
        ]
        if self.database.shared:
            chores.append(asyncio.create_task(self._follow_keys()))
        try:
            yield
        finally:
            for chore in chores:
                chore.cancel()
            await asyncio.wait(chores)
            await self._postponed.close()
            if await self._backlog.close(_STOP_SECONDS):
                self.database.close()

    @property
    def database_is_up(self) -> bool:
        return self._writer.healthy and self.database.waiting.seconds <= self._patience

    @property
    def is_busy(self) -> bool:
        """Whether several requests are waiting for the writer."""
        return len(self._backlog) > 3

    def last_known(self, reference: Reference) -> Experiment | None:
        """For reading only. It may be out of date, and the writer may be changing it."""
        return self._workspace.experiments.get(reference)

    async def choose(self, requests: Sequence[ChooseRequest]) -> Sequence[Page | Problem]:
        wanted = {request["experiment"] for request in requests}
        unknown = self._workspace.experiments.keys().isdisjoint(wanted)
        patience = self._patience * (_REWARD_PATIENCE if unknown else 1)
        handler: Handler = choose_together if len(requests) == 1 else choose_in_turn
        try:
            return await self._backlog.submit(handler, requests, wanted, patience)
        except DatabaseAway as outage:
            self.metrics.degraded.inc(len(requests))
            now, known = self.clock(), self.last_known
            return [
                fallback.degraded(self.ids, experiment, request, now)
                if (experiment := known(request["experiment"]))
                else outage
                for request in requests
            ]

    async def settle(self, claims: Sequence[Claim]) -> Sequence[Receipt | Problem]:
        return await self._settle(claims, self._patience * _REWARD_PATIENCE)

    async def click(self, claim: Claim) -> None:
        """Waits no longer than a choice does. What cannot be committed now is tried again later."""
        try:
            await self._settle([claim], self._patience)
        except (DatabaseAway, Overloaded):
            self._postponed.add(claim)

    async def refresh(self, reference: Reference, *, hurried: bool = False) -> None:
        """Brings `last_known` up to date."""
        patience = self._patience * (1 if hurried else _REWARD_PATIENCE)
        await self._backlog.submit(_only_open, (), [reference], patience)

    async def run(self, task: Callable[[Transaction], Result]) -> Result:
        """Runs `task` on the writer, in a transaction of its own."""
        patience = self._patience * _TASK_PATIENCE
        [outcome] = await self._backlog.submit(_run_tasks, [task], (), patience, alone=True)
        if isinstance(outcome, Problem):
            raise outcome
        result: Result = outcome
        return result

    async def catch_up(self) -> None:
        """Does all the housekeeping that is due, without pauses."""
        await self._housekeeper.catch_up(self.run)

    async def reload_keys(self) -> list[KeyRecord]:
        records = await self.run(lambda transaction: keys.every_key(transaction.session))
        self.keyring.take(records)
        return records

    async def _settle(
        self, claims: Sequence[Claim], patience: float
    ) -> Sequence[Receipt | Problem]:
        wanted = {claim.experiment for claim in claims}
        receipts = list(await self._backlog.submit(settle_all, claims, wanted, patience))
        while again := [at for at, each in enumerate(receipts) if type(each) is StillSearching]:
            rest = [claims[at] for at in again]
            outcomes = await self._backlog.submit(settle_all, rest, wanted, patience)
            for at, outcome in zip(again, outcomes, strict=True):
                receipts[at] = outcome
        for claim, receipt in zip(claims, receipts, strict=True):
            if claim.reward is not None:
                self.metrics.rewards(outcome_of(receipt)).inc()
        return receipts

    async def _follow_keys(self) -> None:
        """Another replica may have issued or revoked one."""
        while True:
            await asyncio.sleep(_KEY_CHECK_SECONDS)
            with suppress(Problem):
                await self.reload_keys()


def _run_tasks(
    transaction: Transaction, tasks: Sequence[Callable[[Transaction], Any]]
) -> list[Any]:
    [task] = tasks
    try:
        return [task(transaction)]
    except Problem as refusal:
        return [refusal]


def _only_open(_transaction: Transaction, _items: Sequence[object]) -> list[object]:
    return []
