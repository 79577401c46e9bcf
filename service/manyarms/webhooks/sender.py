"""Delivers the outbox as Standard Webhooks."""

import asyncio
import logging
import random
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import httpx
from standardwebhooks import Webhook

from manyarms.operations.engine import Engine
from manyarms.store import outbox
from manyarms.store.bulk import Bulk, Writes
from manyarms.store.records import Message

TIMEOUT_SECONDS = 20.0
"""The specification recommends 15 to 30."""
LEASE_SECONDS = TIMEOUT_SECONDS + 5
"""How long other replicas leave a message to the one that has claimed it."""
HEAD_START_SECONDS = 0.5
"""How long an attempt may keep the next waiting, so that a quick receiver gets them in order."""
LONGEST_BACKOFF_SECONDS = 3_600
LIFETIME_SECONDS = 3 * 86_400
"""Long enough to outlast a receiver that is down for a weekend."""
_LONGEST_THROTTLE_SECONDS = 60
"""Short, because a 502 or 504 may be the fault of one message."""
_OVERLOADED = 429, 502, 504
"""The answers after which the specification asks a sender to slow down."""
_GONE = "The receiver answered 410, so nothing more is sent until the service restarts."

logger = logging.getLogger(__name__)


class _Failure(NamedTuple):
    cause: str
    """Without the address, which may hold a secret."""
    status: int | None = None
    retry_after: float = 0


class Sender:
    def __init__(self, engine: Engine, url: str, secret: str) -> None:
        self._engine = engine
        self._url = url
        self._signer = Webhook(secret)
        # Made once, since loading the certificates for each message would hold up the event loop.
        self._tls = httpx.create_ssl_context()
        self._throttled_until = 0.0
        self._receiver_is_gone = self._has_resumed = False

    async def step(self, until: float) -> bool:
        """Sends until nothing is due or under way, and tells whether anything was due by then."""
        self._has_resumed = self._has_resumed or await self._resume()
        if not (first := await self._claim(until)):
            return False
        under_way = {asyncio.create_task(self._post(first)): first}
        try:
            while under_way:
                ended, _ = await asyncio.wait(
                    under_way, timeout=HEAD_START_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                for attempt in ended:
                    await self._settle(under_way.pop(attempt), attempt.result())
                if message := await self._claim(self._engine.clock()):
                    under_way[asyncio.create_task(self._post(message))] = message
        finally:
            for attempt in under_way:
                attempt.cancel()
        return True

    async def _resume(self) -> bool:
        """Makes the messages due that a 410 has kept waiting for this start."""
        held = await self._engine.read(
            lambda r: outbox.with_failure(r.snapshot, _GONE), fresh=False
        )
        due = (message._replace(due_at=message.created_at, failure=None) for message in held)
        return not held or await self._store(outbox.POSTPONE, *due)

    async def _claim(self, until: float) -> Message | None:
        """The next message to send, which other replicas then leave alone."""
        engine = self._engine
        # A longer throttle was set by a clock that was ahead.
        if 0 < self._throttled_until - engine.clock() <= LONGEST_BACKOFF_SECONDS:
            return None
        while message := await engine.read(
            lambda r: outbox.next_due(r.snapshot, until, r.now + 2 * LONGEST_BACKOFF_SECONDS),
            fresh=False,
        ):
            now = engine.clock()
            # One that was never tried gets its chance, so a jump of the clock cannot drop it.
            if message.failure and now - message.created_at >= LIFETIME_SECONDS:
                if await self._remove(message):
                    self._report("expired", "A webhook expired, and is dropped. %s", message)
            elif self._receiver_is_gone:
                kept = message._replace(due_at=now + LONGEST_BACKOFF_SECONDS, failure=_GONE)
                await self._store(outbox.POSTPONE, kept)
            else:
                claimed = message._replace(
                    attempts=message.attempts + 1, due_at=now + LEASE_SECONDS
                )
                if await self._store(outbox.CLAIM, claimed):
                    return claimed
        return None

    async def _post(self, message: Message) -> _Failure | None:
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "user-agent": "manyarms",
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message.id, now, message.body),
        }
        try:
            # httpx limits each read, not the whole. The answer's body is never read.
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                httpx.AsyncClient(verify=self._tls, timeout=None, follow_redirects=False) as http,
                http.stream("POST", self._url, content=message.body, headers=headers) as response,
            ):
                status = response.status_code
        except TimeoutError:
            return _Failure(f"The receiver did not answer within {TIMEOUT_SECONDS:g} seconds.")
        except httpx.ConnectError as error:
            return _Failure(f"The receiver could not be reached: {error}")
        except httpx.HTTPError as error:
            return _Failure(f"The receiver gave no valid answer: {type(error).__name__}.")
        if response.is_success:
            return None
        if response.is_redirect:
            return _Failure(f"The receiver answered {status}, and redirects are not followed.")
        cause = _GONE if status == httpx.codes.GONE else f"The receiver answered {status}."
        return _Failure(cause, status, _retry_after(response, self._engine.clock()))

    async def _settle(self, message: Message, failure: _Failure | None) -> None:
        if failure is None:
            self._engine.metrics.webhook_attempts.labels("delivered").inc()
            await self._remove(message)
            return
        now, backoff = self._engine.clock(), _backoff(message.attempts)
        self._receiver_is_gone |= failure.status == httpx.codes.GONE
        if failure.retry_after or failure.status in _OVERLOADED:
            pause = failure.retry_after or min(backoff, _LONGEST_THROTTLE_SECONDS)
            self._throttled_until = max(self._throttled_until, now + pause)
        due_at = now + max(backoff, failure.retry_after)
        message = message._replace(due_at=due_at, failure=failure.cause)
        self._report("failed", "A webhook failed, and will be sent again. %s", message)
        await self._store(outbox.POSTPONE, message)

    def _report(self, outcome: str, line: str, message: Message) -> None:
        self._engine.metrics.webhook_attempts.labels(outcome).inc()
        logger.warning(
            line, message.failure, extra={"id": message.id, "attempts": message.attempts}
        )

    async def _store(self, change: Bulk, *messages: Message) -> bool:
        """False if another replica was first."""
        return await self._engine.commit(Writes.of(change, *map(change.row_of, messages)))

    async def _remove(self, message: Message) -> bool:
        return await self._engine.commit(Writes.of(outbox.REMOVE, [message.id]))


def _backoff(attempts: int) -> float:
    """Exponential, with jitter so that a backlog does not come due all at once."""
    return min(1 << attempts, LONGEST_BACKOFF_SECONDS) * random.uniform(0.5, 1)


def _retry_after(response: httpx.Response, now: float) -> float:
    """The header holds seconds or a date. One that is missing or unreadable asks for no wait."""
    header = response.headers.get("retry-after", "")
    try:
        wait = int(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - now
    except (ValueError, OverflowError):
        return 0
    return min(max(wait, 0), LONGEST_BACKOFF_SECONDS)
