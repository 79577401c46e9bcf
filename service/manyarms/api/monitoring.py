"""Probes for orchestrators and load balancers, and the route that Prometheus scrapes."""

import asyncio
from contextlib import suppress
from typing import Literal

from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from manyarms.api.routing import Call, OpenEngine, allow, anyone, new_router
from manyarms.auth.access import READERS
from manyarms.client.answers import View
from manyarms.errors import DatabaseAway, Overloaded
from manyarms.reports.arm_metrics import arm_metrics
from manyarms.webhooks.status import outbox_metrics
from manyarms.writer.queue import WATCH_SECONDS
from manyarms.writer.reader import Reader

router = new_router("health")


class Health(View):
    status: Literal["ok"]


class Readiness(View):
    status: Literal["ready", "degraded"]
    """`degraded` while the database is away."""


@router.get("/health", **anyone())
async def health() -> Health:
    """The process is alive."""
    return Health(status="ok")


@router.get("/ready", **anyone())
async def ready(engine: OpenEngine) -> Readiness:
    """The service is migrated and can answer. At a start, it waits for the running experiments.

    It stays 200 while the database is away: that hits all replicas at once, and they can still
    answer `/choose` from memory, so dropping them would make things worse.
    """
    while engine.is_starting and engine.database_is_up:
        await asyncio.sleep(WATCH_SECONDS)
    return Readiness(status="ready" if engine.database_is_up else "degraded")


@router.get("/metrics", response_class=PlainTextResponse, **allow(READERS, scopes_itself=True))
async def read_metrics(call: Call) -> PlainTextResponse:
    """Latency, batches, the queue, rewards by outcome, and the busiest arms' counters.

    A scoped key gets only the series of its own experiments' arms.
    """
    engine, within = call.engine, call.caller.experiments

    def from_database(reader: Reader) -> list[Metric]:
        return arm_metrics(reader, within) + ([] if within else outbox_metrics(reader))

    def as_text() -> bytes:
        up = GaugeMetricFamily("manyarms_database_up", "Whether the database answers.", bool(found))
        of_process = b"" if within else engine.metrics.exposition()
        return of_process + generate_latest(_Collected([up, *found]))

    found: list[Metric] = []
    if engine.database_is_up:
        with suppress(DatabaseAway, Overloaded):
            found = await engine.read(from_database)
    return PlainTextResponse(await run_in_threadpool(as_text), media_type=CONTENT_TYPE_LATEST)


class _Collected(list[Metric]):
    def collect(self) -> list[Metric]:
        return self
