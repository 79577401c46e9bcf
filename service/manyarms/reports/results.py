"""The verdict, the arms' lifts, and what the experiment has earned."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

import numpy as np

from manyarms.aggregates import comparisons, volume
from manyarms.aggregates.reading import Aggregates
from manyarms.arrays import Flags, Floats
from manyarms.client.answers import Uncounted
from manyarms.domain import diagnostics, enrolment, fallback
from manyarms.domain.arm import Arm
from manyarms.errors import DatabaseAway, Overloaded
from manyarms.models.contextual.context_model import Favourite
from manyarms.models.learning.requests import ANY_ARM
from manyarms.models.regression.importance import Importance
from manyarms.models.stats.earnings import Earnings, design_effect, earnings_by_weights
from manyarms.models.stats.propensities import CONTROL
from manyarms.models.stats.sequential import CONFIDENCE
from manyarms.models.strategies.best import Best
from manyarms.operations.best import best_arm
from manyarms.operations.engine import Engine
from manyarms.operations.look import Look, MetricLook
from manyarms.reports import Row
from manyarms.reports.figures import Figures
from manyarms.reports.notes import notes, suggested_wait
from manyarms.reports.people import link_counts
from manyarms.reports.search import tagged
from manyarms.reports.segments import Selection, Slices, Table, audiences, counts
from manyarms.reports.summary import best_sentences, breach_sentences, next_step, summarise
from manyarms.reports.warnings import warnings
from manyarms.reports.wording import Notice, duration
from manyarms.runtime.live import LiveExperiment
from manyarms.schemas.fields import moment
from manyarms.schemas.metrics import DEFINITION
from manyarms.store import scans
from manyarms.writer.reader import Reader
from manyarms.writer.transaction import Transaction

_LATEST_DECISIONS = 1_000
"""A share of so many has a standard error of 1.6 points at most."""
_WHOSE = {"request": "The visitor's", "arm": "An arm's"}
_WHAT = {
    ("request", "choice"): "changes which arm is best",
    ("request", "reward"): "changes how much is earned, but hardly which arm is best",
    ("arm", "choice"): "changes which visitors it suits",
    ("arm", "reward"): "changes how much it earns, so new arms start from similar ones",
}


@dataclass(frozen=True)
class _Serving:
    """What is being served now, which only the writer's live allocation knows."""

    shares: Floats
    open: Flags
    why_no_arm: str | None
    best: Best | None
    favourites: Sequence[Favourite]
    slot_effects: list[float]
    features: Callable[[], list[Importance]]


async def results(engine: Engine, key: str, selection: Selection, tag: str | None = None) -> Row:
    """A `Results`."""
    # The latest diagnostics are welcome, but a database that cannot write can still be read.
    with suppress(DatabaseAway, Overloaded):
        await engine.backlog.write("diagnostics")
    look, serving = await _look_and_serving(engine, key)
    return await engine.read(
        lambda reader: _results(Figures(reader, look), serving, selection, tag), fresh=False
    )


async def advice(engine: Engine, key: str, plays: int) -> Row:
    """What a `ListedExperiment` has of the results."""
    look, serving = await _look_and_serving(engine, key)
    best = serving.best if plays else None
    return {
        "best": best and _best(look, best),
        "top_arm": _top_arm(look, best, serving.shares),
        "next_step": next_step(look, best, plays, serving.shares, serving.open),
    }


async def _look_and_serving(engine: Engine, key: str) -> tuple[Look, _Serving]:
    while True:
        look = await engine.look(key)
        if serving := await engine.run(partial(_serving, look=look), alone=False):
            return look, serving


async def warnings_at(engine: Engine, look: Look) -> list[Notice]:
    """The results' warnings alone, which spares the writer working out the arms' shares."""
    why_no_arm = await engine.run(
        lambda t: _why_no_arm(t.experiment(look.experiment.record.id), t.now), alone=False
    )
    return await engine.read(lambda r: list(warnings(Figures(r, look), why_no_arm)), fresh=False)


def _why_no_arm(experiment: LiveExperiment, now: float) -> str | None:
    """Why every request is a 409, or every one that is left out."""
    status, control = experiment.record.status, experiment.arms[CONTROL]
    if not (
        any(experiment.is_open(arm, now) for arm in experiment.listed)
        if status == "running"
        else _stand_in(experiment, now)
    ):
        return (
            "No arm can be served, so /choose answers 409: each is paused, "
            "outside its dates, or held back by a cap."
        )
    if not enrolment.leaves_some_out(experiment.settings, status):
        return None
    state: str
    if not control.is_live(now):
        own = control.terms.status
        state = "outside its dates" if own == "active" else own
    elif control.booked or not experiment.is_open(control, now):
        state = "booked" if control.booked else "at its cap"
    else:
        return None
    return (
        "/choose answers 409 to those whom `traffic`, `layer` or `targeting` leave out: they can "
        f"get only the control, and “{control.key}” is {state}. Make it active and without limits."
    )


def _stand_in(experiment: LiveExperiment, now: float) -> Arm | None:
    """What an experiment serves while it is not running."""
    winner = experiment.record.winner
    has_room = winner is not None and experiment.is_open(experiment.arms[winner], now)
    return next(fallback.stand_ins(experiment, ANY_ARM, now, may_use_cap=has_room), None)


def _serving(transaction: Transaction, look: Look) -> _Serving | None:
    """None if arms were added, or the experiment was reset, since the look."""
    experiment, now = transaction.experiment(look.experiment.record.key), transaction.now
    seen = look.experiment
    if experiment.record.run != seen.record.run or len(experiment.arms) != len(seen.arms):
        return None
    experiment.learner.expire()
    allocation = experiment.allocation(now)
    if experiment.record.status == "running":
        shares, is_open = allocation.policy.shares(), allocation.open
    else:
        served = _stand_in(experiment, now)
        is_open = experiment.arms.flags([served.position] if served else [])
        shares = is_open.astype(np.float64)
    favourites = allocation.estimates.favourites() if experiment.settings.context else []
    return _Serving(
        shares,
        is_open,
        _why_no_arm(experiment, now),
        best_arm(experiment, look),
        favourites,
        allocation.estimates.slot_effects(),
        allocation.estimates.importances(),
    )


def _results(figures: Figures, serving: _Serving, selection: Selection, tag: str | None) -> Row:
    reader, look, aggregates = figures.reader, figures.look, figures.aggregates
    experiment, slices, shares = look.experiment, Slices(figures, selection), serving.shares
    if experiment.settings.is_tailored and experiment.record.status == "running":
        shares = _latest_shares(reader, aggregates, serving)
    by_value = bool(np.ptp(experiment.schedule(look.now).values))
    shorter_wait = suggested_wait(figures)
    found = list(warnings(figures, serving.why_no_arm, tag))
    when = None if any(warning.code == "slow_rewards" for warning in found) else look.confirmable_at
    summary = look.obstacle or summarise(
        look, by_value, figures.plays, when, can_hasten=bool(shorter_wait)
    )
    best = serving.best if figures.plays else None
    lead = None if look.leader is None else look.comparison.lead
    if tag is None:
        unlisted = np.flatnonzero(~experiment.arms.are_listed).tolist()
    else:
        unlisted = [arm.position for arm in tagged(reader, experiment, tag) if not arm.is_listed]
    table, linked = slices.table(0), link_counts(reader.snapshot, look)
    report = {
        "experiment": experiment.record.key,
        "status": experiment.record.status,
        "verdict": {
            "state": look.verdict.state,
            "arm": _key(look, look.verdict.arm),
            "leader": _key(look, look.leader),
            "rival": lead and _key(look, lead.rival),
            "least_lift": lead and lead.least_lift,
            "confidence": CONFIDENCE,
            "confirmable_at": when and moment(math.ceil(when)),
            "suggested_wait_seconds": shorter_wait and float(shorter_wait),
            "summary": " ".join([summary, *best_sentences(look, best), *breach_sentences(look)]),
            "next_step": next_step(look, best, figures.plays, shares, serving.open),
        },
        "best": best and _best(look, best),
        "ranked_by": "value" if by_value else "reward",
        "clip": look.basis.clip,
        "arms": [
            {
                **row,
                "status": arm.terms.status,
                "value": arm.terms.value,
                "share": shares.item(arm.position),
                "linked": linked and linked.by_arm[arm.position],
                "beaten": look.beaten.item(arm.position),
                "chance_best": best and best.chances.item(arm.position),
                **_guardrail(look, look.measures[0], arm.position),
            }
            for arm, row in zip(experiment.listed, table.rows(look, 0), strict=True)
        ],
        "unlisted": {"arm_count": len(unlisted), **counts(table.sums[:, unlisted].sum(axis=1))},
        "uncounted": _uncounted(aggregates),
        "variance_reduction": look.comparison.variance_reduction,
        "saw_two_arms": linked and linked.saw_two_arms,
        "metrics": list(_metrics(figures, slices)),
        "segments": slices.segments(selection.by) if selection.by else [],
        "exploratory": any(selection),
        "earnings": _earnings(look, aggregates),
        "audiences": audiences(figures, serving.favourites),
        "features": [_feature(feature, binary=look.basis.binary) for feature in serving.features()],
        "slot_effects": serving.slot_effects,
        "warnings": _shown(found),
        "notes": _shown(notes(figures, shorter_wait)),
    }
    if tag is not None:
        _narrow(report, {arm.key for arm in experiment.listed if tag in arm.terms.tags})
    return report


def _narrow(report: Row, keys: Container[str]) -> None:
    for part in (report, *report["segments"]):
        for table in (part, *part["metrics"]):
            table["arms"] = [arm for arm in table["arms"] if arm["key"] in keys]
    report["audiences"] = [row for row in report["audiences"] if row["arm"] in keys]


def _shown(notices: Iterable[Notice]) -> list[Row]:
    return [{"code": notice.code, "message": notice.message} for notice in notices]


def _key(look: Look, arm: int | None) -> str | None:
    return None if arm is None else look.experiment.arms[arm].key


def _best(look: Look, best: Best) -> Row:
    return {"arm": _key(look, best.arm), "chance": best.chances.item(best.arm), "lift": best.lift}


def _top_arm(look: Look, best: Best | None, shares: Floats) -> Row | None:
    verdict = look.verdict
    named = look.experiment.record.winner, verdict.arm, look.leader, best and best.arm
    if (at := next((arm for arm in named if arm is not None), None)) is None:
        return None
    arm, state = look.experiment.arms[at], "leader" if at == look.leader else "collecting"
    if verdict.arm == at or (verdict.arm is None and at != look.leader):
        state = verdict.state
    return {"key": arm.key, "payload": arm.payload, "share": shares.item(at), "state": state}


def _latest_shares(reader: Reader, aggregates: Aggregates, serving: _Serving) -> Floats:
    """Each audience has its own probabilities, so only the latest decisions can show the mix."""
    busy = volume.busy_numbers(aggregates.one(volume.BY_QUARTER._replace(end=reader.now + 1)))
    arms = (
        scans.latest_on_top(reader.snapshot, aggregates.run.id, busy[-1], _LATEST_DECISIONS)
        if busy
        else []
    )
    # An arm may have been added since the look.
    counts = np.bincount(np.array(arms, np.intp), minlength=len(serving.open))[: len(serving.open)]
    counts *= serving.open
    return counts / counts.sum() if counts.any() else serving.shares


def _metrics(figures: Figures, slices: Slices) -> Iterator[Row]:
    """`MetricResult`s. A metric that has just been added has no arms until the rebuild ends."""
    look, settings = figures.look, figures.look.experiment.settings
    for number, (defined, metric) in enumerate(zip_longest(settings.metrics, look.metrics), 1):
        arms = _metric_arms(look, metric, slices.table(number)) if metric else []
        yield {
            **defined.model_dump(include={"key", "better", "guardrail", *DEFINITION}),
            "event": defined.event_name,
            "events": diagnostics.event_count(figures.aggregates.signals, settings, number),
            "obstacle": metric and _why_not_compared(look, metric, arms),
            "variance_reduction": metric.comparison.variance_reduction if metric else 0.0,
            "arms": arms,
        }


def _metric_arms(look: Look, metric: MetricLook, table: Table) -> list[Row]:
    settings, rows = look.experiment.settings, table.rows(look, metric.number)
    is_judged = settings.strategy.overlaps and not settings.why_not_judged(metric.settings)
    wins = metric.comparison.wins if is_judged else frozenset()
    rise, fall = ("worse", "better") if metric.settings.better == "lower" else ("better", "worse")
    for arm, row in zip(look.experiment.listed, rows, strict=True):
        at = arm.position
        row["shown"] = rise if (at, CONTROL) in wins else fall if (CONTROL, at) in wins else None
        row |= _guardrail(look, metric, at)
    return rows


def _why_not_compared(look: Look, metric: MetricLook, arms: Sequence[Row]) -> str | None:
    if (age := metric.basis.entry_seconds) and not any(arm["n"] for arm in arms):
        return f"Nothing can be compared until decisions are {duration(age)} old."
    if empty := next((arm["key"] for arm in arms if arm["n"] and arm["q"] is None), None):
        return f"“{empty}” has no events to divide by, so it cannot be compared."
    if metric.settings.from_seconds and not look.experiment.settings.sticky:
        return (
            "Arms are not sticky, so an event that is sent by user goes to their newest decision, "
            "and a return is missed. Send it with the earlier `decision_id`."
        )
    return look.experiment.settings.why_not_judged(metric.settings)


def _guardrail(look: Look, metric: MetricLook | None, arm: int) -> Row:
    state = paused_at = None
    if metric and arm:
        if metric.settings.guardrail is not None:
            state = "breached" if metric.breached[arm] else "safe" if metric.safe[arm] else "open"
        breaches = (b for b in look.experiment.breaches if b.metric == metric.number)
        paused_at = next((moment(b.time) for b in breaches if b.arm == arm), None)
    return {"guardrail": state, "paused_at": paused_at}


def _earnings(look: Look, aggregates: Aggregates) -> Earnings:
    if look.obstacle:
        return Earnings()
    if not look.experiment.settings.is_tailored:
        return look.comparison.earnings
    # One ratio between two arms would miss what is gained by giving each visitor their own.
    values = look.experiment.schedule(look.now).values
    moments = comparisons.baselines_by_arm(aggregates.one(comparisons.BASELINES), len(values))
    return earnings_by_weights(moments, values, design_effect(look.comparison.standings.moments))


def _feature(feature: Importance, *, binary: bool) -> Row:
    """A `FeatureResult`."""
    subject = f"{_WHOSE[feature.of]} “{feature.name}”"
    summary = f"{subject} has no proven effect of its own so far."
    if what := _WHAT.get((feature.of, feature.affects)):
        size = float(f"{feature.effect * (100 if binary else 1):.2g}")
        moved = f"the rate by {size:g} percentage points" if binary else f"a reward by {size:,g}"
        summary = f"{subject} {what}: it typically moves {moved}."
    return {**feature._asdict(), "summary": summary}


def _uncounted(aggregates: Aggregates) -> Row:
    """An `Uncounted`."""
    counts = diagnostics.starting_with(aggregates.signals, diagnostics.UNCOUNTED)
    left_out = dict(diagnostics.starting_with(counts, "not_enrolled/").most_common())
    return {name: counts[name] for name in Uncounted.model_fields} | {"not_enrolled": left_out}
