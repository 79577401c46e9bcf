"""Experiments as users see them. The writer only takes a copy; the slow part runs beside it."""

import json
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

import orjson

from manyarms.engine.arm import read_terms
from manyarms.engine.experiment import read_settings
from manyarms.engine.transaction import Transaction
from manyarms.links import link_warning
from manyarms.schemas.views import (
    Edit,
    EditPage,
    ExperimentPage,
    ListedExperiment,
)
from manyarms.store import Database
from manyarms.store import experiments as store
from manyarms.store.records import ArmRecord, ExperimentRecord

# With thousands of arms, `copy` would hold the writer several times as long.
_arm_fields = attrgetter(*(field.name for field in fields(ArmRecord)))
_experiment_fields = attrgetter(*(field.name for field in fields(ExperimentRecord)))


@dataclass(frozen=True)
class Snapshot:
    record: ExperimentRecord
    arms: list[ArmRecord]
    today: int


def snapshot(transaction: Transaction, key: str) -> Snapshot:
    """The experiment as this transaction leaves it."""
    experiment = transaction.experiment(key)
    transaction.save()
    return Snapshot(
        ExperimentRecord(*_experiment_fields(experiment.record)),
        [ArmRecord(*_arm_fields(arm.record)) for arm in experiment.arms],
        experiment.schedule(transaction.now).today,
    )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def experiment_json(snapshot: Snapshot) -> bytes:
    """An `ExperimentView`. With thousands of arms, making a model of each would take far longer."""
    record = snapshot.record
    winner = None if record.winner is None else snapshot.arms[record.winner].key
    arms = [_arm_view(arm, snapshot.today) for arm in snapshot.arms]
    view = {**_settings_of(record), "winner": winner, "arms": arms}
    return orjson.dumps(view, option=orjson.OPT_UTC_Z)


def list_experiments(database: Database, cursor: str, search: str, limit: int) -> ExperimentPage:
    with database.read() as connection:
        rows = store.page(connection, cursor, search, limit + 1)
    listed = [
        ListedExperiment(
            **_settings_of(row),
            winner=row.winner_key,
            arm_count=row.arm_count,
            n=row.n,
            q=row.total / int(row.n) if row.n else 0.0,
        )
        for row in rows[:limit]
    ]
    return ExperimentPage(experiments=listed, next=listed[-1].key if rows[limit:] else None)


def list_edits(database: Database, experiment_id: int, before: int, limit: int) -> EditPage:
    with database.read() as connection:
        records = store.edits_before(connection, experiment_id, before, limit + 1)
    edits = [
        Edit.model_validate(
            {**each._asdict(), "time": moment(each.time), "details": json.loads(each.details)}
        )
        for each in records[:limit]
    ]
    cursor = str(records[limit - 1].revision) if records[limit:] else None
    return EditPage(changes=edits, next=cursor)


def _settings_of(row: Any) -> dict[str, Any]:
    settings = read_settings(row.settings).model_dump()
    return {"key": row.key, "status": row.status, **settings, "created_at": moment(row.created_at)}


def _arm_view(arm: ArmRecord, today: int) -> dict[str, Any]:
    return {
        "key": arm.key,
        "payload": orjson.Fragment(arm.payload),
        "n": arm.n,
        "q": arm.q,
        "alpha": arm.alpha,
        "beta": arm.beta,
        **vars(read_terms(arm.terms)),
        "decisions": arm.decisions,
        "decisions_today": arm.decisions_on(today),
        "warning": link_warning(arm.payload),
    }
