"""A look: the verdict and the guardrails as they stand at one moment. It writes nothing.

The word is that of sequential testing, whose results hold however many looks are taken.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from manyarms.aggregates import clusters, rollups
from manyarms.aggregates.clusters import CLUSTERS, CLUSTERS_SINCE_PAUSES
from manyarms.aggregates.comparisons import COMPARISONS, COVARIATES, SINCE_PAUSES
from manyarms.aggregates.discounts import SIZES, default_clips, has_no_losses
from manyarms.aggregates.reading import Aggregates
from manyarms.aggregates.registry import name_for
from manyarms.aggregates.rollups import TOTALS
from manyarms.arrays import Flags
from manyarms.domain.basis import Basis
from manyarms.domain.experiment import Experiment, Reference
from manyarms.durations import MINUTE
from manyarms.models.stats.comparison import COLLECTING, Comparison, Verdict, compared_arms
from manyarms.models.stats.evidence import Evidence
from manyarms.models.stats.guardrails import Guardrail, Shown
from manyarms.models.stats.propensities import MAX_COMPARED_ARMS
from manyarms.models.stats.sequential import error_rate
from manyarms.store import scans
from manyarms.store.records import MICROSECONDS
from manyarms.store.sums import CURRENT
from manyarms.sums import Sums
from manyarms.writer.reader import Reader

_REBUILD_CHECK_SECONDS = 5.0
_TOO_MANY_ARMS = (
    f"There is no new verdict, because more than {MAX_COMPARED_ARMS} arms are not archived."
)


class MetricLook:
    """One metric's comparison, and what its guardrail finds. The reward itself is metric 0."""

    def __init__(
        self, experiment: Experiment, number: int, basis: Basis, sums: dict[str, Sums], now: float
    ) -> None:
        self.number, self.basis = number, basis
        self.settings = experiment.settings.of_metric(number)
        self.default_clips = default_clips(sums[SIZES], basis)
        schedule, everyone = experiment.schedule(now), np.ones(len(experiment.arms), np.bool_)
        arms = compared_arms(schedule.unarchived)
        evidence = Evidence(
            sums[COMPARISONS],
            arms,
            now,
            basis.wait_seconds,
            ratio=bool(basis.per),
            matured_only=bool(basis.entry_seconds),
            products=clusters.between_arms(sums[CLUSTERS], arms),
            covariates=sums[COVARIATES],
        )
        self.comparison = self.since_pauses = Comparison(
            evidence,
            binary=basis.counts_events,
            values=np.ones(len(everyone)) if number else schedule.values,
            contending=everyone,
            alpha=error_rate(len(everyone), int((~schedule.unarchived).sum())),
            lift_floor=-1.0 if has_no_losses(sums[SIZES], sums[TOTALS]) else -math.inf,
        )
        self.breached, self.safe = self._judge(experiment, self.comparison)
        self.newly_breached = self.breached.copy()
        """Breached on evidence that has not caused a pause already."""
        pauses = [breach for breach in experiment.breaches if breach.metric == number]
        if pauses and self.settings.guardrail is not None:
            products = clusters.between_arms(sums[CLUSTERS_SINCE_PAUSES], arms)
            newer = replace(evidence, sums=sums[SINCE_PAUSES], products=products, covariates=Sums())
            self.since_pauses = replace(self.comparison, evidence=newer)
            for pause in pauses:
                self._judge_again(experiment, pause.arm, pause.next_second)

    def _judge(self, experiment: Experiment, comparison: Comparison) -> Shown:
        metric = self.settings
        if metric.guardrail is None or experiment.settings.why_not_judged(metric):
            return Shown(*np.zeros((2, len(experiment.arms)), np.bool_))
        count, binary = experiment.settings.guardrail_count, metric.type != "real"
        lower, wait, average = metric.better == "lower", metric.wait_seconds, metric.per == "event"
        return comparison.judge(Guardrail(metric.guardrail, lower, binary, count, wait, average))

    def _judge_again(self, experiment: Experiment, arm: int, since: int) -> None:
        """Judges an arm that this guardrail has paused by its plays from that second on."""
        # Until the run is rebuilt, `since_pauses` still has the plays that caused the pause.
        is_current = (arm, since) in self.basis.pauses
        later = self._judge(experiment, self.since_pauses)
        is_new, is_cleared = is_current and later.breached[arm], is_current and later.safe[arm]
        # An arm that has been played since was resumed, even if it is now paused by hand.
        is_resumed = experiment.arms[arm].terms.status == "active" or (
            is_current and self.since_pauses.met_control[arm]
        )
        self.newly_breached[arm] = is_new
        self.breached[arm] = is_new or not is_resumed or (self.breached[arm] and not is_cleared)
        self.safe[arm] = (self.safe[arm] or is_cleared) and not self.breached[arm]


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
    measures: list[MetricLook]
    """The reward, and then the metrics. One that has just been added waits for the rebuild."""
    breached: Flags
    """The arms that have breached a guardrail, and so cannot be the winner."""
    comparison: Comparison
    obstacle: str | None
    """Why there can be no verdict."""
    earliest_verdict: float
    beaten: Flags
    spared: Flags
    """Arms that trail the overall leader, but stay in because some audience prefers them."""
    verdict: Verdict = COLLECTING
    leader: int | None = None
    audiences_differ: bool = False
    """Whether they clearly prefer different arms, even if no arm leads overall."""

    @property
    def metrics(self) -> list[MetricLook]:
        return self.measures[1:]

    @property
    def failing(self) -> list[int]:
        """Only under `split`, since the other strategies take traffic from such arms themselves."""
        settings, schedule = self.experiment.settings, self.experiment.schedule(self.now)
        if self.obstacle or not settings.strategy.uses_weights:
            return []
        # A warning stops nothing, so it does not wait for slow or rare rewards as a pause must.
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
            judged = (m for m in self.measures if m.settings.guardrail is not None or not m.number)
            times += [self.earliest_verdict, *(arm.ends for arm in experiment.listed)]
            times += [metric.comparison.evidence.matures_at for metric in judged]
        return min((float(time) for time in times if now < time < math.inf), default=None)


def take_look(reader: Reader, reference: Reference) -> Look:
    record, now = reader.record(reference), reader.now
    experiment, aggregates = reader.experiment_of(record), reader.aggregates(record.run)
    settings, schedule, basis = experiment.settings, experiment.schedule(now), aggregates.basis
    measures = _look_at_metrics(reader, experiment, aggregates)
    breached = np.logical_or.reduce([metric.breached for metric in measures])
    comparison = replace(
        measures[0].comparison,
        contending=schedule.contending & ~breached,
        margin=settings.verdict.margin,
        lower_is_better=settings.lower_is_better,
        earlier_wins=experiment.standing.wins,
        planned_visitors=settings.verdict.planned_visitors,
        weights=schedule.weights * schedule.live,
        earlier_passed_plan=experiment.standing.passed_plan,
    )
    duration = settings.verdict.min_duration_seconds
    look = Look(
        experiment,
        now,
        record.due_at,
        basis,
        experiment.wanted_basis([metric.default_clips for metric in measures]),
        measures,
        breached,
        comparison,
        obstacle=_why_no_verdict(experiment, basis, comparison),
        earliest_verdict=duration and first_play_at(reader, experiment, aggregates) + duration,
        beaten=np.zeros_like(breached),
        spared=np.zeros_like(breached),
    )
    # With too many arms there is no new verdict, but those that were beaten stay so.
    if look.obstacle not in (None, _TOO_MANY_ARMS):
        return look
    if look.may_conclude:
        look = replace(look, verdict=comparison.verdict, beaten=comparison.beaten)
    return replace(look, leader=comparison.leader)


def _why_no_verdict(experiment: Experiment, basis: Basis, comparison: Comparison) -> str | None:
    if len(experiment.arms) < 2:
        return "There is no verdict, because a single arm has nothing to be compared with."
    if not experiment.settings.strategy.overlaps:
        return (
            "There is no verdict, because this strategy does not choose at random, "
            "so the arms never meet the same visitors; race and auto do."
        )
    if not basis.missing_is_zero:
        return (
            "There is no verdict while missing rewards are ignored, because an arm "
            "that is rated more often would look like one that is rated higher."
        )
    return None if comparison.covers_contenders else _TOO_MANY_ARMS


def first_play_at(reader: Reader, experiment: Experiment, aggregates: Aggregates) -> float:
    """To the minute."""
    record, minutes = experiment.record, rollups.BY_SPAN[MINUTE]
    firsts = [
        aggregates.run.first_minute or CURRENT.first_period(reader.snapshot, record.run, minutes),
        *aggregates.fresh(minutes).rows()[0][:1],
    ]
    first = min(filter(None, firsts), default=reader.now)
    return float(max(first, record.created_at, record.first_number / MICROSECONDS))


def _look_at_metrics(
    reader: Reader, experiment: Experiment, aggregates: Aggregates
) -> list[MetricLook]:
    basis, numbers = aggregates.basis, range(len(aggregates.basis.metrics) + 1)
    names = [COMPARISONS, CLUSTERS, SIZES, COVARIATES, TOTALS]
    names += [SINCE_PAUSES, CLUSTERS_SINCE_PAUSES] if experiment.breaches else []
    found = aggregates.read(*(name_for(number, name) for number in numbers for name in names))
    # Someone who tries out their integration is the only visitor, and their visits count singly.
    # The sums know nothing of users who never earn, so only the log can rule those out.
    if clusters.have_one_bucket(found[CLUSTERS]):
        plays = rollups.rows_of(found[TOTALS], rollups.Kind.PLAYED)[2][:, 0].sum()
        start = int(first_play_at(reader, experiment, aggregates) * MICROSECONDS)
        if plays == scans.plays_of_first_user(reader.snapshot, aggregates.run.id, start):
            found[CLUSTERS] = Sums()
    sums = ({name: found[name_for(number, name)] for name in names} for number in numbers)
    return [
        MetricLook(experiment, number, basis.of_metric(number), its_sums, reader.now)
        for number, its_sums in enumerate(sums)
    ]
