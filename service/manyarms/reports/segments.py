"""Results for a range of time, a value of an attribute, or an audience. They decide nothing."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from manyarms.aggregates import rollups
from manyarms.aggregates.breakdowns import BREAKDOWNS, COVARIATES_BY_CELL, grouped
from manyarms.aggregates.clusters import BY_CELL
from manyarms.aggregates.registry import name_for
from manyarms.arrays import Floats, Integers
from manyarms.durations import DAY
from manyarms.errors import InvalidRequest
from manyarms.models.contextual.context_model import Favourite
from manyarms.models.stats.lifts import Lift, mean_interval
from manyarms.models.stats.moments import NEGLIGIBLE
from manyarms.models.stats.propensities import MAX_COMPARED_ARMS
from manyarms.operations.look import Look
from manyarms.reports import Row
from manyarms.reports.figures import Figures
from manyarms.reports.ranges import sums_between
from manyarms.store import experiments
from manyarms.store.sums import Periods
from manyarms.sums import ALL_TIME, Sums

_ARMS_LISTED = 5
_NO_LIFT = Lift()
_SLICED = BREAKDOWNS, COVARIATES_BY_CELL, BY_CELL


class Selection(NamedTuple):
    start: datetime | None = None
    end: datetime | None = None
    by: str | None = None


class Table(NamedTuple):
    """The arms' figures for the reward or for one metric, by position."""

    sums: Floats
    lifts: dict[int, Lift]

    def rows(self, look: Look, metric: int) -> list[Row]:
        """An `ArmFigures` or a `MetricFigures` for each listed arm."""
        arms, is_ratio, rows = look.experiment.listed, look.basis.of_metric(metric).per, []
        by_arm = self.sums[:, [arm.position for arm in arms]].T.tolist()
        for arm, sums in zip(arms, by_arm, strict=True):
            row, lift = {"key": arm.key, **counts(sums)}, self.lifts.get(arm.position, _NO_LIFT)
            if metric:
                row["denominator"] = sums[2] if is_ratio else None
            if is_ratio:
                row["q"] = sums[1] / sums[2] if abs(sums[2]) > NEGLIGIBLE else None
            rows.append(row | {"lift": lift.estimate, "lift_interval": lift.interval})
        return rows


def counts(sums: Sequence[float] | Floats) -> Row:
    # An erased user's plays stay in their segment, so excluding them later can leave less than 0.
    n = max(round(sums[0]), 0)
    return {"n": n, "q": sums[1] / n if n else 0.0, "reward_sum": sums[1]}


class Slices:
    """What a selection covers of the reward, which is metric 0, and of each metric."""

    def __init__(self, figures: Figures, selection: Selection) -> None:
        look = self._look = figures.look
        self._figures, self._metrics = figures, range(1 + len(look.metrics))
        self._in_range: dict[str, Sums] = {}
        ages = [look.basis.of_metric(metric).entry_seconds for metric in self._metrics]
        # A metric with a window always has a range: the decisions that are old enough.
        for age in {age for age in ages if age or selection.start or selection.end}:
            wanted = [
                {span: name_for(metric, name) for span, name in names.items()}
                for names in _SLICED
                for metric in self._metrics
                if ages[metric] == age
            ]
            if not age:
                wanted.append(rollups.BY_SPAN)
            self._in_range |= sums_between(figures, selection.start, selection.end, wanted, age)

    def table(self, metric: int) -> Table:
        """Of all segments together."""
        look, count = self._look, len(self._look.experiment.arms)
        if name_for(metric, BREAKDOWNS[DAY]) not in self._in_range:
            comparison = (look.metrics[metric - 1] if metric else look).comparison
            has_lifts = look.experiment.settings.strategy.overlaps if metric else not look.obstacle
            lifts = dict(enumerate(comparison.lifts)) if has_lifts else {}
            return Table(self._figures.totals[metric], lifts)
        [table] = self._tables(metric, None, 1)
        if metric:
            return table
        # The reward's breakdown lacks the plays that have neither a cell nor propensities.
        played = rollups.by_arm(self._in_range[rollups.BY_SPAN[DAY]], count, rollups.Kind.PLAYED)
        return Table(played, table.lifts)

    def segments(self, by: str) -> list[Row]:
        """A `SegmentResult` for each value of that attribute, the largest first."""
        look, experiment = self._look, self._look.experiment
        if by not in (attributes := experiment.settings.context):
            known = ", ".join(map(repr, attributes)) or "it has none"
            raise InvalidRequest(
                f"`by` should be an attribute of the experiment's `context`: {known}."
            )
        cells = experiments.segments_of(self._figures.reader.snapshot, experiment.record.run)
        values: dict[str | None, int] = {None: 0}
        groups = [0, *(values.setdefault(c[attributes.index(by)], len(values)) for c in cells)]
        tables = [self._tables(metric, np.array(groups), len(values)) for metric in self._metrics]
        plays = {value: tables[0][group].sums[0].sum() for value, group in values.items()}

        def arms(metric: int, value: str | None) -> list[Row]:
            rows = tables[metric][values[value]].rows(look, metric)
            return [row for row in rows if row["n"] or len(experiment.arms) <= MAX_COMPARED_ARMS]

        return [
            {
                "value": value,
                "arms": arms(0, value),
                "metrics": [
                    {"key": metric.settings.key, "arms": arms(metric.number, value)}
                    for metric in look.metrics
                ],
            }
            for value in sorted(values, key=lambda value: -plays[value])
            if plays[value] > 0.5
        ]

    def _tables(self, metric: int, groups: Integers | None, count: int) -> list[Table]:
        """One for each group of cells."""
        look, experiment, found = self._look, self._look.experiment, self._in_range
        name, pasts, buckets = daily = [name_for(metric, names[DAY]) for names in _SLICED]
        if name not in found:
            in_all = (Periods(aggregate, ALL_TIME, ALL_TIME + 1) for aggregate in daily)
            found = self._figures.aggregates.read(*in_all)
        sums, *sides = grouped(
            found[name], groups, count, len(experiment.arms), found[buckets], found[pasts]
        )
        tables = [Table(sums[:, group], {}) for group in range(count)]
        if experiment.settings.strategy.overlaps:
            for group, arm, lift in look.measures[metric].comparison.lifts_in_groups(*sides):
                tables[group].lifts[arm] = lift
        return tables


def audiences(figures: Figures, favourites: Sequence[Favourite]) -> list[Row]:
    if not favourites:
        return []
    look, aggregates = figures.look, figures.aggregates
    places = {tuple(best.context.values()): place for place, best in enumerate(favourites)}
    cells = experiments.segments_of(figures.reader.snapshot, aggregates.run.id)
    groups = np.array([-1, *(places.get(tuple(segment), -1) for segment in cells)])
    in_all = aggregates.one(Periods(BREAKDOWNS[DAY], ALL_TIME, ALL_TIME + 1))
    sums = grouped(in_all, groups, len(places), len(look.experiment.arms)).sums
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
