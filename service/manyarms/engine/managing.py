"""Creating and editing experiments. Each function checks everything before it changes anything."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from manyarms.engine.events import file_observations
from manyarms.engine.experiment import Experiment
from manyarms.engine.ids import new_nonce
from manyarms.engine.judging import standing
from manyarms.engine.rewarding import check_reward
from manyarms.engine.transaction import Transaction
from manyarms.errors import ArmExists, ExperimentExists, InvalidRequest, UnknownArm
from manyarms.schemas.fields import MAX_ARMS, check_unpadded, describe_errors
from manyarms.schemas.settings import (
    ArmChange,
    ArmSettings,
    ArmTerms,
    ExperimentChange,
    ExperimentSettings,
    NewExperiment,
    Observations,
)
from manyarms.store import experiments as store
from manyarms.store.decisions import ADD_OBSERVATIONS
from manyarms.store.records import MICROSECONDS, ArmRecord, ExperimentRecord, ObservationRecord

Settings = TypeVar("Settings", bound=BaseModel)


class Draft:
    """A new experiment's rows. Making them is slow with many arms, so the writer is spared it."""

    def __init__(self, request: NewExperiment) -> None:
        self.key = request.key
        self.settings = request.settings()
        self.arms = [_arm_record(arm, position) for position, arm in enumerate(request.arms)]
        self.names = [self.key, *self.settings.context, *(arm.key for arm in request.arms)]
        self.weights = [arm.weight for arm in request.arms]
        self.fingerprint = _fingerprint(self.settings, request.arms)


def _fingerprint(settings: ExperimentSettings, arms: list[ArmSettings]) -> bytes:
    """A hash of the JSON `[type, settings, arms]`, arm by arm so as not to keep the GIL."""

    def text(model: BaseModel) -> str:
        # Defaults are left out, so that a setting added by a later release changes no fingerprint.
        return json.dumps(model.model_dump(mode="json", exclude_defaults=True), sort_keys=True)

    digest = hashlib.sha256(f'["{settings.strategy.type}", {text(settings)}, ['.encode())
    for position, arm in enumerate(arms):
        digest.update(f"{', ' if position else ''}{text(arm)}".encode())
    digest.update(b"]]")
    return digest.digest()


def create(transaction: Transaction, by: str, draft: Draft) -> bool:
    """False if this very experiment exists already."""
    session, now, settings = transaction.session, transaction.now, draft.settings
    if transaction.find(draft.key) is None:
        # Not in the schema, so that a creation which once succeeded can always be repeated.
        _check_names(draft.names)
        _check_weights(settings, draft.weights)
        _check_end(settings, now)
        record = ExperimentRecord(0, draft.key, now, draft.fingerprint, settings.model_dump_json())
        if store.create(session, record):
            for arm in draft.arms:
                arm.experiment_id = record.id
            _set_status(record, settings, "running", None)
            details = {**settings.model_dump(exclude_none=True), "arm_count": len(draft.arms)}
            experiment = transaction.replace(record, draft.arms)
            experiment.edit(now, by, "create", details, draft.arms)
            return True
        # Another replica has just created it.
        transaction.forget(draft.key)
    if transaction.experiment(draft.key).record.request_hash != draft.fingerprint:
        raise ExperimentExists(
            f"Experiment {draft.key!r} was created with other settings. "
            "Change it with PATCH, or use another key."
        )
    return False


def change(transaction: Transaction, by: str, key: str, request: ExperimentChange) -> None:
    experiment = transaction.experiment(key)
    record, now = experiment.record, transaction.now
    settings = _patched(experiment.settings, request)
    if settings.ends_at != experiment.settings.ends_at:
        _check_end(settings, now)
    if settings.strategy != experiment.settings.strategy:
        _check_weights(settings, (arm.terms.weight for arm in experiment.arms))
    status = request.status or record.status
    winner = record.winner if status == "finished" else None
    if request.winner is not None:
        if status != "finished":
            raise InvalidRequest('A `winner` goes with "status": "finished".')
        winner = _named_arm(experiment, request.winner)
        if winner != record.winner and not experiment.arms[winner].in_contest(now):
            raise InvalidRequest(
                f"Arm {request.winner!r} is paused or has ended, so it could not be served. "
                "Change the arm first, or name another `winner`."
            )
    elif status == "finished" and winner is None:
        raise InvalidRequest("To finish an experiment, name the arm to serve as its `winner`.")
    if record.status == "finished" and status != "finished":
        verdict = standing(experiment, transaction.session, now).verdict
        if settings.ends_at and settings.ends_at.timestamp() <= now:
            raise InvalidRequest(_would_finish_again("ends_at"))
        if settings.finish_when and verdict.state in ("winner", settings.finish_when):
            raise InvalidRequest(_would_finish_again("finish_when"))
    if (settings, status, winner) != (experiment.settings, record.status, record.winner):
        old_today = experiment.schedule(now).today
        record.settings = settings.model_dump_json()
        _set_status(record, settings, status, winner)
        experiment.edit(now, by, "change", _given(request))
        if (today := experiment.schedule(now).today) != old_today:
            _carry_day_over(experiment, old_today, today)


def add_arm(transaction: Transaction, by: str, key: str, request: ArmSettings) -> bool:
    """False if this very arm exists already."""
    experiment = transaction.experiment(key)
    arm = _arm_record(request, len(experiment.arms))
    if known := experiment.arms_by_key.get(arm.key):
        if (known.record.terms, json.loads(known.record.payload)) != (arm.terms, request.payload):
            raise ArmExists(f"Arm {arm.key!r} exists with other settings. Change it with PATCH.")
        return False
    _check_names([arm.key])
    if arm.position >= MAX_ARMS:
        raise InvalidRequest(f"An experiment may have at most {MAX_ARMS} arms.")
    arm.experiment_id, arm.nonce = experiment.record.id, new_nonce()
    experiment.edit(transaction.now, by, "add_arm", _given(request), [arm])
    return True


def change_arm(transaction: Transaction, by: str, key: str, name: str, request: ArmChange) -> None:
    experiment = transaction.experiment(key)
    arm = experiment.arm(name)
    terms = _patched(arm.terms, request)
    if terms.weight != arm.terms.weight:
        weights = ((terms if each is arm else each.terms).weight for each in experiment.arms)
        _check_weights(experiment.settings, weights)
    payload = arm.record.payload
    if request.payload is not None or "payload" in request.clear:
        payload = to_json(request.payload).decode()
    if (terms, payload) != (arm.terms, arm.record.payload):
        if terms.value != arm.terms.value:
            experiment.referee.contest.reopen()
        arm.record.terms, arm.record.payload = _terms_text(terms), payload
        details = {"key": name, **_given(request)}
        experiment.edit(transaction.now, by, "change_arm", details, [arm.record])


def observe(transaction: Transaction, key: str, request: Observations) -> None:
    experiment = transaction.experiment(key)
    for each in request.observations:
        _named_arm(experiment, each.arm)
        check_reward(experiment.settings.reward, each.reward)
    if not file_observations(transaction.session, experiment, request, transaction.now):
        return
    records = []
    for each in request.observations:
        number, arm = experiment.next_number(transaction.now), experiment.arm(each.arm).position
        experiment.book_observation(number // MICROSECONDS, arm, each.reward, each.count)
        records.append(
            ObservationRecord(experiment.record.run, number, arm, each.reward, each.count)
        )
    transaction.session.write(ADD_OBSERVATIONS, records)


def reset(transaction: Transaction, by: str, key: str) -> None:
    """Starts a new run. The settings and the used caps stay."""
    old, session = transaction.experiment(key), transaction.session
    transaction.save()
    store.discard_run(session, old.record.run)
    first_number = old.next_number(transaction.now) + 1
    record = replace(old.record, run=store.start_run(session), version=0, unfolded=0, feedback=None)
    record.contest, record.first_number, record.last_number = None, first_number, first_number
    arms = [
        replace(arm.record, n=0, total=0.0, squares=0.0, successes=0, residue=0.0, newest=None)
        for arm in old.arms
    ]
    experiment = transaction.replace(record, arms)
    experiment.edit(transaction.now, by, "reset", {})
    experiment.changes.counted_arms.update(arms)


def delete(transaction: Transaction, key: str) -> None:
    record = transaction.experiment(key).record
    store.discard_run(transaction.session, record.run)
    store.delete(transaction.session, record.id)
    transaction.forget(key)


def _check_names(names: Iterable[str]) -> None:
    try:
        for name in names:
            check_unpadded(name)
    except ValueError as error:
        raise InvalidRequest(f"{error}.") from None


def _check_weights(settings: ExperimentSettings, weights: Iterable[float]) -> None:
    if settings.strategy.uses_weights and not any(weights):
        raise InvalidRequest("Every arm's `weight` would be 0. Give at least one arm more.")


def _check_end(settings: ExperimentSettings, now: float) -> None:
    if settings.ends_at and settings.ends_at.timestamp() <= now:
        raise InvalidRequest(
            f"`ends_at` is in the past: {settings.ends_at.isoformat()}. "
            'To finish now, send "status": "finished" and a `winner`.'
        )


def _carry_day_over(experiment: Experiment, old_today: int, today: int) -> None:
    """A new time zone may change the date, which must not grant the daily caps again."""
    for record in (arm.record for arm in experiment.arms):
        record.day, record.decisions_that_day = today, record.decisions_on(old_today)
        experiment.changes.counted_arms.add(record)
    experiment.reschedule()


def _set_status(
    record: ExperimentRecord, settings: ExperimentSettings, status: str, winner: int | None
) -> None:
    ends_at = settings.ends_at
    record.status, record.winner = status, winner
    record.due_at = ends_at.timestamp() if ends_at and status != "finished" else None


def _would_finish_again(setting: str) -> str:
    return (
        f"The experiment would finish again at once, because of its `{setting}`. "
        f'Change that too, or send "clear": ["{setting}"].'
    )


def _named_arm(experiment: Experiment, key: str) -> int:
    try:
        return experiment.arm(key).position
    except UnknownArm as error:
        raise InvalidRequest(error.detail) from None


def _given(request: BaseModel) -> dict[str, Any]:
    """What the request set, for the record of edits."""
    return request.model_dump(include=request.model_fields_set, exclude_none=True)


def _patched(settings: Settings, request: ExperimentChange | ArmChange) -> Settings:
    if both := request.model_fields_set.intersection(request.clear):
        raise InvalidRequest(f"`{both.pop()}` is both set and listed in `clear`.")
    fields = {
        name: getattr(request if name in request.model_fields_set else settings, name)
        for name in type(settings).model_fields
        if name not in request.clear
    }
    try:
        return type(settings)(**fields)
    except ValidationError as error:
        raise InvalidRequest(describe_errors(error.errors())) from None


def _terms_text(terms: ArmTerms) -> str:
    return terms.model_dump_json(include=set(ArmTerms.model_fields), exclude_defaults=True)


def _arm_record(arm: ArmSettings, position: int) -> ArmRecord:
    payload = to_json(arm.payload).decode()
    return ArmRecord(0, position, key=arm.key, terms=_terms_text(arm), payload=payload)
