"""Editing experiments. Each function checks everything before it writes anything."""

import json
from typing import Any, TypeVar

from msgspec.structs import replace
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from manyarms.engine.aggregates import volume
from manyarms.engine.aggregates.reading import Aggregates
from manyarms.engine.aggregates.rollups import DAY
from manyarms.engine.decisions.ids import new_id, new_nonce
from manyarms.engine.experiments import checks, layers
from manyarms.engine.experiments.arm import arm_record, terms_text
from manyarms.engine.experiments.experiment import Experiment, Standing, basis_for
from manyarms.engine.experiments.metrics import changed_metrics
from manyarms.engine.experiments.revising import edit
from manyarms.engine.writer.retries import Overdue
from manyarms.engine.writer.transaction import Transaction
from manyarms.errors import ArmExists, InvalidRequest
from manyarms.schemas.fields import MAX_ARMS, describe_errors
from manyarms.schemas.settings import (
    ArmChange,
    ArmSettings,
    ExperimentChange,
    ExperimentSettings,
    VerdictSettings,
)
from manyarms.store import experiments, runs
from manyarms.store.layers import REVISE
from manyarms.store.records import RunRecord
from manyarms.store.sums import CURRENT, OPENING, Periods

Settings = TypeVar("Settings", bound=BaseModel)


def change(
    transaction: Transaction, by: str, key: str, request: ExperimentChange, verdict: str | None
) -> None:
    """`verdict` is the state that it has now. Only resuming needs it."""
    experiment = _editable(transaction, key)
    record, old, now = experiment.record, experiment.settings, transaction.now
    settings = _patched(old, request)
    if settings.ends_at != old.ends_at:
        checks.check_end(settings, now)
    checks.check_names(settings.metric_keys)
    if settings.strategy != old.strategy:
        checks.check_weights(settings, (arm.terms.weight for arm in experiment.arms))
    status = request.status or record.status
    winner = _winner(experiment, request, status, now)
    if record.status == "finished" and status != "finished":
        _check_resumable(settings, verdict, now)
    if (settings, status, winner) == (old, record.status, record.winner):
        return
    if status != "finished" and (settings.layer != old.layer or record.status == "finished"):
        transaction.writes.add(REVISE, layers.reserve(transaction.session, key, settings.layer))
    changes: dict[str, Any] = {"settings": settings.model_dump_json(), "status": status}
    if winner != record.winner:
        finished_at, finished_by = (None, None) if winner is None else (now, "hand")
        changes |= {"winner": winner, "finished_at": finished_at, "finished_by": finished_by}
    was_winner = None if record.winner is None else experiment.arms[record.winner].key
    before = _before(request, {**old.model_dump(), "status": record.status, "winner": was_winner})
    edit(transaction, experiment, by, "change", _given(request), before=before, **changes)
    if settings.strategy.prior != old.strategy.prior:
        shift = (
            new - was for new, was in zip(settings.strategy.prior, old.strategy.prior, strict=True)
        )
        transaction.writes.add_rows(experiments.SHIFT_PRIOR, [(record.id, *shift)])


def add_arm(transaction: Transaction, by: str, key: str, request: ArmSettings) -> bool:
    """False if this very arm exists already."""
    experiment = _editable(transaction, key)
    arm = arm_record(request, len(experiment.arms), experiment.record.id, new_nonce())
    if known := experiment.arms_by_key.get(arm.key):
        if (known.record.terms, json.loads(known.record.payload)) != (arm.terms, request.payload):
            raise ArmExists(f"Arm {arm.key!r} exists with other settings. Change it with PATCH.")
        return False
    checks.check_names([arm.key])
    if arm.position >= MAX_ARMS:
        raise InvalidRequest(f"An experiment may have at most {MAX_ARMS} arms.")
    edit(transaction, experiment, by, "add_arm", _given(request), [arm])
    return True


def change_arm(transaction: Transaction, by: str, key: str, name: str, request: ArmChange) -> None:
    experiment = _editable(transaction, key)
    arm = experiment.arm(name)
    terms = _patched(arm.terms, request)
    if terms.weight != arm.terms.weight:
        weights = ((terms if each is arm else each.terms).weight for each in experiment.arms)
        checks.check_weights(experiment.settings, weights)
    payload = arm.record.payload
    if request.payload is not None or "payload" in request.clear:
        payload = to_json(request.payload).decode()
    if (terms, payload) != (arm.terms, arm.record.payload):
        # Wins are in terms of value. The next look finds those that still hold.
        standing = experiment.standing if terms.value == arm.terms.value else Standing()
        changed = replace(arm.record, terms=terms_text(terms), payload=payload)
        details = {"key": name, **_given(request)}
        before = _before(request, {**dict(arm.terms), "payload": json.loads(arm.record.payload)})
        edit(
            transaction,
            experiment,
            by,
            "change_arm",
            details,
            [changed],
            before,
            standing=standing.to_json(),
        )


def reset(transaction: Transaction, by: str, key: str) -> None:
    """Starts a new run. The settings and the used caps stay."""
    transaction.follow()
    experiment, session, writes, now = (
        _editable(transaction, key),
        transaction.session,
        transaction.writes,
        transaction.now,
    )
    record, settings = experiment.record, experiment.settings
    old = runs.find(session, [record.run])[record.run]
    aggregates = Aggregates(
        session, old, transaction.state.journal.entries(old.id, old.compacted), now
    )
    used = aggregates.read(volume.IN_ALL, Periods(volume.VOLUME, now - 2 * DAY))[volume.VOLUME]
    run = RunRecord(new_id(), record.id, basis_for(settings).to_json(), compacted_at=now)
    runs.rewrite(writes, old, purge_at=0.0)
    writes.add(runs.ADD, [run])
    for table in (CURRENT, OPENING):
        table.add(session, writes, {run.id: {volume.VOLUME: volume.carried_over(used)}})
    writes.add_rows(experiments.CLEAR_COUNTERS, [(record.id, *settings.strategy.prior)])
    first_number = transaction.state.numbers.take(now) + 1
    edit(
        transaction,
        experiment,
        by,
        "reset",
        {},
        run=run.id,
        first_number=first_number,
        breaches=None,
        standing=Standing().to_json(),
    )


def delete(transaction: Transaction, key: str) -> None:
    experiment = transaction.experiment(key)
    transaction.writes.add(experiments.DELETE, [experiment.record])
    transaction.writes.add_rows(runs.PURGE_AT, [(experiment.record.run, 0.0)])
    transaction.mark_edited(experiment)


def _editable(transaction: Transaction, key: str) -> Experiment:
    experiment = transaction.experiment(key)
    if experiment.is_overdue(transaction.now):
        raise transaction.retry(Overdue(experiment.record.id))
    return experiment


def _winner(
    experiment: Experiment, request: ExperimentChange, status: str, now: float
) -> int | None:
    winner = experiment.record.winner if status == "finished" else None
    if request.winner is not None:
        if status != "finished":
            raise InvalidRequest('A `winner` goes with "status": "finished".')
        winner = checks.named_arm(experiment, request.winner)
        if winner != experiment.record.winner and not experiment.arms[winner].is_contending(now):
            raise InvalidRequest(
                f"Arm {request.winner!r} is paused or has ended, so it could not be served. "
                "Change the arm first, or name another `winner`."
            )
    elif status == "finished" and winner is None:
        raise InvalidRequest("To finish an experiment, name the arm to serve as its `winner`.")
    return winner


def _check_resumable(settings: ExperimentSettings, verdict: str | None, now: float) -> None:
    is_met = {
        "ends_at": settings.end <= now,
        "finish_when": bool(settings.finish_when) and verdict in ("winner", settings.finish_when),
    }
    for setting in filter(is_met.get, is_met):
        raise InvalidRequest(
            f"The experiment would finish again at once, because of its `{setting}`. "
            f'Change that too, or send "clear": ["{setting}"].'
        )


def _given(request: BaseModel) -> dict[str, Any]:
    """What the request set, for the record of edits."""
    return request.model_dump(include=request.model_fields_set, exclude_none=True)


def _before(request: ExperimentChange | ArmChange, old: dict[str, Any]) -> dict[str, Any]:
    return {name: old[name] for name in old if name in (*request.model_fields_set, *request.clear)}


def _patched(settings: Settings, request: ExperimentChange | ArmChange) -> Settings:
    if both := request.model_fields_set.intersection(request.clear):
        raise InvalidRequest(f"`{both.pop()}` is both set and listed in `clear`.")
    fields = {name: value for name, value in settings if name not in request.clear}
    for name in request.model_fields_set & fields.keys():
        given = getattr(request, name)
        if isinstance(given, VerdictSettings):
            given = fields[name].model_copy(update=given.model_dump(exclude_unset=True))
        elif name == "metrics":
            given = changed_metrics(fields[name], given)
        fields[name] = given
    try:
        return type(settings)(**fields)
    except ValidationError as error:
        raise InvalidRequest(describe_errors(error.errors())) from None
