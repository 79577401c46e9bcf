"""Results, time series and exports."""

import math
from collections.abc import Iterator
from datetime import date, datetime
from functools import partial
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from manyarms.api.routing import Call, ExperimentKey, allow, json_answer, new_router
from manyarms.auth.access import ANALYSTS, READERS
from manyarms.client.answers import Delivery, Plan, Results, Timeseries
from manyarms.errors import InvalidRequest, UnknownArm, UnknownExperiment
from manyarms.operations.outcomes import close_before
from manyarms.reports import plans, results, timeseries
from manyarms.reports.delivery import delivery, delivery_pages
from manyarms.reports.export import Export, without_excluded
from manyarms.reports.formats import Page, as_csv, as_ndjson
from manyarms.reports.segments import Selection
from manyarms.schemas.fields import DayLimit, Key, RangeLimit, Tag, TimeZone
from manyarms.schemas.plans import PlanRequest
from manyarms.writer.reader import Reader

router = new_router("results")

_WHEN = "RFC 3339, or epoch milliseconds."
From = Annotated[RangeLimit | None, Query(alias="from", description=_WHEN)]
To = Annotated[RangeLimit | None, Query(description=_WHEN)]
_DAY = f"{_WHEN} For delivery also a date in the experiment's time zone, which is included."
FromDay = Annotated[DayLimit | None, Query(alias="from", description=_DAY)]
ToDay = Annotated[DayLimit | None, Query(description=_DAY)]
OnlyTag = Annotated[Tag | None, Query(description="Only the arms with this tag.")]

_MEDIA_TYPES = {"csv": "text/csv", "ndjson": "application/x-ndjson"}
_EXPORTING = allow(ANALYSTS, UnknownExperiment)
_EXPORTING["responses"][200] = {
    "content": {media: {"schema": {"type": "string"}} for media in _MEDIA_TYPES.values()}
}
_SHARE_WHEN_BUSY = 0.05


@router.get(
    "/experiments/{key}/results", response_model=Results, **allow(READERS, UnknownExperiment)
)
async def read_results(
    call: Call,
    key: ExperimentKey,
    start: From = None,
    to: To = None,
    by: Annotated[Key | None, Query(description="An attribute of its `context`.")] = None,
    tag: OnlyTag = None,
) -> Response:
    """The verdict, lifts and earnings. They hold however often you look.

    `from` and `to` narrow the arms' counts and lifts to the decisions of that time, and `by` adds
    `segments`. The verdict is always of the whole experiment.
    """
    _check_range(start, to)
    return json_answer(await results.results(call.engine, key, Selection(start, to, by), tag))


@router.get("/plan", **allow(READERS, scopes_itself=True))
async def read_plan(call: Call, query: Annotated[PlanRequest, Query()]) -> Plan:
    """How many visitors and days an A/B test of a conversion rate needs. It reads no data."""
    return await run_in_threadpool(plans.plan, query)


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
    time_zone: Annotated[
        TimeZone | None,
        Query(description="Periods follow its clock, and are cut at the minutes of the range."),
    ] = None,
    tag: OnlyTag = None,
) -> Response:
    """Each arm's plays and rewards by period. A reward belongs to its decision's period.

    Without a `step`, one is picked that gives a few hundred periods at most.
    """
    _check_range(start, to)
    return json_answer(
        await call.engine.read(
            lambda r: timeseries.timeseries(r, key, start, to, step, arm or (), time_zone, tag)
        )
    )


@router.get(
    "/experiments/{key}/delivery", response_model=Delivery, **allow(READERS, UnknownExperiment)
)
async def read_delivery(
    call: Call, key: ExperimentKey, start: FromDay = None, to: ToDay = None, tag: OnlyTag = None
) -> Response:
    """Sold, delivered and earned by day in the experiment's time zone.

    Without a `tag` it has the booked arms. By default it reaches a year back and a year ahead.
    """
    return json_answer(await call.engine.read(lambda reader: delivery(reader, key, tag, start, to)))


@router.get("/experiments/{key}/export", response_class=StreamingResponse, **_EXPORTING)
async def export(
    call: Call,
    key: ExperimentKey,
    format: Literal["csv", "ndjson"] = "csv",
    table: Literal["decisions", "rewards", "delivery"] = "decisions",
    start: FromDay = None,
    to: ToDay = None,
    tag: OnlyTag = None,
    excluded: Annotated[bool, Query(description="Whether excluded rows are kept.")] = True,
    bom: Annotated[
        bool, Query(description="Starts a CSV with a byte-order mark, for Excel.")
    ] = False,
) -> StreamingResponse:
    """One row for each counted decision and each observation, after the sums of any pruned.

    With `table=rewards`, one row for each reward. `from` and `to` then go by when it arrived, so
    that consecutive ranges miss none. With `table=delivery`, one row for each arm and day.
    """
    engine = call.engine
    since, until = (None, None) if table == "delivery" else map(_as_moment, (start, to))
    _check_range(since, until)
    first, end = since.timestamp() if since else 0.0, until.timestamp() if until else math.inf
    if table == "rewards" and until:
        await engine.run(partial(close_before, key=key, end=end))

    def read(reader: Reader) -> Iterator[Page]:
        if table == "delivery":
            return delivery_pages(delivery(reader, key, tag, start, to))
        log = Export(reader, engine, key, tag)
        pages = log.rewards(first, end) if table == "rewards" else log.decisions(first, end)
        return pages if excluded else map(without_excluded, pages)

    rows, name = await engine.read(read), key if table == "decisions" else f"{key}-{table}"
    name += f"-{tag}" if tag else ""
    chunks = as_csv(rows, bom=bom) if format == "csv" else as_ndjson(rows)
    return StreamingResponse(
        engine.in_background(chunks, _SHARE_WHEN_BUSY),
        media_type=_MEDIA_TYPES[format],
        headers={"content-disposition": f"attachment; filename*=UTF-8''{quote(name, '')}.{format}"},
    )


def _as_moment(limit: date | None) -> datetime | None:
    if limit is None or isinstance(limit, datetime):
        return limit
    raise InvalidRequest(
        f"Only `table=delivery` goes by days. Add a time and a time zone, as in {limit}T00:00:00Z."
    )


def _check_range(start: datetime | None, end: datetime | None) -> None:
    if start and end and start > end:
        raise InvalidRequest("`from` is after `to`.")
