"""Creating an experiment."""

import hashlib
import json
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace
from pydantic import BaseModel
from pydantic_core import to_json

from manyarms.domain.arms import Arms
from manyarms.domain.experiment import Experiment, basis_for
from manyarms.domain.ids import new_id, new_salt
from manyarms.errors import ExperimentExists
from manyarms.operations import checks
from manyarms.operations.draft import Draft
from manyarms.schemas.changes import Declaration
from manyarms.schemas.settings import ArmSettings, ExperimentSettings, NewExperiment
from manyarms.store import experiments, runs
from manyarms.store.bulk import Writes
from manyarms.store.experiments import StoredArms
from manyarms.store.records import ArmRecord, ExperimentRecord, LayerRecord, RunRecord
from manyarms.writer.dispatcher import Dispatcher
from manyarms.writer.reader import Reader
from manyarms.writer.revising import log_edit, without_user_ids

# Many arms are stored in several commits, so that no choice waits long for the writer.
_BYTES_IN_A_COMMIT = 2**19
_BYTES_OF_AN_ARM = 300
"""Roughly, beside its payload."""
_ABANDONED_SECONDS = 3_600
"""Far longer than any creation takes."""


async def create(dispatcher: Dispatcher, by: str, request: NewExperiment) -> bool:
    """False if this very experiment exists already."""
    while prepared := await dispatcher.read(partial(_prepare, request)):
        for writes in _commits(*prepared, by, new_salt(dispatcher.state.random)):
            if not await dispatcher.commit(writes):
                break
        else:
            return True
    return False


def first_draft(request: NewExperiment, reader: Reader) -> Draft:
    settings, defaults = request.settings(), ExperimentSettings().model_dump_json()
    request_hash = _request_hash(settings, request.arms)
    blank = ExperimentRecord(new_id(), request.key, reader.now, request_hash, defaults, new_id())
    draft = Draft(reader.snapshot, Experiment(blank, Arms(StoredArms(0, []))), reader.now)
    draft.settings = settings
    if isinstance(request, Declaration):
        draft.set_status(request.status, request.winner)
    for arm in request.arms:
        draft.put_arm(arm.key, arm, to_json(arm.payload).decode())
    checks.check(draft)
    return draft


def _prepare(request: NewExperiment, reader: Reader) -> tuple[Draft, list[LayerRecord]] | None:
    # This comes before the checks, so that a creation which once succeeded can always be repeated.
    for found in experiments.find(reader.snapshot, [request.key]):
        if found.request_hash == _request_hash(request.settings(), request.arms):
            return None
        raise ExperimentExists(
            f"Experiment {request.key!r} was created with other settings. "
            "Change it with PUT or PATCH, or use another key."
        )
    draft = first_draft(request, reader)
    return draft, checks.reserve_layer(reader.snapshot, draft)


def _commits(draft: Draft, layer: list[LayerRecord], by: str, salt: str) -> Iterator[Writes]:
    """The experiment appears with the last commit. If that never comes, the others are purged."""
    settings, now, (*early, last) = draft.settings, draft.now, _groups(draft.arm_records())
    due_at = settings.end if settings.ends_at else None
    record = replace(draft.old.record, due_at=due_at, salt=salt, **draft.columns(now))
    purge_at = now + _ABANDONED_SECONDS if early else None
    basis, writes = basis_for(settings).to_json(), Writes()
    writes.add(
        runs.ADD, [RunRecord(record.run, record.id, basis, compacted_at=now, purge_at=purge_at)]
    )
    for group in early:
        experiments.add_arms(writes, group, settings.strategy.prior)
        yield writes
        writes = Writes()
    experiments.add_arms(writes, last, settings.strategy.prior)
    if early:
        writes.add_rows(runs.PURGE_AT, [(record.run, None)])
    writes.add(experiments.ADD, [record])
    writes.add(experiments.REVISE_LAYER, layer)
    details = {**settings.model_dump(exclude_none=True), "arm_count": len(draft.arm_edits)}
    log_edit(writes, record, now, by, "create", without_user_ids(details))
    yield writes


def _groups(arms: list[ArmRecord]) -> list[list[ArmRecord]]:
    groups: dict[int, list[ArmRecord]] = {}
    size = 0
    for arm in arms:
        groups.setdefault(size // _BYTES_IN_A_COMMIT, []).append(arm)
        size += len(arm.payload) + _BYTES_OF_AN_ARM
    return list(groups.values())


def _request_hash(settings: ExperimentSettings, arms: list[ArmSettings]) -> bytes:
    """Hashes the JSON `[type, settings, arms]` an arm at a time, so that other threads can run."""

    def text(model: BaseModel) -> str:
        # Defaults are left out, so that a setting added by a later release changes no hash.
        return json.dumps(model.model_dump(mode="json", exclude_defaults=True), sort_keys=True)

    digest = hashlib.sha256(f'["{settings.strategy.type}", {text(settings)}, ['.encode())
    for position, arm in enumerate(arms):
        digest.update(f"{', ' if position else ''}{text(arm)}".encode())
    digest.update(b"]]")
    return digest.digest()
