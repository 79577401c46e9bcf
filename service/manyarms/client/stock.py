"""The decisions that a client has fetched ahead, and the sightings that it has yet to report."""

import math
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, repeat
from threading import Lock, Thread
from time import monotonic
from typing import Any
from uuid import UUID

from pydantic_core import PydanticSerializationError, from_json, to_json

from .answers import Decision
from .base import AnyClient, reader
from .errors import ManyarmsError, Refused, logger

read_decisions = reader(list[Decision], "decisions")

_HELD_UP = "Prefetching is held up, and its sightings wait for the service: %s"
_LIFETIME_SECONDS = 2.0
"""From when a decision was asked for. It bounds how long a pause takes to reach the pages."""
_STOCK_SECONDS = 1.4
"""A queue is filled for this much demand, so that it is used up well within the lifetime."""
_DEMAND_SECONDS = 3.0
"""The time in which a choice's weight in the demand falls by a factor of e."""
_TICK_SECONDS = 0.1
_REPORT_SECONDS = 0.5
_OUTAGE_SECONDS = 1.0
_REFUSED_SECONDS = 5.0
"""How long a context is left alone after a refusal, such as `needs_user`."""

# The service's limits.
_MAX_BATCH, _MAX_USER_ID = 1_000, 256
# These bound the memory. A choice that they leave out makes the ordinary call.
_MOST_CONTEXTS, _LONGEST_CONTEXT, _MOST_DECISIONS, _MOST_AGENTS = 2_000, 4_096, 50_000, 20_000

_Sighting = tuple[str, str | None, str]
"""A decision's id, its user and its experiment."""


class _Queue:
    """One context's decisions, oldest first and each with its expiry, and the demand for them."""

    def __init__(self, now: float) -> None:
        self.decisions: deque[tuple[float, Decision]] = deque()
        self.choices = 0
        """Since the last `update`."""
        self.demand = self._seconds = 0.0
        """The choices so far and the time that they took, both decayed alike."""
        self._updated_at = now
        self.is_in_use = False
        """Whether it has had a choice since its last fetch."""
        self.refused_until = -math.inf

    def update(self, now: float) -> None:
        elapsed, self._updated_at = now - self._updated_at, now
        kept = math.exp(-elapsed / _DEMAND_SECONDS)
        self.demand = self.demand * kept + self.choices
        self._seconds = self._seconds * kept + elapsed
        self.is_in_use |= self.choices > 0
        self.choices = 0
        while self.decisions and self.decisions[0][0] < now:
            self.decisions.popleft()

    def shortage(self, now: float) -> int:
        """How many to fetch: none until half of a full queue is gone."""
        # Take a standard error off the count, so that a chance run of choices fetches little.
        rate = (self.demand - math.sqrt(self.demand)) / max(self._seconds, _REPORT_SECONDS)
        full, left = int(rate * _STOCK_SECONDS), len(self.decisions)
        is_due = self.is_in_use and now >= self.refused_until and left <= full / 2
        return full - left if is_due else 0

    async def fetch(self, client: AnyClient, request: dict[str, Any]) -> None:
        self.is_in_use, expires = False, monotonic() + _LIFETIME_SECONDS
        try:
            decisions = await client._call(
                "POST", "/choose/ahead", read_decisions, request, timeout=_LIFETIME_SECONDS
            )
            self.decisions.extend(list(zip(repeat(expires), decisions)))
        except Refused:
            self.refused_until = monotonic() + _REFUSED_SECONDS


class Stock:
    """For all the threads of one process. A forked process must have its own."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.worker: Any = None
        """The thread or task that runs `work`."""
        self.is_closed = False
        self._queues: dict[tuple[str, bytes], _Queue] = {}
        self._sightings: dict[str, _Sighting] = {}
        """By the decision's id. An entry stays until the service has confirmed it."""
        self._human_agents: set[int] = set()
        """The hashes of the user agents that the service has counted. Only it knows crawlers."""
        self._report_at = -math.inf

    def take(
        self,
        experiment: str,
        user_id: object = None,
        context: object = None,
        user_agent: object = None,
        **other_options: object,
    ) -> Decision | None:
        """None if the choice must make the ordinary call."""
        if other_options and any(value is not None for value in other_options.values()):
            return None
        if user_agent and not (type(user_agent) is str and hash(user_agent) in self._human_agents):
            return None
        # A sighting with an id that the service refuses would be lost.
        user = str(user_id) if type(user_id) in (str, int, UUID) else None
        if user_id is not None and not (user and user.isprintable() and len(user) <= _MAX_USER_ID):
            return None
        try:
            key = experiment, to_json(context) if context is not None else b"null"
        except PydanticSerializationError:
            return None
        with self.lock:
            now = monotonic()
            if (queue := self._queues.get(key)) is None:
                if len(self._queues) >= _MOST_CONTEXTS or len(key[1]) > _LONGEST_CONTEXT:
                    return None
                queue = self._queues[key] = _Queue(now)
            queue.choices += 1
            while queue.decisions:
                expires, decision = queue.decisions.popleft()
                if now <= expires:
                    if decision.counted:
                        id_ = decision.decision_id
                        self._sightings[id_] = id_, user, experiment
                    return decision
        return None

    def note_agent(self, user_agent: str | None, decision: Decision) -> None:
        """Learns from the answer to an ordinary call."""
        if user_agent and decision.counted:
            if len(self._human_agents) >= _MOST_AGENTS:
                self._human_agents.clear()
            self._human_agents.add(hash(user_agent))

    async def work(self, client: AnyClient, owner: Thread) -> None:
        """Fetches and reports until there is nothing left to do, or that thread has ended."""
        try:
            while not self.is_closed and owner.is_alive() and (self._queues or self._sightings):
                await client._sleep(_TICK_SECONDS)
                try:
                    # The sightings go first, so that an outage cannot pile them up.
                    await self._report_if_due(client)
                    for queue, request in self._shortages():
                        if self.is_closed or not owner.is_alive():
                            break
                        await queue.fetch(client, request)
                        await self._report_if_due(client)
                except ManyarmsError as error:
                    logger.warning(_HELD_UP, error)
                    self._report_at = -math.inf
                    await client._sleep(_OUTAGE_SECONDS)
        finally:
            # `asyncio.run` cancels the task when it ends, and waits for this.
            await self.drop(client)

    async def drop(self, client: AnyClient, experiment: str | None = None) -> None:
        """Forgets the unused decisions of that experiment, or of all, and reports the sightings."""
        with self.lock:
            self._queues = {
                key: queue
                for key, queue in self._queues.items()
                if experiment not in (None, key[0])
            }
        try:
            await self.report(client)
        except ManyarmsError as error:
            logger.warning(_HELD_UP, error)

    async def report_before(self, client: AnyClient, rewards: Sequence[Mapping[str, Any]]) -> None:
        """Reports the sightings that these requests depend on. Sending one twice does no harm."""
        if not self._sightings:
            return
        # Only the service knows which ids are one person's, so any sighting may be a user's.
        if any(reward.get("decision_id") is None for reward in rewards):
            await self.report(client)
        else:
            # A reward by id needs its decision's user too, so that no one person decides a test.
            found = (self._sightings.get(str(reward["decision_id"])) for reward in rewards)
            await self._send(client, (sighting for sighting in found if sighting and sighting[1]))

    async def report(self, client: AnyClient) -> None:
        await self._send(client, iter(self._sightings.copy().values()))

    async def _report_if_due(self, client: AnyClient) -> None:
        if monotonic() >= self._report_at:
            self._report_at = monotonic() + _REPORT_SECONDS
            await self.report(client)

    async def _send(self, client: AnyClient, sightings: Iterator[_Sighting]) -> None:
        while batch := list(islice(sightings, _MAX_BATCH)):
            body = {"requests": [{"decision_id": id_, "user_id": user} for id_, user, _ in batch]}
            void = await client._call(
                "POST", "/seen/batch", _void, body, timeout=_LIFETIME_SECONDS, idempotent=True
            )
            for id_, _, _ in batch:
                self._sightings.pop(id_, None)
            # These have been reset or deleted, so their other decisions would not count either.
            if experiments := {batch[index][2] for index in void}:
                with self.lock:
                    for (experiment, _), queue in self._queues.items():
                        if experiment in experiments:
                            queue.decisions.clear()

    def _shortages(self) -> Iterator[tuple[_Queue, dict[str, Any]]]:
        """The busiest contexts come first, and push the others out of memory."""
        with self.lock:
            now = monotonic()
            for queue in self._queues.values():
                queue.update(now)
            busiest = sorted(self._queues.items(), key=lambda item: -item[1].demand)
            # Half the places stay free, so that a new context can show its demand.
            kept = [item for item in busiest[: _MOST_CONTEXTS // 2] if item[1].demand > 0.1]
            self._queues = dict(kept)
        room = _MOST_DECISIONS - sum(len(queue.decisions) for _, queue in kept)
        for (key, context), queue in kept:
            wanted = min(queue.shortage(now), room)
            while wanted > 0 and queue.refused_until <= now:
                count = min(wanted, _MAX_BATCH)
                wanted, room = wanted - count, room - count
                yield queue, {"experiment": key, "context": from_json(context), "count": count}


def _void(content: bytes) -> list[int]:
    """The places in a batch of sightings whose decisions the service no longer knows."""
    results = from_json(content)["results"] if b"unknown_decision" in content else ()
    codes = (result.get("error", {}).get("code") for result in results)
    return [index for index, code in enumerate(codes) if code == "unknown_decision"]


def stock_of(client: AnyClient) -> Stock:
    """Forked workers that shared their parent's would hand out the same decisions."""
    stocks: dict[int, Stock] = client._stocks
    return stocks.get(process := os.getpid()) or stocks.setdefault(process, Stock())
