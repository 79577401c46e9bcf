"""Puts a webhook into the commit that causes it, so that there is never one without the other."""

import html
import re
import secrets
import time

from pydantic_core import to_json

from manyarms.schemas.fields import moment
from manyarms.schemas.webhooks import Event
from manyarms.store import outbox
from manyarms.store.records import Message
from manyarms.writer.transaction import Transaction

_LINK_OR_MENTION = re.compile(r"[@#:](?=\S)|\.(?=[^\W\d])|\](?=\()")
"""What makes `@here`, `#channel`, `https://…`, `shop.example` and `[label](address)` special."""


def announce(transaction: Transaction, event: Event) -> None:
    if transaction.has_webhooks:
        now = transaction.now
        text = _plain_in_chat(f"Experiment “{event.experiment}”: {event.sentence()}")
        fields = {"type": event.type, "timestamp": moment(now), "text": text, "data": event}
        body = to_json(fields).decode()
        # Ids sort by time, which keeps those of one commit in order.
        id_ = f"msg_{time.time_ns():016x}{secrets.token_hex(8)}"
        transaction.writes.add(outbox.ADD, [Message(id_, body, now, due_at=now)])


def _plain_in_chat(text: str) -> str:
    """Slack has escapes for `&`, `<` and `>` alone, so an unseen space breaks up the rest."""
    return _LINK_OR_MENTION.sub("\\g<0>\N{ZERO WIDTH SPACE}", html.escape(text, quote=False))
