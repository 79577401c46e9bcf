"""Puts right what a recount has found, by differences, so that traffic since then still counts."""

import time

from manyarms.engine.transaction import Transaction
from manyarms.engine.workspace import Workspace
from manyarms.store import Database, keys, recounting
from manyarms.store.recounting import SUMS
from manyarms.upkeep.verifying import Finding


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
        recounting.add_to_periods(session, checked.run, finding.corrections)
        experiment.record.repairs += 1
        details = {
            "arms": [each.stored.key for each in finding.mismatches],
            "periods": len(finding.corrections),
        }
        experiment.edit(transaction.now, "verify", "repair", details)
        transaction.save()
    return True
