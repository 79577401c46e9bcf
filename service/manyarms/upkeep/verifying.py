"""Recounts the log against the counters, and puts them right."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from manyarms.engine.experiment import read_settings
from manyarms.engine.transaction import Transaction
from manyarms.engine.workspace import Workspace
from manyarms.store import Database, keys, recounting
from manyarms.store.records import ArmRecord, ExperimentRecord
from manyarms.store.recounting import SUMS

# Sums of real rewards depend a little on the order in which they were added.
_ROUNDING = 1e-9


class Mismatch(NamedTuple):
    stored: ArmRecord
    recounted: ArmRecord
    counters: list[str]
    """The names of those that differ."""


class Finding(NamedTuple):
    experiment: ExperimentRecord
    mismatches: list[Mismatch]


def check(database: Database, experiment_id: int, advance: Callable[[int], None]) -> Finding | None:
    """None if all is well. It reads a snapshot, so traffic can go on. `advance` counts plays."""
    with database.read() as connection:
        record = recounting.experiment(connection, experiment_id)
        if record is None:
            return None
        settings = read_settings(record.settings)
        stored = recounting.arms_of(connection, experiment_id)
        recounted = [replace(arm, n=0, total=0.0, squares=0.0, successes=0) for arm in stored]
        for position, n, total, squares, successes in recounting.recount(
            connection, record.run, rewarded_only=settings.reward.missing == "ignore"
        ):
            arm = recounted[position]
            arm.n += int(n)
            arm.total += total
            arm.squares += squares
            arm.successes += int(successes)
            advance(int(n))
    for arm in recounted:
        arm.derive_counters(settings.strategy.prior)
    compared = (Mismatch(*pair, _differing(*pair)) for pair in zip(stored, recounted, strict=True))
    mismatches = [each for each in compared if each.counters]
    return Finding(record, mismatches) if mismatches else None


def repair(database: Database, finding: Finding) -> bool:
    """False if the experiment has been reset, deleted or repaired since it was checked."""
    with database.read() as connection:
        secret = keys.secret(connection, "decision_ids")
    workspace = Workspace(shared=database.shared, secret=secret, seed=None)
    with database.write() as session:
        transaction, checked = Transaction(session, workspace, time.time()), finding.experiment
        experiment = transaction.find(checked.id)
        if experiment is None:
            return False
        if (experiment.record.run, experiment.record.repairs) != (checked.run, checked.repairs):
            return False
        for stored, recounted, _ in finding.mismatches:
            arm = experiment.arms[stored.position].record
            for name in SUMS:
                since_the_check = getattr(arm, name) - getattr(stored, name)
                setattr(arm, name, getattr(recounted, name) + since_the_check)
            experiment.changes.counted_arms.add(arm)
        experiment.record.repairs += 1
        details = {"arms": [each.stored.key for each in finding.mismatches]}
        experiment.edit(transaction.now, "verify", "repair", details)
        transaction.save()
    return True


def _differing(stored: ArmRecord, recounted: ArmRecord) -> list[str]:
    # Gains and losses may cancel, so a total's rounding goes by the size of its terms.
    size = 1 + math.sqrt(recounted.squares / max(recounted.n, 1))
    scales = {"total": size * recounted.n, "squares": size**2 * recounted.n, "q": size}
    return [
        name
        for name in (*SUMS, "q", "alpha", "beta")
        if not abs(getattr(stored, name) - getattr(recounted, name))
        <= _ROUNDING * scales.get(name, 0)
    ]
