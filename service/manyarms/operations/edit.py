"""Editing an experiment.

Each kind of request only fills in a `Draft`: what the experiment should become. One path then
checks the draft, works out the differences, and saves them in one commit.
"""

import json
from collections.abc import Callable, Container
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from manyarms.aggregates import volume
from manyarms.aggregates.reading import Aggregates
from manyarms.client.answers import ArmPreview, Preview
from manyarms.client.arguments import ArmStatus
from manyarms.domain.arm import Arm, terms_text
from manyarms.domain.experiment import Experiment, Standing, basis_for
from manyarms.domain.ids import new_id, new_salt
from manyarms.errors import (
    ArmExists,
    ExperimentExists,
    InvalidRequest,
    LayerOverlap,
    Overloaded,
    StateConflict,
    UnknownExperiment,
)
from manyarms.operations import checks
from manyarms.operations.conclude import meets_goal
from manyarms.operations.create import create, first_draft
from manyarms.operations.draft import Differences, Draft
from manyarms.runtime.limits.bookings import history_needed
from manyarms.runtime.live import LiveExperiment
from manyarms.schemas.changes import (
    ArmChange,
    ArmUpserts,
    Change,
    Declaration,
    ExperimentChange,
    MetricChange,
)
from manyarms.schemas.fields import describe_errors
from manyarms.schemas.metrics import DEFINITION, MetricSettings
from manyarms.schemas.settings import ArmSettings, ArmTerms, ExperimentSettings, VerdictSettings
from manyarms.store import experiments, runs
from manyarms.store.records import RunRecord
from manyarms.store.sums import CURRENT, OPENING
from manyarms.writer.dispatcher import Dispatcher
from manyarms.writer.reader import Reader
from manyarms.writer.retries import Overdue
from manyarms.writer.revising import save_edit, without_user_ids
from manyarms.writer.transaction import Transaction

Settings = TypeVar("Settings", bound=BaseModel)
Proposal = Callable[[Draft], None]

_MOST_ATTEMPTS = 20
"""Each round has a winner, so this many lists can be sent at once."""
_ARMS_ON_RECORD = 20
"""The record of a list of arms spells out so many, and counts the rest."""
_FIXED = sorted(ExperimentSettings.model_fields.keys() - ExperimentChange.model_fields.keys())


# The path of every edit


async def apply(dispatcher: Dispatcher, by: str, key: str, action: str, propose: Proposal) -> Draft:
    """A small edit is drafted on the writer, where this replica's others cannot overtake it."""

    def task(transaction: Transaction) -> Draft:
        draft = _checked(transaction, _editable(transaction, key), propose)
        _save(by, action, draft, _for_the_record(action, draft), transaction)
        return draft

    return await dispatcher.run(task)


async def apply_list(dispatcher: Dispatcher, by: str, key: str, propose: Proposal) -> Draft:
    """A list of arms would hold up choices, so it is drafted beside the writer."""

    def prepare(reader: Reader) -> tuple[Draft, Differences]:
        draft = _checked(reader, reader.experiment(key), propose)
        return draft, _for_the_record("put", draft)

    for _ in range(_MOST_ATTEMPTS):
        draft, differences = await dispatcher.read(prepare)
        if await dispatcher.run(partial(_save, by, "put", draft, differences)):
            return draft
    raise Overloaded("Others kept editing the experiment first. Try again.")


def _checked(source: Reader | Transaction, experiment: Experiment, propose: Proposal) -> Draft:
    session = source.snapshot if isinstance(source, Reader) else source.session
    draft = Draft(session, experiment, source.now)
    propose(draft)
    checks.check(draft)
    planned = experiment.settings.verdict.planned_visitors
    if draft.settings.verdict.planned_visitors != planned and volume.of_this_run(
        _aggregates(source, experiment.record.run).one(volume.IN_ALL)
    ):
        raise InvalidRequest(
            f"`verdict.planned_visitors` is fixed at {planned or 'null'} since the first play: an "
            "end that follows the results makes false winners. Reset the experiment to change it."
        )
    return draft


def _aggregates(source: Reader | Transaction, run_id: int) -> Aggregates:
    if isinstance(source, Reader):
        return source.aggregates(run_id)
    source.follow()
    run = runs.find(source.session, [run_id])[run_id]
    return Aggregates(
        source.session, run, source.journal_entries(run_id, run.compacted), source.now
    )


def _for_the_record(action: str, draft: Draft) -> Differences:
    """The `before` and `details` that `GET …/changes` shows. Both are empty if nothing changes."""
    before, after = map(without_user_ids, draft.differences())
    for key, edit in islice(draft.arm_edits.items(), _ARMS_ON_RECORD):
        old, new = edit.differences()
        if action != "put":
            return old, {"key": key, **new}
        before.setdefault("arms", {})[key] = old if edit.old else None
        after.setdefault("arms", {})[key] = new
    return before, after | ({"arm_counts": draft.arm_counts()} if draft.arm_edits else {})


def _save(
    by: str, action: str, draft: Draft, differences: Differences, transaction: Transaction
) -> bool:
    """False if the experiment has been revised since the draft was made."""
    drafted, (before, after) = draft.old.record, differences
    experiment = _editable(transaction, drafted.key)
    if (experiment.record.id, experiment.record.revision) != (drafted.id, drafted.revision):
        # Another replica's edit leaves nothing in the journal, so the cache may be the one behind.
        experiment.stale = True
        return False
    if after:
        layer = checks.reserve_layer(transaction.session, draft)
        transaction.writes.add(experiments.REVISE_LAYER, layer)
        arms, columns = draft.arm_records(), draft.columns(transaction.now)
        save_edit(transaction, experiment, by, action, after, arms, before or None, **columns)
    return True


def _editable(transaction: Transaction, key: str) -> LiveExperiment:
    experiment = transaction.experiment(key)
    if experiment.is_overdue(transaction.now):
        raise transaction.retry(Overdue(experiment.record.id))
    return experiment


# PATCH, and POST and PUT of arms: what is left out stays


def change(request: ExperimentChange, verdict: str | None, draft: Draft) -> None:
    """`verdict` is the state that the verdict has now. Only resuming needs it."""
    draft.settings = settings = _patched(draft.settings, request)
    draft.set_status(request.status, request.winner)
    if draft.old.record.status == "finished" and draft.status != "finished":
        has_ended = settings.end <= draft.now
        if has_ended or meets_goal(draft.old, settings, verdict, draft.now):
            rule = "ends_at" if has_ended else "finish_when"
            raise InvalidRequest(
                f"The experiment would finish again at once, because of its `{rule}`. "
                f'Change that too, or send "clear": ["{rule}"].'
            )


def add_arm(request: ArmSettings, draft: Draft) -> None:
    draft.load_arms([request.key])
    if (known := draft.old_arm(request.key)) is None:
        draft.put_arm(request.key, request, to_json(request.payload).decode())
    elif (
        terms_text(known.terms) != terms_text(request)
        or json.loads(known.record.payload) != request.payload
    ):
        state = "is archived" if known.record.archived else "exists with other settings"
        raise ArmExists(f"Arm {request.key!r} {state}. Change it with PATCH.")


def change_arm(key: str, request: ArmChange, draft: Draft) -> None:
    draft.load_arms([key])
    arm = draft.old_arm(key) or draft.old.arm(key)
    draft.put_arm(key, _patched(arm.terms, request), _patched_payload(arm, request))


def upsert_arms(request: ArmUpserts, draft: Draft) -> None:
    draft.load_arms(given.key for given in request.arms)
    defaults = ArmTerms()
    for index, given in enumerate(request.arms):
        old, status = draft.old_arm(given.key), _status_in_list(draft, given.key, given.status)
        if old or status != "archived":
            terms = _patched(old.terms if old else defaults, given, "arms", index, status=status)
            draft.put_arm(given.key, terms, _patched_payload(old, given))


def _status_in_list(draft: Draft, key: str, given: ArmStatus | None) -> ArmStatus:
    """A list may be sent again and again, so leaving `status` out does not undo a pause."""
    old = draft.old_arm(key)
    if old is None or old.terms.status == "active":
        return given or "active"
    breach = next((breach for breach in draft.old.breaches if breach.arm == old.position), None)
    if breach and given == "active":
        metric = draft.old.settings.metric_keys[breach.metric]
        raise StateConflict(
            f"Arm {key!r} was paused by the guardrail on {metric!r}. Leave its `status` out, "
            "or resume it with PATCH first."
        )
    return given or ("paused" if breach or old.terms.status == "paused" else "active")


def _patched(old: Settings, request: Change, *at: str | int, **more: Any) -> Settings:
    """`at` is where in the body the request stands, for error messages."""
    fields = {name: value for name, value in old if name not in request.clear}
    for name in request.model_fields_set.intersection(request.clear):
        place = ".".join(map(str, (*at, name)))
        raise InvalidRequest(f"`{place}` is both set and listed in `clear`.")
    for name in request.model_fields_set & fields.keys():
        given = getattr(request, name)
        if isinstance(given, VerdictSettings):
            given = fields[name].model_copy(update=given.model_dump(exclude_unset=True))
        elif isinstance(given, Change):
            given = _patched(fields[name], given, name)
        elif name == "metrics":
            given = _patched_metrics(fields[name], given)
        fields[name] = given
    try:
        return type(old)(**fields | more)
    except ValidationError as error:
        faults: list[Any] = [{**fault, "loc": (*at, *fault["loc"])} for fault in error.errors()]
        raise InvalidRequest(describe_errors(faults)) from None


def _patched_payload(arm: Arm | None, request: ArmChange) -> str:
    if arm and request.payload is None and "payload" not in request.clear:
        return arm.record.payload
    return to_json(request.payload).decode()


def _patched_metrics(
    metrics: tuple[MetricSettings, ...], changes: list[MetricChange]
) -> tuple[MetricSettings, ...]:
    """The log knows a metric by its place in the list, so none is ever moved or removed."""
    by_key = {metric.key: metric for metric in metrics}
    for index, given in enumerate(changes):
        if any(earlier.key == given.key for earlier in changes[:index]):
            raise InvalidRequest(f"metrics.{index}.key: {given.key!r} is listed twice.")
        old = by_key.get(given.key)
        new = _patched(old or MetricSettings(key=given.key), given, "metrics", index)
        if old and (fault := _redefinition(old, new)):
            raise InvalidRequest(f"metrics.{index}.{fault}")
        # A new metric's checks go by whether `per` was stated.
        by_key[given.key] = MetricSettings.model_construct(given.model_fields_set, **dict(new))
    return tuple(by_key.values())


def _redefinition(old: MetricSettings, new: MetricSettings) -> str | None:
    for name in DEFINITION:
        if getattr(new, name) != (value := getattr(old, name)):
            return (
                f'{name}: {old.key!r} has "{name}": {to_json(value).decode()}, and that cannot be '
                "changed. Add a metric with another key."
            )
    return None


# PUT of a whole experiment: what is left out has its default


async def put(dispatcher: Dispatcher, by: str, key: str, request: Declaration) -> bool:
    """True if that created the experiment."""
    request = _with_key(request, key)
    while True:
        with suppress(UnknownExperiment):
            await apply_list(dispatcher, by, key, partial(_declare, request))
            return False
        # Someone else may create it first.
        with suppress(ExperimentExists):
            if await create(dispatcher, by, request):
                return True


def preview(
    reader: Reader, key: str, request: Declaration, within: Container[str] | None
) -> Preview:
    """`within` are the experiments that the caller may know of."""
    request, obstacle = _with_key(request, key), None
    try:
        draft = _checked(reader, reader.experiment(key), partial(_declare, request))
    except UnknownExperiment:
        draft = first_draft(request, reader)
    try:
        checks.reserve_layer(reader.snapshot, draft)
    except LayerOverlap as error:
        obstacle = error.for_key(within).detail
    arms = []
    for name, edit in draft.arm_edits.items():
        before, after = ({}, {}) if draft.is_new else edit.differences()
        arms.append(ArmPreview(key=name, action=edit.action, before=before, after=after))
    before, after = ({}, {}) if draft.is_new else draft.differences()
    return Preview(
        action="create" if draft.is_new else "change" if after or arms else "none",
        before=before,
        after=after,
        arms=arms,
        obstacle=obstacle,
    )


def _with_key(request: Declaration, key: str) -> Declaration:
    if request.key not in (None, key):
        raise InvalidRequest(f"The body's `key` is {request.key!r}, but the address has {key!r}.")
    return request.model_copy(update={"key": key})


def _declare(request: Declaration, draft: Draft) -> None:
    """The declaration may be older than a pause or a finish, so it undoes neither by accident."""
    old, keys = draft.old, {arm.key for arm in request.arms}
    draft.settings = _declared_settings(old.settings, request)
    if (control := old.arms[0].key) in keys and request.arms[0].key != control:
        raise ExperimentExists(
            f"The first arm is the control, which is {control!r} and cannot be changed. "
            "List it first, or use another key."
        )
    draft.load_arms(keys)
    for arm in request.arms:
        given = arm.status if "status" in arm.model_fields_set else None
        terms = arm.model_copy(update={"status": _status_in_list(draft, arm.key, given)})
        draft.put_arm(arm.key, terms, to_json(arm.payload).decode())
    for left_out in (arm for arm in old.listed if arm.key not in keys):
        archived = left_out.terms.model_copy(update={"status": "archived"})
        draft.put_arm(left_out.key, archived, left_out.record.payload)
    draft.set_status(request.status, request.winner)
    if old.record.status == "finished" and draft.status != "finished":
        raise StateConflict(
            f"Experiment {old.record.key!r} has finished on {old.winner_key!r}. "
            "Leave `status` out, or resume it with PATCH first."
        )
    winner = draft.arm_edits.get(draft.winner or "")
    if winner and winner.action == "archive" and draft.winner == old.winner_key:
        raise StateConflict(
            f"Arm {draft.winner!r} is the winner, and would be archived. List it, or name another "
            "`winner`."
        )


def _declared_settings(old: ExperimentSettings, request: Declaration) -> ExperimentSettings:
    new = request.settings()
    given = {metric.key: metric for metric in new.metrics}
    for metric in old.metrics:
        if not (declared := given.get(metric.key)):
            raise ExperimentExists(
                f"A metric cannot be removed. List {metric.key!r} under `metrics`."
            )
        if "per" not in declared.model_fields_set:
            given[metric.key] = declared = declared.model_copy(update={"per": metric.per})
        if fault := _redefinition(metric, declared):
            raise ExperimentExists(f"metrics.{list(given).index(metric.key)}.{fault}")
    in_old_order = {metric.key: metric for metric in old.metrics} | given
    kept: dict[str, Any] = {"metrics": tuple(in_old_order.values())}
    if request.sticky is None:
        kept["sticky"] = old.sticky
    # GET shows the default wait as a number, and sending that back should change nothing.
    if new.wait_seconds == old.wait_seconds:
        kept["verdict"] = new.verdict.model_copy(update={"wait_seconds": old.verdict.wait_seconds})
    new = new.model_copy(update=kept)
    fixed = {name: getattr(old, name) for name in _FIXED}
    fixed["reward"] = old.reward.model_copy(update={"guardrail": new.reward.guardrail})
    for name, value in fixed.items():
        if getattr(new, name) != value:
            raise ExperimentExists(
                f"`{name}` cannot be changed: it is {to_json(value).decode()}. "
                "Send that, or use another key."
            )
    return new


# Resetting and deleting, which change no setting


def reset(transaction: Transaction, by: str, key: str) -> None:
    """Starts a new run. The settings, the used caps and the bookings' deliveries stay."""
    transaction.follow()
    experiment = _editable(transaction, key)
    session, writes, now = transaction.session, transaction.writes, transaction.now
    record, settings = experiment.record, experiment.settings
    aggregates = _aggregates(transaction, record.run)
    history = history_needed(experiment.arms.booked(), now, every_day=True)
    used = aggregates.read(volume.IN_ALL, history)[volume.VOLUME]
    run = RunRecord(new_id(), record.id, basis_for(settings).to_json(), compacted_at=now)
    runs.rewrite(writes, aggregates.run, purge_at=0.0)
    writes.add(runs.ADD, [run])
    for table in (CURRENT, OPENING):
        table.add(session, writes, {run.id: {volume.VOLUME: volume.carried_over(used)}})
    writes.add_rows(experiments.CLEAR_COUNTERS, [(record.id, *settings.strategy.prior)])
    columns: dict[str, Any] = {
        "run": run.id,
        "first_number": transaction.new_number() + 1,
        "salt": new_salt(transaction.random),
        "standing": Standing().to_json(),
        **dict.fromkeys(["breaches", "event_starts", "upgraded_at"]),
    }
    save_edit(transaction, experiment, by, "reset", {}, **columns)


def delete(transaction: Transaction, key: str) -> None:
    experiment = transaction.experiment(key)
    transaction.writes.add(experiments.DELETE, [experiment.record])
    transaction.writes.add_rows(runs.PURGE_AT, [(experiment.record.run, 0.0)])
    transaction.mark_edited(experiment)
