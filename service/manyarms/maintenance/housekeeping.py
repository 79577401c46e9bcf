"""Runs the engine, and beside it the work that no request waits for."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

from manyarms.errors import Problem
from manyarms.maintenance.retention import Retention
from manyarms.operations.compact import Compactor
from manyarms.operations.engine import Engine
from manyarms.store import experiments
from manyarms.store.journal import TURN_SECONDS

TIDY_SECONDS = 0.5
"""How often a chore that is up to date checks for new work."""
FOLLOW_SECONDS = 0.3
"""How far an idle replica may lag behind the others."""
_REST_PER_WORK = 12
"""While traffic waits, a chore takes a thirteenth of the time at most."""
_LONGEST_COMPACTION_SECONDS = 30.0
"""Compaction that has been behind for this long no longer gives way to traffic."""
_LOOKS_IN_A_STEP = 10
_LOADS_IN_A_STEP = 100
_CREATION_SECONDS = 5.0
"""An experiment may appear this long after its date, by a slow commit or another clock."""
_LAST_COMPACTION_SECONDS = 3.0
"""Short enough to end within the 10 seconds for which Docker waits after SIGTERM."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chore:
    step: Callable[[float], Awaitable[bool]]
    """Does a little of what is due by that time, and tells whether more may be waiting."""
    rest: Callable[[float, float], float]
    """The pause before the next step, given the seconds that this one took, and all in a row."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Housekeeper:
    def __init__(
        self,
        engine: Engine,
        retention_days: int | None,
        reload_keys: Callable[[], Awaitable[object]],
        more_chores: Sequence[Chore] = (),
    ) -> None:
        self._engine = engine
        self._reload_keys = reload_keys
        self._preloaded_to = 0.0
        self._compactor = Compactor(engine)
        retention = Retention(engine, retention_days)
        self._freeing = Chore(self._free_memory, self._give_way)
        self._compaction = Chore(lambda _: self._compactor.step(), self._give_way_ever_less)
        self._looking = Chore(lambda _: self._look_at_due(), self._give_way)
        self._others = [
            Chore(lambda _: retention.step(), self._give_way),
            Chore(engine.linker.repeat, self._give_way),
            Chore(engine.kept_users.step, self._give_way),
            *more_chores,
        ]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Closes the database at the end."""
        engine = self._engine
        engine.start()
        with _outlasting_failures():
            await engine.backlog.take_over()
            # Before any request, or the next order of a user who has left the test would count.
            await engine.backlog.write("returns")
        chores = self._compaction, self._looking, self._freeing, *self._others
        tasks = [asyncio.create_task(self._keep_doing(chore)) for chore in chores]
        tasks.append(asyncio.create_task(self._keep_preloading()))
        if engine.database.shared:
            tasks.append(asyncio.create_task(self._keep_following()))
        try:
            yield
        finally:
            await asyncio.wait(
                [task for task in tasks if task.cancel()] + engine.rebuilder.cancel()
            )
            await engine.backlog.close()
            if engine.database_is_up:
                # So that the arms' rows are up to date while nothing runs.
                with suppress(Problem, TimeoutError):
                    await asyncio.wait_for(self._compactor.catch_up(), _LAST_COMPACTION_SECONDS)
            await engine.stop()

    async def catch_up(self) -> None:
        """Does all that is due, without pauses."""
        async with self._freeing.lock:
            await self._engine.backlog.flush()
        async with self._compaction.lock:
            await self._compactor.catch_up()
        while await self._look_at_due(patiently=True):
            pass
        for chore in self._others:
            async with chore.lock:
                now = self._engine.clock()
                while await chore.step(now):
                    pass

    async def _keep_doing(self, chore: Chore) -> None:
        pause, behind_since = TIDY_SECONDS, None
        while True:
            await asyncio.sleep(pause)
            has_more = False
            async with chore.lock:
                started = time.monotonic()
                with _outlasting_failures():
                    has_more = await chore.step(self._engine.clock())
            behind_since, now = (behind_since or started) if has_more else None, time.monotonic()
            pause = chore.rest(now - started, now - behind_since) if behind_since else TIDY_SECONDS

    def _give_way(self, worked: float, _behind: float) -> float:
        return _REST_PER_WORK * worked * self._engine.queue.is_busy

    def _give_way_ever_less(self, worked: float, behind: float) -> float:
        """Or the journal could grow faster than it is compacted. A long rest loses the turn."""
        rest = min(self._give_way(worked, behind), TURN_SECONDS / 2)
        return rest * max(1 - behind / _LONGEST_COMPACTION_SECONDS, 0)

    async def _keep_preloading(self) -> None:
        """With a seed, no draw may depend on when an experiment happens to be loaded."""
        while not self._engine.state.seeded:
            with _outlasting_failures():
                await self._preload()
            self._engine.is_starting = False
            await asyncio.sleep(TIDY_SECONDS)

    async def _preload(self) -> None:
        """Loads the running experiments, and later the new ones, before a request needs them."""
        engine, since = self._engine, self._preloaded_to - _CREATION_SECONDS
        now, room = engine.clock(), max(engine.state.cache.room, 0)
        ids = await engine.read(
            lambda reader: experiments.running(reader.snapshot, since, now, room), fresh=False
        )
        self._preloaded_to = now
        ids = [id_ for id_ in ids if not engine.last_known(id_)]
        for start in range(0, len(ids), _LOADS_IN_A_STEP):
            await engine.load(set(ids[start : start + _LOADS_IN_A_STEP]), math.inf)

    async def _keep_following(self) -> None:
        """Another replica may have had rewards, or issued or revoked a key."""
        while True:
            await asyncio.sleep(FOLLOW_SECONDS)
            with _outlasting_failures():
                await asyncio.gather(self._engine.follow(), self._reload_keys())

    async def _look_at_due(self, *, patiently: bool = False) -> bool:
        engine = self._engine
        due = await engine.read(
            lambda r: experiments.due(r.snapshot, r.now, _LOOKS_IN_A_STEP), fresh=False
        )
        for experiment_id in due:
            await engine.look_if_it_exists(experiment_id, patiently=patiently)
        return bool(due) if patiently else len(due) == _LOOKS_IN_A_STEP

    async def _free_memory(self, _until: float) -> bool:
        await self._engine.backlog.flush()
        return await self._engine.free_memory()


@contextmanager
def _outlasting_failures() -> Iterator[None]:
    try:
        yield
    except Problem:
        pass
    except Exception:
        logger.exception("Housekeeping failed, and will be tried again")
