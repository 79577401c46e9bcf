"""Results for a range of time, a value of an attribute, or an audience. They decide nothing."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from manyarms.aggregates import clusters, rollups
from manyarms.aggregates.breakdowns import BREAKDOWNS, Breakdown, grouped
from manyarms.aggregates.reading import Aggregates
from manyarms.aggregates.registry import name_for
from manyarms.arrays import Floats, Integers
from manyarms.domain.basis import Basis
from manyarms.domain.experiment import Experiment
from manyarms.durations import DAY
from manyarms.errors import InvalidRequest
from manyarms.models.contextual.context_model import Favourite
from manyarms.models.stats.lifts import Lift, lifts_over_control, mean_interval
from manyarms.models.stats.moments import NEGLIGIBLE
from manyarms.models.stats.propensities import MAX_COMPARED_ARMS
from manyarms.operations.look import Look
from manyarms.reports.ranges import sums_between
from manyarms.store import experiments
from manyarms.store.sums import Periods
from manyarms.sums import ALL_TIME, Sums
from manyarms.writer.reader import Reader

Row = dict[str, Any]
_ARMS_LISTED = 5


class Selection(NamedTuple):
    start: datetime | None = None
    end: datetime | None = None
    by: str | None = None


def check(experiment: Experiment, selection: Selection) -> None:
    attributes = experiment.settings.context
    if selection.by is not None and selection.by not in attributes:
        known = ", ".join(map(repr, attributes)) or "it has none"
        raise InvalidRequest(f"`by` should be an attribute of the experiment's `context`: {known}.")


def _in_all_time(aggregates: Aggregates, metric: int = 0) -> Sums:
    name = name_for(metric, BREAKDOWNS[DAY])
    return aggregates.one(Periods(name, ALL_TIME, ALL_TIME + 1))


def narrow(
    results: Row,
    reader: Reader,
    look: Look,
    aggregates: Aggregates,
    selection: Selection,
    unlisted: list[int],
) -> None:
    """Gives the arms of `results` their figures in the range, and adds the segments."""
    experiment, (start, end, by) = look.experiment, selection
    results |= {"exploratory": any(selection), "segments": []}
    reports, arm_count = [results, *results["metrics"]], len(experiment.arms)
    ages = [look.basis.of_metric(metric).entry_seconds for metric in range(len(look.metrics) + 1)]
    sums: dict[int, Sums] = {}
    buckets: dict[int, Sums] = {}
    # A metric with a window always has a range, which ends with the decisions that are old enough.
    for age in {age for age in ages if age or start or end}:
        metrics = [metric for metric, its_age in enumerate(ages) if its_age == age]
        names = [
            {span: name_for(m, name) for span, name in by_span.items()}
            for by_span in (BREAKDOWNS, clusters.BY_CELL)
            for m in metrics
        ]
        wanted = names if age else [*names, rollups.BY_SPAN]
        found = sums_between(reader, experiment, aggregates, (start, end), wanted, age)
        sums.update(zip(metrics, found, strict=False))
        buckets.update(zip(metrics, found[len(metrics) :], strict=False))
        for metric in metrics:
            whole = grouped(sums[metric], None, 1, arm_count, buckets[metric])
            if not metric:
                played = rollups.by_arm(found[-1], arm_count, rollups.Kind.PLAYED)
                results["unlisted"] |= counts(played[:, unlisted].sum(axis=1).tolist())
                whole = whole._replace(sums=played[:, None])
            for arm, row in zip(
                reports[metric]["arms"], _rows(look, metric, whole)[0], strict=True
            ):
                arm |= row
    if by is not None:
        for metric in set(range(len(ages))) - sums.keys():
            sums[metric] = _in_all_time(aggregates, metric)
            buckets[metric] = aggregates.one(name_for(metric, clusters.BY_CELL[DAY]))
        results["segments"] = _segments(look, sums, buckets, *_groups(reader, experiment, by))


def _groups(reader: Reader, experiment: Experiment, by: str) -> tuple[list[str | None], Integers]:
    """The attribute's distinct values, and for each stored segment the index of its value."""
    at = experiment.settings.context.index(by)
    cells = experiments.segments_of(reader.snapshot, experiment.record.run)
    places: dict[str | None, int] = {None: 0}
    groups = [0, *(places.setdefault(segment[at], len(places)) for segment in cells)]
    return list(places), np.array(groups)


def _segments(
    look: Look,
    sums: dict[int, Sums],
    buckets: dict[int, Sums],
    values: Sequence[str | None],
    groups: Integers,
) -> list[Row]:
    arm_count = len(look.experiment.arms)
    breakdowns = [
        grouped(sums[metric], groups, len(values), arm_count, buckets[metric])
        for metric in sorted(sums)
    ]
    tables = [_rows(look, metric, breakdown) for metric, breakdown in enumerate(breakdowns)]
    plays = breakdowns[0].sums[0].sum(axis=1)

    def arms(metric: int, group: int) -> list[Row]:
        return [row for row in tables[metric][group] if row["n"] or arm_count <= MAX_COMPARED_ARMS]

    return [
        {
            "value": values[group],
            "arms": arms(0, group),
            "metrics": [
                {"key": metric.settings.key, "arms": arms(metric.number, group)}
                for metric in look.metrics
            ],
        }
        for group in np.argsort(-plays, kind="stable").tolist()
        if plays[group] > 0.5
    ]


def _rows(look: Look, metric: int, breakdown: Breakdown) -> list[list[Row]]:
    """By group, then arm."""
    experiment, lifts = look.experiment, {}
    listed = [arm.position for arm in experiment.listed]
    values = np.ones(len(experiment.arms)) if metric else experiment.schedule(look.now).values
    basis = look.basis.of_metric(metric)
    floor = (look.metrics[metric - 1] if metric else look).comparison.lift_floor
    if experiment.settings.strategy.overlaps:
        sides, alpha = (breakdown.own, breakdown.controls), look.comparison.alpha
        lifts = lifts_over_control(*sides, values, alpha, basis.counts_events, bool(basis.per))
    return [
        [
            {
                "key": arm.key,
                **(metric_counts(sums, basis) if metric else counts(sums)),
                "lift": (lift := lifts.get((group, arm.position), Lift())).estimate,
                "lift_interval": lift.at_least(floor).interval,
            }
            for arm, sums in zip(experiment.listed, by_arm, strict=True)
        ]
        for group, by_arm in enumerate(np.moveaxis(breakdown.sums[..., listed], 0, -1).tolist())
    ]


def counts(sums: Sequence[float] | Floats) -> Row:
    # An erased user's plays stay in their segment, so excluding them later can leave less than 0.
    n = max(round(sums[0]), 0)
    return {"n": n, "q": sums[1] / n if n else 0.0, "reward_sum": sums[1]}


def metric_counts(sums: Sequence[float], basis: Basis) -> Row:
    if basis.per is None:
        return counts(sums) | {"denominator": None}
    _, total, denominator, _ = sums
    ratio = total / denominator if abs(denominator) > NEGLIGIBLE else None
    return counts(sums) | {"q": ratio, "denominator": denominator}


def audiences(
    reader: Reader, look: Look, aggregates: Aggregates, favourites: Sequence[Favourite]
) -> list[Row]:
    if not favourites:
        return []
    places = {tuple(best.context.values()): place for place, best in enumerate(favourites)}
    cells = experiments.segments_of(reader.snapshot, aggregates.run.id)
    groups = np.array([-1, *(places.get(tuple(segment), -1) for segment in cells)])
    sums = grouped(_in_all_time(aggregates), groups, len(places), len(look.experiment.arms)).sums
    return [_audience(look, best, sums[:, place]) for place, best in enumerate(favourites)]


def _audience(look: Look, favourite: Favourite, sums: Floats) -> Row:
    best = _best_arm(look, favourite.arm, sums)
    most_played = np.argsort(-sums[0], kind="stable")[:_ARMS_LISTED].tolist()
    listed = [best, *(arm for arm in most_played if arm != best and sums[0, arm] > 0.5)]
    arms = [
        {
            "key": look.experiment.arms[arm].key,
            **counts(sums[:, arm]),
            "q_interval": mean_interval(*sums[:3, arm].tolist(), binary=look.basis.binary),
        }
        for arm in listed[:_ARMS_LISTED]
    ]
    return {
        "context": favourite.context,
        "share": favourite.share,
        "arm": arms[0]["key"],
        **{name: arms[0][name] for name in ("n", "q", "q_interval")},
        "arms": arms,
    }


def _best_arm(look: Look, favourite: int, sums: Floats) -> int:
    """The model's favourite borrows from other audiences, so this one's own counts can overrule it.

    An arm with far fewer plays cannot, as it may be ahead by luck. Nor can counts that never fade
    overrule a model that forgets.
    """
    plays, schedule = sums[0], look.experiment.schedule(look.now)
    if look.experiment.settings.lower_is_better:
        # The model takes more reward for better, so only the counts are of use.
        usual = schedule.contending & (2 * plays >= (plays * schedule.contending).max())
        cost = schedule.values * sums[1] / np.maximum(plays, 1)
        return int(np.where(usual, cost, np.inf).argmin())
    if look.basis.half_life or plays[favourite] < 0.5:
        return favourite
    worth = schedule.values * sums[1] / np.maximum(plays, 1)
    ahead = schedule.contending & (2 * plays >= plays[favourite]) & (worth > worth[favourite])
    return int(np.where(ahead, worth, -np.inf).argmax()) if ahead.any() else favourite
