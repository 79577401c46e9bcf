"""Writes an experiment's next revision."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from pydantic_core import to_json

from manyarms.engine.experiments.experiment import Experiment, read_settings
from manyarms.engine.writer.transaction import Transaction
from manyarms.store import experiments as store
from manyarms.store.bulk import Writes
from manyarms.store.records import ArmRecord, EditRecord, ExperimentRecord


def revise_row(writes: Writes, record: ExperimentRecord, **changes: Any) -> ExperimentRecord:
    """A `Conflict` if there has been another revision since `record`."""
    revised = replace(record, revision=record.revision + 1, **changes)
    writes.add(store.REVISE, [revised])
    return revised


def log_edit(
    writes: Writes,
    record: ExperimentRecord,
    now: float,
    by: str,
    action: str,
    details: Any,
    before: Any = None,
) -> None:
    texts = to_json(details).decode(), None if before is None else to_json(before).decode()
    edit = EditRecord(record.id, record.revision, now, by, action, *texts)
    writes.add(store.ADD_EDITS, [edit])


def edit(
    transaction: Transaction,
    experiment: Experiment,
    by: str,
    action: str,
    details: Any,
    arms: Sequence[ArmRecord] = (),
    before: Any = None,
    **changes: Any,
) -> None:
    """Any edit may bear on the verdict, so it makes a look due."""
    writes, now = transaction.writes, transaction.now
    record = revise_row(writes, experiment.record, **{"due_at": now, **changes})
    log_edit(writes, record, now, by, action, details, before)
    prior = read_settings(record.settings).strategy.prior
    store.save_arms(writes, (replace(arm, revision=record.revision) for arm in arms), prior)
    transaction.mark_edited(experiment)
