"""Delivers the outbox, one message at a time, as Standard Webhooks."""

import asyncio
import logging
import random
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook

from manyarms.engine import Engine
from manyarms.store import outbox
from manyarms.store.bulk import Writes
from manyarms.store.outbox import Message

TIMEOUT_SECONDS = 10.0
LEASE_SECONDS = 15.0
"""How long other replicas leave a message to the one that has claimed it."""
LONGEST_BACKOFF_SECONDS = 3_600

logger = logging.getLogger(__name__)


class Sender:
    def __init__(self, engine: Engine, url: str, secret: str) -> None:
        self._engine = engine
        self._url = url
        self._signer = Webhook(secret)
        # Loading the certificates would hold up the event loop.
        self._tls = httpx.create_ssl_context()

    async def step(self, until: float) -> bool:
        """Makes one attempt, and tells whether there was a message that is due by then."""
        engine = self._engine
        message = await engine.read(
            lambda r: outbox.next_due(r.snapshot, until, r.now + 2 * LONGEST_BACKOFF_SECONDS),
            fresh=False,
        )
        if message is None:
            return False
        message = message._replace(
            attempts=message.attempts + 1, due_at=engine.clock() + LEASE_SECONDS
        )
        claim = Writes()
        claim.add(outbox.CLAIM, [message])
        if await engine.commit(claim):
            await engine.commit(self._settle(message, await self._post(message)))
        return True

    async def _post(self, message: Message) -> str | None:
        """What went wrong, without the address, which may hold a secret."""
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
            return f"The receiver did not answer within {TIMEOUT_SECONDS:g} seconds."
        except httpx.ConnectError as error:
            return f"The receiver could not be reached: {error}"
        except httpx.HTTPError as error:
            return f"The receiver gave no valid answer: {type(error).__name__}."
        if httpx.codes.is_redirect(status):
            return f"The receiver answered {status}, and redirects are not followed."
        return None if httpx.codes.is_success(status) else f"The receiver answered {status}."

    def _settle(self, message: Message, failure: str | None) -> Writes:
        writes, engine = Writes(), self._engine
        engine.metrics.webhook_attempts.labels("failed" if failure else "delivered").inc()
        if failure:
            details = {"id": message.id, "attempts": message.attempts}
            logger.warning("A webhook failed, and will be sent again. %s", failure, extra=details)
            due_at = engine.clock() + _backoff(message.attempts)
            writes.add(outbox.POSTPONE, [message._replace(due_at=due_at, failure=failure)])
        else:
            writes.add_rows(outbox.REMOVE, [[message.id]])
        return writes


def _backoff(attempts: int) -> float:
    """Exponential, with jitter so that a backlog does not come due all at once."""
    return min(1 << attempts, LONGEST_BACKOFF_SECONDS) * random.uniform(0.5, 1)
