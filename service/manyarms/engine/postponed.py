"""Clicks that met an outage. Their visitors have gone on, so nobody else would send them again."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import islice

from manyarms.engine.claims import Claim
from manyarms.errors import DatabaseAway, InternalError, Overloaded

MOST_POSTPONED = 100_000
_AT_ONCE = 500
_RETRY_SECONDS = 0.5


class Postponed:
    def __init__(self, settle: Callable[[Sequence[Claim]], Awaitable[object]]) -> None:
        self._settle = settle
        self._claims: dict[str | None, Claim] = {}

    def add(self, claim: Claim) -> None:
        if len(self._claims) < MOST_POSTPONED:
            self._claims[claim.decision_id] = claim

    async def retry(self) -> None:
        with suppress(DatabaseAway, Overloaded):
            while claims := list(islice(self._claims.values(), _AT_ONCE)):
                with suppress(InternalError):
                    await self._settle(claims)
                for claim in claims:
                    del self._claims[claim.decision_id]

    async def keep_retrying(self) -> None:
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            await self.retry()
