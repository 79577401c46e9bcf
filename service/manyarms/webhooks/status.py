"""How delivery stands, for people and for Prometheus."""

import json

from prometheus_client.core import GaugeMetricFamily, Metric

from manyarms.client.answers import PendingWebhook, WebhookStatus
from manyarms.schemas.fields import moment
from manyarms.store import outbox
from manyarms.store.records import Message
from manyarms.writer.reader import Reader

_SHOWN = 20


def status(reader: Reader) -> WebhookStatus:
    oldest = list(map(_view, outbox.oldest(reader.snapshot, _SHOWN)))
    pending = outbox.count(reader.snapshot)
    return WebhookStatus(enabled=reader.has_webhooks, pending=pending, oldest=oldest)


def _view(message: Message) -> PendingWebhook:
    body = json.loads(message.body)
    return PendingWebhook(
        id=message.id,
        type=body["type"],
        experiment=body["data"]["experiment"],
        created_at=moment(message.created_at),
        attempts=message.attempts,
        failure=message.failure,
        next_attempt_at=moment(message.due_at),
    )


def outbox_metrics(reader: Reader) -> list[Metric]:
    pending, oldest = outbox.count(reader.snapshot), outbox.oldest(reader.snapshot, 1)
    age = reader.now - oldest[0].created_at if oldest else 0.0
    return [
        GaugeMetricFamily(
            "manyarms_webhooks_pending", "Webhooks that are not yet accepted.", pending
        ),
        GaugeMetricFamily(
            "manyarms_webhook_oldest_seconds", "The age of the oldest of those.", age
        ),
    ]
