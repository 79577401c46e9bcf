"""The route that Prometheus scrapes."""

from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from manyarms.api.access import READERS
from manyarms.api.routing import Call, allow, new_router
from manyarms.reports.arm_metrics import ArmMetrics

router = new_router("health")


@router.get("/metrics", response_class=PlainTextResponse, **allow(READERS))
def read_metrics(call: Call) -> PlainTextResponse:
    """Latency, batches, the queue, rewards by outcome, and the busiest arms' counters."""
    text = call.engine.metrics.exposition() + generate_latest(ArmMetrics(call.engine))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)
