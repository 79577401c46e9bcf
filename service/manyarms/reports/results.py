"""The verdict, the arms' lifts, and what the experiment has earned."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from manyarms.audiences import Favourite
from manyarms.engine import fallback
from manyarms.engine.arm import Schedule, read_terms
from manyarms.engine.eligibility import ANY_ARM
from manyarms.engine.experiment import read_settings
from manyarms.engine.judging import Standing, standing
from manyarms.engine.transaction import Transaction
from manyarms.engine.views import Snapshot, snapshot
from manyarms.reports.summary import summarise
from manyarms.reports.warnings import warnings
from manyarms.schemas.results import ArmResult, AudienceResult, EarningsView, Results, VerdictView
from manyarms.stats import Contest, Earnings, Lift
from manyarms.store import Database, history
from manyarms.store.records import ExperimentRecord
from manyarms.strategies.arrays import Floats

_LATEST_COMMITS = 100


@dataclass(frozen=True)
class Findings:
    """What only the writer can tell."""

    snapshot: Snapshot
    now: float
    schedule: Schedule
    contest: bytes
    obstacle: str | None
    standing: Standing
    shares: Floats
    favourites: Sequence[Favourite]
    slot_effects: list[float]


def find(transaction: Transaction, key: str) -> Findings:
    copy, experiment = snapshot(transaction, key), transaction.experiment(key)
    session, now = transaction.session, transaction.now
    experiment.learner.expire()
    allocation = experiment.allocation(session, now)
    if copy.record.status == "running":
        shares = allocation.shares()
    else:
        served = next(fallback.stand_ins(experiment, ANY_ARM, now), None)
        shares = np.array([arm is served for arm in experiment.arms], dtype=np.float64)
    audiences, summary = allocation.audiences, allocation.summary
    contenders = allocation.schedule.contending.nonzero()[0]
    slot_effects = audiences.slot_effects(summary, now).tolist() if audiences.active else []
    return Findings(
        copy,
        now,
        allocation.schedule,
        experiment.referee.contest.to_bytes(),
        experiment.referee.obstacle,
        standing(experiment, session, now),
        shares,
        audiences.favourites(summary, now, contenders) if experiment.settings.context else [],
        slot_effects,
    )


def results(database: Database, findings: Findings) -> Results:
    record, arms = findings.snapshot.record, findings.snapshot.arms
    settings, contest = read_settings(record.settings), Contest.from_bytes(findings.contest)
    contending, values = findings.schedule.contending, findings.schedule.values
    verdict, beaten, spared = findings.standing
    keys, by_value = [arm.key for arm in arms], len(set(values.tolist())) > 1
    lifts, earnings = [Lift()] * len(arms), Earnings()
    if not findings.obstacle:
        lifts = contest.lifts(contending, values)
        # Earnings assume one ratio between two arms, so they would miss what context gains.
        if not settings.context:
            earnings = contest.earnings(values)
    shares = findings.shares
    if settings.context and record.status == "running":
        shares = _latest_shares(database, record, findings.schedule, shares)
    sentence = findings.obstacle or summarise(
        verdict, keys, beaten, spared, contending, settings, by_value, sum(arm.n for arm in arms)
    )
    return Results(
        experiment=record.key,
        status=record.status,
        verdict=VerdictView(
            state=verdict.state,
            arm=None if verdict.arm is None else keys[verdict.arm],
            summary=sentence,
        ),
        ranked_by="value" if by_value else "reward",
        arms=[
            ArmResult(
                key=arm.key,
                status=read_terms(arm.terms).status,
                n=arm.n,
                q=arm.q,
                value=value,
                share=share,
                beaten=is_beaten,
                lift=lift.estimate,
                lift_interval=lift.interval,
            )
            for arm, value, share, is_beaten, lift in zip(
                arms, values.tolist(), shares.tolist(), beaten.tolist(), lifts, strict=True
            )
        ],
        earnings=EarningsView.model_validate(asdict(earnings)),
        audiences=[
            AudienceResult(context=each.context, share=each.share, arm=keys[each.arm], q=each.mean)
            for each in findings.favourites
        ],
        slot_effects=findings.slot_effects,
        warnings=list(warnings(database, findings.snapshot, contest, values, findings.now)),
    )


def _latest_shares(
    database: Database, record: ExperimentRecord, schedule: Schedule, otherwise: Floats
) -> Floats:
    """Each audience has its own probabilities, so only the latest plays can show the mix."""
    plays = np.zeros(len(otherwise))
    with database.read() as connection:
        for entry in history.entries_since(
            connection, record.run, record.version - _LATEST_COMMITS
        ):
            for tally in entry.tallies:
                if not tally.observed and tally.arm < len(plays):
                    plays[tally.arm] += tally.n
    plays *= schedule.open
    return plays / plays.sum() if plays.any() else otherwise
