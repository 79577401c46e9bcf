"""Puts a webhook into the commit that causes it, so that there is never one without the other."""

import secrets
import time

from pydantic_core import to_json

from manyarms.engine.writer.transaction import Transaction
from manyarms.schemas.fields import moment
from manyarms.schemas.webhooks import Event
from manyarms.store import outbox


def announce(transaction: Transaction, event: Event) -> None:
    if transaction.state.has_webhooks:
        now = transaction.now
        body = to_json({"type": event.type, "timestamp": moment(now), "data": event}).decode()
        # Ids sort by time, which keeps those of one commit in order.
        id_ = f"msg_{time.time_ns():016x}{secrets.token_hex(8)}"
        transaction.writes.add(outbox.ADD, [outbox.Message(id_, body, now, due_at=now)])
