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


@router.get("/metrics", response_class=PlainTextResponse, **allow(READERS, scopes_itself=True))
async def read_metrics(call: Call) -> PlainTextResponse:
    """Latency, batches, the queue, rewards by outcome, and the busiest arms' counters.

    A scoped key gets only the series of its own experiments' arms.
    """
    engine, within, arms = call.engine, call.caller.experiments, ArmMetrics(None)
    if engine.database_is_up:
        with suppress(DatabaseAway, Overloaded):
            arms = await engine.read(lambda reader: ArmMetrics(reader, within))
    of_service = b"" if within else await run_in_threadpool(engine.metrics.exposition)
    text = of_service + await run_in_threadpool(generate_latest, arms)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)
