"""The stopping rules: acting on a look at the verdict.

An arm that breaches a guardrail is paused. An experiment finishes at its `ends_at`, or once its
verdict meets `finish_when`. Otherwise what the look found is stored, and the next is scheduled.
"""

import json
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from manyarms.domain.arm import terms_text
from manyarms.domain.experiment import Breach, Experiment, Standing
from manyarms.models.stats.comparison import COLLECTING, Verdict
from manyarms.operations.best import arm_to_finish_on
from manyarms.operations.look import Look, MetricLook
from manyarms.runtime.limits.bookings import has_open_booking
from manyarms.runtime.live import LiveExperiment
from manyarms.schemas.settings import ExperimentSettings
from manyarms.schemas.webhooks import GuardrailBreached, VerdictChanged
from manyarms.store import experiments
from manyarms.writer.outbox import announce
from manyarms.writer.revising import revise_row, save_edit
from manyarms.writer.transaction import Transaction


def is_watched(settings: ExperimentSettings, status: str, *, rewarded: bool) -> bool:
    """Whether new data calls for a look, though nobody has asked for the results."""
    acts_on_verdict = bool(settings.finish_when or settings.strategy.needs_verdict)
    finds_clip = settings.reward.type == "real" and settings.reward.clip is None
    # A plan's last look has to be at its end, and not whenever someone next reads the results.
    if (settings.guardrail_count or settings.verdict.planned_visitors) and status != "finished":
        return True
    return (acts_on_verdict and status == "running") or (finds_clip and rewarded)


def meets_goal(
    experiment: Experiment, settings: ExperimentSettings, verdict: str | None, now: float
) -> bool:
    """Whether `finish_when` is met. It waits for open bookings, since a finish would end them."""
    goal = settings.finish_when
    # With a plan, these two mean that it has ended.
    at_end = ("good_enough", "inconclusive") if settings.verdict.planned_visitors else ()
    is_met = bool(goal) and verdict in ("winner", goal, *at_end)
    return is_met and not has_open_booking(experiment, now)


def needs_conclusion(look: Look) -> bool:
    """False if `conclude` would neither change the look nor write anything."""
    experiment = look.experiment
    return bool(
        experiment.settings.is_tailored
        or experiment.is_overdue(look.now)
        or _to_pause(look)
        or _must_finish(look)
        or _standing(look) != experiment.standing
        or _stored_verdict(look) != experiment.record.verdict
        or _next_look(look) != look.due_at
    )


def conclude(transaction: Transaction, look: Look) -> Look | None:
    """None if the caller must look again, because this or another edit has outdated the look."""
    experiment = transaction.experiment(look.experiment.record.id)
    record = experiment.record
    if record.revision != look.experiment.record.revision:
        return None
    if breach := _to_pause(look):
        _pause(transaction, experiment, *breach)
        return None
    if experiment.settings.is_tailored:
        differ = experiment.allocation(look.now).estimates.audiences_differ()
        look = replace(look, audiences_differ=differ)
    standing, look = _standing(look), _sparing_audiences(experiment, look)
    found = {"standing": standing.to_json(), "verdict": _stored_verdict(look)}
    if found["verdict"] != record.verdict:
        _announce_verdict(transaction, look)
    experiment.awaits_rebuild = experiment.is_overdue(look.now) and look.is_rebuilding
    if (experiment.is_overdue(look.now) and not look.is_rebuilding) or _must_finish(look):
        _finish(transaction, experiment, look, found)
        return None
    if (standing, found["verdict"]) != (experiment.standing, record.verdict):
        revise_row(transaction.writes, record, due_at=look.now, **found)
        transaction.mark_edited(experiment)
    elif (due_at := _next_look(look)) != look.due_at:
        row = record.id, record.revision, due_at, look.due_at
        transaction.writes.add_rows(experiments.RESCHEDULE, [row])
    return look


def _to_pause(look: Look) -> tuple[MetricLook, int] | None:
    """A guardrail and an arm that breaches it. The last live arm is spared, or choices fail."""
    experiment = look.experiment
    for metric in look.measures if experiment.record.status != "finished" else ():
        # Sums that wait for a rebuild may hold an outlier, excluded plays or an earlier breach.
        if metric.basis == look.wanted_basis.of_metric(metric.number):
            schedule = experiment.schedule(look.now)
            for arm in (metric.newly_breached & schedule.unarchived).nonzero()[0].tolist():
                if np.delete(schedule.live, arm).any():
                    return metric, arm
    return None


def _pause(
    transaction: Transaction, experiment: Experiment, metric: MetricLook, position: int
) -> None:
    arm = experiment.arms[position]
    others = [b for b in experiment.breaches if (b.metric, b.arm) != (metric.number, position)]
    is_first = len(others) == len(experiment.breaches)
    lift = (metric.comparison if is_first else metric.since_pauses).lifts[position]
    reason = {
        "metric": metric.settings.key,
        "guardrail": metric.settings.guardrail,
        "lift": lift.estimate,
        "lift_interval": lift.interval,
    }
    paused = terms_text(arm.terms.model_copy(update={"status": "paused"}))
    save_edit(
        transaction,
        experiment,
        "guardrail",
        "change_arm",
        {"key": arm.key, "status": "paused", "reason": reason},
        [msgspec.structs.replace(arm.record, terms=paused)],
        {"status": arm.terms.status},
        breaches=msgspec.json.encode(
            [*others, Breach(metric.number, position, transaction.now)]
        ).decode(),
    )
    breach = {"experiment": experiment.record.key, "arm": arm.key, **reason}
    announce(transaction, GuardrailBreached.model_validate(breach))


def _must_finish(look: Look) -> bool:
    experiment = look.experiment
    is_running = experiment.record.status == "running"
    return is_running and meets_goal(experiment, experiment.settings, look.verdict.state, look.now)


def _finish(
    transaction: Transaction, experiment: LiveExperiment, look: Look, found: dict[str, Any]
) -> None:
    (state, winner), is_overdue = look.verdict, experiment.is_overdue(look.now)
    is_guess = is_overdue and (state != "winner" or experiment.booked[winner])
    if winner is None or is_guess:
        winner = arm_to_finish_on(experiment, look)
    save_edit(
        transaction,
        experiment,
        "ends_at" if is_overdue else "finish_when",
        "change",
        {"status": "finished", "winner": experiment.arms[winner].key},
        status="finished",
        winner=winner,
        finished_at=min(transaction.now, experiment.settings.end),
        finished_by="best_guess" if is_guess else "verdict",
        **found,
    )


def _standing(look: Look) -> Standing:
    before = look.experiment.standing
    if look.is_rebuilding:
        return before
    comparison = look.comparison
    wins = comparison.wins if look.may_conclude else before.wins
    overturned = before.overturned or comparison.overturned
    seeks_verdict = look.experiment.seeks_verdict
    if seeks_verdict and (look.obstacle or look.audiences_differ):
        return Standing(wins, overturned, no_verdict_ahead=True)
    if not (look.experiment.settings.strategy.needs_verdict or seeks_verdict):
        passed = comparison.passed_plan if look.may_conclude else before.passed_plan
        return Standing(wins, overturned, passed_plan=passed)
    # A booked arm gets only what was sold, so `race` must not drop an arm that only it beats.
    unbooked = comparison.without(look.experiment.booked)
    beaten, trailing = map(np.flatnonzero, (unbooked.beaten & look.beaten, unbooked.trailing))
    return Standing(wins, overturned, frozenset(beaten.tolist()), frozenset(trailing.tolist()))


def _next_look(look: Look) -> float | None:
    experiment = look.experiment
    return look.next_change(
        watched=is_watched(experiment.settings, experiment.record.status, rewarded=False)
    )


def _stored_verdict(look: Look) -> str | None:
    """A rebuild keeps the stored verdict, so that no webhook reports it as lost."""
    if look.is_rebuilding:
        return look.experiment.record.verdict
    return None if look.verdict == COLLECTING else json.dumps(look.verdict)


def _announce_verdict(transaction: Transaction, look: Look) -> None:
    record, arms = look.experiment.record, look.experiment.arms
    previous = Verdict(*json.loads(record.verdict)) if record.verdict else COLLECTING
    change = VerdictChanged(
        experiment=record.key,
        state=look.verdict.state,
        arm=None if look.verdict.arm is None else arms[look.verdict.arm].key,
        previous_state=previous.state,
        previous_arm=None if previous.arm is None else arms[previous.arm].key,
    )
    announce(transaction, change)


def _sparing_audiences(experiment: LiveExperiment, look: Look) -> Look:
    """An arm that is best for some audience is not beaten, and no other is then the winner."""
    ahead = look.leader if look.verdict.arm is None else look.verdict.arm
    if not (experiment.settings.is_tailored and (ahead is not None or look.beaten.any())):
        return look
    favoured = experiment.allocation(look.now).estimates.favoured
    look = replace(look, beaten=look.beaten & ~favoured)
    if ahead is None or not (spared := favoured & (np.arange(len(favoured)) != ahead)).any():
        return look
    return replace(look, verdict=COLLECTING, leader=None, spared=spared)
