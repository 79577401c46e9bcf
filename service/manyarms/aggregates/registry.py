"""The table of aggregates."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache, partial
from itertools import chain
from typing import NamedTuple

from manyarms.aggregates import (
    breakdowns,
    clusters,
    comparisons,
    context,
    delays,
    discounts,
    rollups,
    volume,
)
from manyarms.aggregates.batch import Batch
from manyarms.domain.basis import Basis
from manyarms.durations import DAY, HOUR, MINUTE
from manyarms.store.records import RunRecord
from manyarms.store.sums import Periods
from manyarms.sums import ALL_TIME, Sums


class Aggregate(NamedTuple):
    title: str
    """What `manyarms verify` calls it."""
    sums: Callable[[Batch], Sums]
    lifetime: Callable[[Basis], float] = lambda _: math.inf
    """The seconds after which a period is no longer kept. `ALL_TIME` always is."""
    span: int = DAY
    """Retention drops the periods that are shorter than a day."""


def _by_span(
    names: Mapping[int, str],
    title: str,
    work: Callable[[Batch, int], Sums],
    lifetime: Callable[[Basis, int], float] = lambda *_: math.inf,
) -> dict[str, Aggregate]:
    def of(span: int) -> Aggregate:
        its_title = f"{title} by {rollups.BY_SPAN[span]}"
        return Aggregate(its_title, lambda b: work(b, span), lambda b: lifetime(b, span), span)

    return {name: of(span) for span, name in names.items()}


def _since_pauses(work: Callable[[Batch], Sums]) -> Callable[[Batch], Sums]:
    return lambda batch: work(batch.since_pauses) if batch.basis.pauses else Sums()


_OF_EACH_METRIC = {
    rollups.TOTALS: Aggregate("the counters", rollups.roll_up),
    discounts.SIZES: Aggregate("the sizes of rewards", discounts.count_sizes),
    **_by_span(
        breakdowns.BREAKDOWNS,
        "the sums for segments and ranges",
        breakdowns.break_down,
        breakdowns.lifetime,
    ),
    comparisons.COMPARISONS: Aggregate(
        "the verdict's sums", comparisons.compare, comparisons.lifetime
    ),
    comparisons.COVARIATES: Aggregate(
        "the sums of past events", comparisons.sum_covariates, comparisons.lifetime
    ),
    **_by_span(
        breakdowns.COVARIATES_BY_CELL,
        "the sums of past events",
        partial(breakdowns.break_down, covariates=True),
        breakdowns.lifetime,
    ),
    comparisons.SINCE_PAUSES: Aggregate(
        "the guardrail's sums", _since_pauses(comparisons.compare), comparisons.lifetime
    ),
    clusters.CLUSTERS: Aggregate("the repeat visitors' sums", clusters.sum_pairs),
    clusters.CLUSTERS_SINCE_PAUSES: Aggregate(
        "the guardrail's sums of repeat visitors", _since_pauses(clusters.sum_pairs)
    ),
    **_by_span(
        clusters.BY_CELL, "the repeat visitors' sums", clusters.sum_cells, breakdowns.lifetime
    ),
}

AGGREGATES = _OF_EACH_METRIC | {
    **_by_span(rollups.BY_SPAN, "the time series", rollups.roll_up),
    volume.VOLUME: Aggregate("the counts behind caps", volume.count_decisions),
    volume.EXCLUDED: Aggregate("the counts of excluded decisions", volume.count_excluded),
    volume.HOLDS: Aggregate(
        "the places held in bookings", volume.count_unseen, volume.holds_lifetime
    ),
    delays.DELAYS: Aggregate("the delays of rewards", delays.count_delays),
    discounts.DISCOUNTS: Aggregate("the discounts on rewards", discounts.count_discounts),
    context.FEATURES: Aggregate("the features' sums", context.sum_features, context.lifetime),
    context.CONTEXT: Aggregate("the audiences' sums", context.sum_cells, context.lifetime),
    comparisons.BASELINES: Aggregate("the earnings' sums", comparisons.weigh_for_baselines),
}

AllSums = dict[str, Sums]
"""By aggregate."""


def name_for(metric: int, name: str) -> str:
    return f"{name}/{metric}" if metric else name


def aggregates_of(basis: Basis) -> Mapping[str, Aggregate]:
    return _with_metrics(len(basis.metrics))


def sums_of(batch: Batch) -> AllSums:
    return {name: aggregate.sums(batch) for name, aggregate in aggregates_of(batch.basis).items()}


def combined(added: Iterable[AllSums], taken: Iterable[AllSums] = ()) -> AllSums:
    parts = [*added, *({name: -sums for name, sums in part.items()} for part in taken)]
    names = dict.fromkeys(chain(AGGREGATES, *parts))
    return {name: Sums.total(part[name] for part in parts if name in part) for name in names}


def kept_periods(name: str, basis: Basis, now: float) -> list[Periods]:
    if (oldest := now - aggregates_of(basis)[name].lifetime(basis)) <= ALL_TIME + 1:
        return [Periods(name)]
    return [Periods(name, ALL_TIME, ALL_TIME + 1), Periods(name, oldest)]


def expired_periods(basis: Basis, now: float) -> list[Periods]:
    return [Periods(name, ALL_TIME + 1, now - age) for name, age in _lifetimes(basis) if age < now]


def pruned_periods(basis: Basis, run: RunRecord) -> list[Periods]:
    ends = {MINUTE: run.hourly_to, HOUR: run.daily_to}
    spans = ((name, aggregate.span) for name, aggregate in aggregates_of(basis).items())
    return [Periods(name, ALL_TIME + 1, ends[span]) for name, span in spans if ends.get(span)]


def final_periods(basis: Basis, run: RunRecord) -> list[Periods]:
    """Pruned periods, and hours with no decisions left. Rebuilds leave them as they are."""
    hourly = (name for name, aggregate in aggregates_of(basis).items() if aggregate.span == HOUR)
    emptied = [Periods(name, ALL_TIME + 1, run.emptied_to) for name in (*hourly, volume.VOLUME)]
    return pruned_periods(basis, run) + (emptied if run.emptied_to else [])


def restarted(old: Basis, new: Basis) -> list[str]:
    """The aggregates that a guardrail's new pause starts afresh, and so without opening sums."""
    return [
        name_for(metric, name)
        for metric in range(min(len(old.metrics), len(new.metrics)) + 1)
        if old.of_metric(metric).pauses != new.of_metric(metric).pauses
        for name in (comparisons.SINCE_PAUSES, clusters.CLUSTERS_SINCE_PAUSES)
    ]


def finest_span(run: RunRecord, time: float) -> int:
    """The length of the shortest periods that retention has left at that time."""
    if time < run.daily_to:
        return DAY
    return HOUR if time < run.hourly_to else MINUTE


def without_expired(sums: AllSums, basis: Basis, now: float, *more: Periods) -> AllSums:
    kept = dict(sums)
    for name, start, end in *expired_periods(basis, now), *more:
        if some := kept.get(name):
            kept[name] = some.without(start, end)
    return kept


@lru_cache(maxsize=1024)
def _lifetimes(basis: Basis) -> list[tuple[str, float]]:
    return [(name, aggregate.lifetime(basis)) for name, aggregate in aggregates_of(basis).items()]


@cache
def _with_metrics(count: int) -> Mapping[str, Aggregate]:
    return AGGREGATES | {
        name_for(metric, name): _for_metric(aggregate, metric)
        for metric in range(1, count + 1)
        for name, aggregate in _OF_EACH_METRIC.items()
    }


def _for_metric(aggregate: Aggregate, metric: int) -> Aggregate:
    return Aggregate(
        f"{aggregate.title} of metric {metric}",
        lambda batch: aggregate.sums(batch.of_metric(metric)),
        lambda basis: aggregate.lifetime(basis.of_metric(metric)),
        aggregate.span,
    )
