"""A look: the verdict and the guardrails as they stand at one moment. It writes nothing.

The word is that of sequential testing, whose results hold however many looks are taken.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from manyarms.aggregates import discounts, rollups
from manyarms.aggregates.clusters import CLUSTERS, CLUSTERS_SINCE_PAUSES, between_arms
from manyarms.aggregates.comparisons import COMPARISONS, COVARIATES, SINCE_PAUSES, next_maturing
from manyarms.aggregates.reading import Aggregates
from manyarms.aggregates.registry import name_for
from manyarms.aggregates.rollups import TOTALS
from manyarms.arrays import Flags
from manyarms.domain.basis import Basis, Clips
from manyarms.domain.experiment import Experiment, Reference
from manyarms.durations import MINUTE
from manyarms.models.stats.comparison import COLLECTING, Comparison, Verdict, why_no_verdict
from manyarms.models.stats.guardrails import Guardrail, Shown
from manyarms.schemas.metrics import MetricSettings
from manyarms.store import scans
from manyarms.store.records import MICROSECONDS
from manyarms.store.sums import CURRENT
from manyarms.sums import Sums
from manyarms.writer.reader import Reader

_REBUILD_CHECK_SECONDS = 5.0


@dataclass(frozen=True)
class MetricLook:
    number: int
    """The reward itself is metric 0."""
    settings: MetricSettings
    basis: Basis
    default_clips: Clips
    comparison: Comparison
    since_pauses: Comparison
    """Leaves out each arm's plays from before this guardrail last paused it."""
    breached: Flags
    safe: Flags
    newly_breached: Flags
    """Breached on evidence that has not caused a pause already."""
    matures_at: float
    """When the guardrail, if it waits, will have more plays to judge."""


@dataclass(frozen=True)
class Look:
    experiment: Experiment
    now: float
    due_at: float | None
    """When the experiment's row said that the next look was due."""
    basis: Basis
    """The settings under which the stored sums were made."""
    wanted_basis: Basis
    """The settings that apply now. If they differ, the sums have to be rebuilt."""
    comparison: Comparison
    obstacle: str | None
    """Why there can be no verdict."""
    earliest_verdict: float
    matures_at: float
    """When the next of the plays so far will have waited long enough to be judged."""
    verdict: Verdict
    leader: int | None
    beaten: Flags
    spared: Flags
    """Arms that trail the overall leader, but stay in because some audience prefers them."""
    metrics: list[MetricLook]
    guarded_reward: MetricLook | None
    """The reward as a metric, if it has a guardrail or one has paused an arm."""
    audiences_differ: bool = False
    """Whether they clearly prefer different arms, even if no arm leads overall."""

    @property
    def measures(self) -> list[MetricLook]:
        """All that a guardrail can watch."""
        return [self.guarded_reward, *self.metrics] if self.guarded_reward else self.metrics

    @property
    def failing(self) -> list[int]:
        """Only under `split`, since the other strategies take traffic from such arms themselves."""
        settings, schedule = self.experiment.settings, self.experiment.schedule(self.now)
        if self.obstacle or not settings.strategy.uses_weights:
            return []
        # A warning stops nothing, so it does not wait for rare, large rewards as a pause must.
        guardrail = Guardrail(0, settings.lower_is_better, True, 1, wait_seconds=0).grave()
        failing = self.comparison.judge(guardrail).breached & schedule.live & (schedule.weights > 0)
        return [at for at in failing.nonzero()[0].tolist() if not self.experiment.arms[at].booked]

    @property
    def is_rebuilding(self) -> bool:
        return self.basis != self.wanted_basis

    @property
    def confirmable_at(self) -> float | None:
        """About when the leader can be the winner."""
        if self.leader is None or self.verdict.state == "winner" or self.is_rebuilding:
            return None
        return max(self.comparison.confirmable_at or self.now, self.earliest_verdict)

    @property
    def may_conclude(self) -> bool:
        return not (self.is_rebuilding or self.now < self.earliest_verdict)

    def next_change(self, *, watched: bool) -> float | None:
        """When time alone could next end the experiment or, if `watched`, change its verdict."""
        experiment, now = self.experiment, self.now
        times = [] if experiment.record.status == "finished" else [experiment.settings.end]
        if self.is_rebuilding:
            times.append(now + _REBUILD_CHECK_SECONDS)
        if watched:
            times += [self.earliest_verdict, *(arm.ends for arm in experiment.listed)]
            times += [self.matures_at, *(metric.matures_at for metric in self.measures)]
        return min((float(time) for time in times if now < time < math.inf), default=None)


def take_look(reader: Reader, reference: Reference) -> Look:
    record, now = reader.record(reference), reader.now
    experiment, aggregates = reader.experiment_of(record), reader.aggregates(record.run)
    settings, schedule, basis = experiment.settings, experiment.schedule(now), aggregates.basis
    sums = aggregates.read(COMPARISONS, discounts.SIZES, CLUSTERS, COVARIATES, TOTALS)
    measures = _look_at_metrics(experiment, aggregates, now)
    metrics = [metric for metric in measures if metric.number]
    clips = [
        discounts.default_clips(sums[discounts.SIZES], basis),
        *(m.default_clips for m in metrics),
    ]
    comparison = Comparison(
        sums[COMPARISONS],
        now=now,
        wait_seconds=basis.wait_seconds,
        binary=basis.binary,
        values=schedule.values,
        unarchived=schedule.unarchived,
        contending=schedule.contending & ~breached(experiment, measures),
        margin=settings.verdict.margin,
        wins=experiment.standing.wins,
        lower_is_better=settings.lower_is_better,
        planned_visitors=settings.verdict.planned_visitors,
        weights=schedule.weights * schedule.live,
        passed_plan=experiment.standing.passed_plan,
        products=partial(between_arms, sums[CLUSTERS]),
        one_user_suffices=bool(sums[CLUSTERS])
        and _has_one_visitor(reader, experiment, aggregates, sums[TOTALS]),
        never_negative=discounts.has_no_losses(sums[discounts.SIZES], sums[TOTALS]),
        covariates=sums[COVARIATES],
    )
    unsuited = why_no_verdict(
        len(experiment.arms),
        randomised=settings.strategy.overlaps,
        missing_is_zero=basis.missing_is_zero,
    )
    nobody = np.zeros(len(experiment.arms), np.bool_)
    look = Look(
        experiment,
        now,
        record.due_at,
        basis,
        experiment.wanted_basis(clips),
        comparison,
        unsuited or comparison.obstacle,
        _earliest_verdict(reader, experiment, aggregates),
        next_maturing(sums[COMPARISONS], basis, now),
        COLLECTING,
        None if unsuited else comparison.leader,
        nobody,
        nobody,
        metrics,
        next((metric for metric in measures if not metric.number), None),
    )
    if unsuited or not look.may_conclude:
        return look
    return replace(look, verdict=comparison.verdict, beaten=comparison.beaten)


def first_play_at(reader: Reader, experiment: Experiment, aggregates: Aggregates) -> float:
    """To the minute."""
    record, minutes = experiment.record, rollups.BY_SPAN[MINUTE]
    firsts = [
        aggregates.run.first_minute or CURRENT.first_period(reader.snapshot, record.run, minutes),
        *aggregates.fresh(minutes).rows()[0][:1],
    ]
    first = min(filter(None, firsts), default=reader.now)
    return float(max(first, record.created_at, record.first_number / MICROSECONDS))


def _has_one_visitor(
    reader: Reader, experiment: Experiment, aggregates: Aggregates, totals: Sums
) -> bool:
    """Whether one user has had every play, as when someone tries out their integration."""
    plays = rollups.by_arm(totals, len(experiment.arms), rollups.Kind.PLAYED)[0].sum()
    start = int(first_play_at(reader, experiment, aggregates) * MICROSECONDS)
    return bool(plays == scans.plays_of_first_user(reader.snapshot, aggregates.run.id, start))


def _earliest_verdict(reader: Reader, experiment: Experiment, aggregates: Aggregates) -> float:
    duration = experiment.settings.verdict.min_duration_seconds
    return first_play_at(reader, experiment, aggregates) + duration if duration else 0.0


def _look_at_metrics(
    experiment: Experiment, aggregates: Aggregates, now: float
) -> list[MetricLook]:
    """A metric that has just been added is left out until the run has been rebuilt."""
    basis = aggregates.basis
    is_guarded = experiment.settings.reward.guardrail is not None or basis.pauses
    numbers = range(0 if is_guarded else 1, len(basis.metrics) + 1)
    names = [COMPARISONS, SINCE_PAUSES, CLUSTERS, CLUSTERS_SINCE_PAUSES]
    names += [discounts.SIZES, COVARIATES, TOTALS]
    sums = aggregates.read(*(name_for(number, name) for number in numbers for name in names))
    return [
        _look_at_metric(experiment, basis, n, now, {key: sums[name_for(n, key)] for key in names})
        for n in numbers
    ]


def breached(experiment: Experiment, metrics: Sequence[MetricLook]) -> Flags:
    """The arms that have breached a guardrail, and so cannot be the winner."""
    flags = np.zeros(len(experiment.arms), np.bool_)
    for metric in metrics:
        flags |= metric.breached
    return flags


def _look_at_metric(
    experiment: Experiment, run_basis: Basis, number: int, now: float, sums: dict[str, Sums]
) -> MetricLook:
    settings, basis = experiment.settings.of_metric(number), run_basis.of_metric(number)
    everyone = np.ones(len(experiment.arms), np.bool_)
    comparison, since_pauses = (
        Comparison(
            sums[plays],
            now=now,
            wait_seconds=basis.wait_seconds,
            binary=basis.counts_events,
            ratio=bool(basis.per),
            matured_only=bool(basis.entry_seconds),
            values=everyone if number else experiment.schedule(now).values,
            contending=everyone,
            unarchived=experiment.schedule(now).unarchived,
            margin=experiment.settings.verdict.margin,
            products=partial(between_arms, sums[buckets]),
            never_negative=discounts.has_no_losses(sums[discounts.SIZES], sums[TOTALS]),
            covariates=sums[COVARIATES] if plays == COMPARISONS else None,
        )
        for plays, buckets in ((COMPARISONS, CLUSTERS), (SINCE_PAUSES, CLUSTERS_SINCE_PAUSES))
    )
    is_breached, is_safe = _judge(experiment, settings, comparison)
    newly_breached = is_breached.copy()
    for breach in experiment.breaches if settings.guardrail is not None else ():
        if breach.metric == number:
            arm, later = breach.arm, _judge(experiment, settings, since_pauses)
            # Until the run is rebuilt, `since_pauses` still has the plays that caused the pause.
            is_current = (arm, breach.next_second) in basis.pauses
            newly_breached[arm] = is_current and later.breached[arm]
            # An arm that has been played since was resumed, even if it is now paused by hand.
            is_resumed = experiment.arms[arm].terms.status == "active" or (
                is_current and since_pauses.met_control(arm)
            )
            is_cleared = is_current and later.safe[arm]
            is_breached[arm] = (
                newly_breached[arm] or not is_resumed or (is_breached[arm] and not is_cleared)
            )
            is_safe[arm] = (is_safe[arm] or is_cleared) and not is_breached[arm]
    return MetricLook(
        number,
        settings,
        basis,
        discounts.default_clips(sums[discounts.SIZES], basis),
        comparison,
        since_pauses,
        is_breached,
        is_safe,
        newly_breached,
        math.inf if settings.guardrail is None else next_maturing(sums[COMPARISONS], basis, now),
    )


def _judge(experiment: Experiment, metric: MetricSettings, comparison: Comparison) -> Shown:
    if metric.guardrail is None or experiment.settings.why_not_judged(metric):
        return Shown(*np.zeros((2, comparison.arm_count), np.bool_))
    count, binary = experiment.settings.guardrail_count, metric.type != "real"
    lower = metric.better == "lower"
    return comparison.judge(Guardrail(metric.guardrail, lower, binary, count, metric.wait_seconds))
