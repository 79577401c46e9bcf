"""Results, time series and exports."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import quote

import orjson
from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from manyarms.api.access import ADMINS, READERS
from manyarms.api.routing import Call, ExperimentKey, allow, new_router
from manyarms.engine import Engine
from manyarms.engine.transaction import Transaction
from manyarms.errors import InvalidRequest, UnknownArm, UnknownExperiment
from manyarms.reports import results, timeseries
from manyarms.reports.export import Export
from manyarms.reports.outline import Outline
from manyarms.schemas.fields import Key, RangeLimit
from manyarms.schemas.results import Results, Timeseries

router = new_router("results")

_WHEN = "RFC 3339, or epoch milliseconds."
From = Annotated[RangeLimit | None, Query(alias="from", description=_WHEN)]
To = Annotated[RangeLimit | None, Query(description=_WHEN)]

_MEDIA_TYPES = {"csv": "text/csv", "ndjson": "application/x-ndjson"}
_EXPORTING = allow(ADMINS, UnknownExperiment)
_EXPORTING["responses"][200] = {
    "content": {each: {"schema": {"type": "string"}} for each in _MEDIA_TYPES.values()}
}
_REST_PER_WORK = 20


@router.get(
    "/experiments/{key}/results", response_model=Results, **allow(READERS, UnknownExperiment)
)
async def read_results(call: Call, key: ExperimentKey) -> Response:
    """The verdict, lifts and earnings. They hold however often you look."""
    findings = await call.engine.run(lambda transaction: results.find(transaction, key))
    return _json(await run_in_threadpool(results.results, call.engine.database, findings))


@router.get(
    "/experiments/{key}/timeseries",
    response_model=Timeseries,
    **allow(READERS, UnknownExperiment, UnknownArm),
)
async def read_timeseries(
    call: Call,
    key: ExperimentKey,
    start: From = None,
    to: To = None,
    step: Annotated[int | None, Query(ge=1, le=10**9, description="In seconds.")] = None,
    arm: Annotated[list[Key] | None, Query(description="Only these arms.", max_length=100)] = None,
) -> Response:
    """Each arm's plays and rewards by period, in UTC. A reward belongs to its decision's period.

    Without a `step`, one is picked that gives a few hundred periods at most.
    """

    def find(transaction: Transaction) -> tuple[Outline, set[int]]:
        positions = {transaction.experiment(key).arm(each).position for each in arm or ()}
        return Outline.of(transaction, key), positions

    _check_range(start, to)
    outline, arms = await call.engine.run(find)
    series = await run_in_threadpool(
        timeseries.timeseries, call.engine.database, outline, start, to, step, arms
    )
    return _json(series)


@router.get("/experiments/{key}/export", response_class=StreamingResponse, **_EXPORTING)
async def export(
    call: Call,
    key: ExperimentKey,
    format: Literal["csv", "ndjson"] = "csv",
    start: From = None,
    to: To = None,
) -> StreamingResponse:
    """One row for each counted decision and each observation, after the sums of any pruned."""
    engine = call.engine
    _check_range(start, to)
    outline = await engine.run(lambda transaction: Outline.of(transaction, key))
    rows = Export(engine.database, engine.secret, outline, start, to)
    return StreamingResponse(
        _giving_way(engine, rows.as_csv() if format == "csv" else rows.as_ndjson()),
        media_type=_MEDIA_TYPES[format],
        headers={"content-disposition": f"attachment; filename*=UTF-8''{quote(key)}.{format}"},
    )


def _check_range(start: datetime | None, end: datetime | None) -> None:
    if start and end and start > end:
        raise InvalidRequest("`from` is after `to`.")


def _json(report: dict[str, Any]) -> Response:
    options = orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY
    return Response(orjson.dumps(report, option=options), media_type="application/json")


async def _giving_way(engine: Engine, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Runs flat out on an idle service, and takes a twentieth of the time on a busy one."""

    def next_chunk() -> tuple[bytes | None, float]:
        started = time.thread_time()
        return next(chunks, None), time.thread_time() - started

    while True:
        chunk, seconds = await run_in_threadpool(next_chunk)
        if chunk is None:
            return
        yield chunk
        if engine.is_busy:
            await asyncio.sleep(_REST_PER_WORK * seconds)
