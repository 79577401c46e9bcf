"""The route that Prometheus scrapes."""

from contextlib import suppress

from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from manyarms.api.routing import Call, allow, new_router
from manyarms.auth.access import READERS
from manyarms.errors import DatabaseAway, Overloaded
from manyarms.reports.arm_metrics import ArmMetrics

router = new_router("health")


@router.get("/metrics", response_class=PlainTextResponse, **allow(READERS))
async def read_metrics(call: Call) -> PlainTextResponse:
    """Latency, batches, the queue, rewards by outcome, and the busiest arms' counters."""
    engine, arms = call.engine, ArmMetrics(None)
    if engine.database_is_up:
        with suppress(DatabaseAway, Overloaded):
            arms = await engine.read(ArmMetrics)
    text = await run_in_threadpool(lambda: engine.metrics.exposition() + generate_latest(arms))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)
