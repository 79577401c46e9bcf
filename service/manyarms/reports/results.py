"""The verdict, the arms' lifts, and what the experiment has earned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyarms.contextual import Favourite
from manyarms.engine import fallback
from manyarms.engine.arm import Schedule
from manyarms.engine.judging import Standing, finish_on_verdict, standing
from manyarms.engine.transaction import Transaction
from manyarms.learning import ANY_ARM
from manyarms.reports.outline import Outline
from manyarms.reports.summary import summarise
from manyarms.reports.warnings import warnings
from manyarms.stats import Contest, Earnings, Lift
from manyarms.store import Database
from manyarms.store import reports as store
from manyarms.strategies.arrays import Flags, Floats

_LATEST_DECISIONS = 1_000


@dataclass(frozen=True)
class Findings:
    """What only the writer can tell."""

    outline: Outline
    statuses: Sequence[str]
    plays: Sequence[int]
    means: Sequence[float]
    now: float
    schedule: Schedule
    contest: bytes
    terms: tuple[Flags, Floats]
    obstacle: str | None
    standing: Standing
    shares: Floats
    favourites: Sequence[Favourite]
    slot_effects: list[float]


def find(transaction: Transaction, key: str) -> Findings:
    experiment, session, now = transaction.experiment(key), transaction.session, transaction.now
    # These come first, because they may bring the contest up to the present.
    finish_on_verdict(experiment, session, now)
    outline = Outline.of(transaction, key)
    as_it_stands = standing(experiment, session, now)
    experiment.learner.expire()
    allocation = experiment.allocation(session, now)
    if outline.record.status == "running":
        shares = allocation.shares()
    else:
        served = next(fallback.stand_ins(experiment, ANY_ARM, now, can_count=True), None)
        shares = np.array([arm is served for arm in experiment.arms], dtype=np.float64)
    return Findings(
        outline,
        [arm.terms.status for arm in experiment.arms],
        [arm.record.n for arm in experiment.arms],
        [arm.record.q for arm in experiment.arms],
        now,
        experiment.schedule(now),
        experiment.referee.contest.to_bytes(),
        experiment.referee.terms(experiment.schedule(now)),
        experiment.referee.obstacle(experiment.schedule(now)),
        as_it_stands,
        shares,
        allocation.favourites() if experiment.settings.context else [],
        allocation.slot_effects(),
    )


def results(database: Database, findings: Findings) -> dict[str, Any]:
    """A `Results`. With thousands of arms, making a model of each would take far longer."""
    (record, settings, keys, _), schedule = findings.outline, findings.schedule
    contest, verdict = Contest.from_bytes(findings.contest), findings.standing.verdict
    lifts, earnings = [Lift()] * len(keys), Earnings()
    contending, values = findings.terms
    if not findings.obstacle:
        lifts[: len(values)] = contest.lifts(contending, values)
        # Earnings assume one ratio between two arms, so they would miss what context gains.
        if not settings.context:
            earnings = contest.earnings(values)
    shares = findings.shares
    if settings.context and record.status == "running":
        shares = _latest_shares(database, record.run, schedule, shares)
    by_value = bool(np.ptp(schedule.values))
    leader, plays = contest.leader_so_far(contending, values), sum(findings.plays)
    sentence = findings.obstacle or summarise(
        findings.outline,
        findings.standing,
        leader,
        schedule.contending,
        by_value,
        plays,
        contest.has_compared(contending),
    )
    can_serve = bool((schedule.open if record.status == "running" else shares).any())
    found = warnings(database, findings.outline, contest, values, findings.now, plays, can_serve)
    return {
        "experiment": record.key,
        "status": record.status,
        "verdict": {
            "state": verdict.state,
            "arm": None if verdict.arm is None else keys[verdict.arm],
            "summary": sentence,
        },
        "ranked_by": "value" if by_value else "reward",
        "arms": _arms(findings, shares, lifts),
        "earnings": earnings,
        "audiences": [
            {"context": each.context, "share": each.share, "arm": keys[each.arm], "q": each.mean}
            for each in findings.favourites
        ],
        "slot_effects": findings.slot_effects,
        "warnings": [warning.model_dump() for warning in found],
    }


def _arms(findings: Findings, shares: Floats, lifts: Sequence[Lift]) -> list[dict[str, Any]]:
    return [
        {
            "key": key,
            "status": status,
            "n": n,
            "q": q,
            "value": value,
            "share": share,
            "beaten": beaten,
            "lift": lift.estimate,
            "lift_interval": lift.interval,
        }
        for key, status, n, q, value, share, beaten, lift in zip(
            findings.outline.arm_keys,
            findings.statuses,
            findings.plays,
            findings.means,
            findings.schedule.values.tolist(),
            shares.tolist(),
            findings.standing.beaten.tolist(),
            lifts,
            strict=True,
        )
    ]


def _latest_shares(database: Database, run: int, schedule: Schedule, otherwise: Floats) -> Floats:
    """Each audience has its own probabilities, so only the latest decisions can show the mix."""
    with database.read() as connection:
        arms = store.latest_on_top(connection, run, _LATEST_DECISIONS)
    # An arm may have been added since the findings.
    counts = np.bincount(np.array(arms, np.intp), minlength=len(otherwise))[: len(otherwise)]
    counts *= schedule.open
    return counts / counts.sum() if counts.any() else otherwise
