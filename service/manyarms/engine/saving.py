"""Writes out what a transaction has done to its experiments."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

from manyarms.engine.changes import Changes
from manyarms.engine.experiment import Experiment
from manyarms.engine.judging import finish_on_verdict
from manyarms.store import Session, history
from manyarms.store import experiments as store

_counters_of = attrgetter("position", *store.ARM_COUNTERS)


def save(session: Session, changed: Sequence[Experiment], now: float, *, shared: bool) -> None:
    for experiment in changed:
        _conclude(experiment, session, now)
    entries = [_journal_entry(experiment, session, shared) for experiment in changed]
    to_fold = list(filter(_is_due_for_folding, changed))
    for experiment in to_fold:
        experiment.record.unfolded = 0
    _write_rows(session, changed)
    session.write(history.APPEND, entries)
    for experiment in to_fold:
        record, half_life = experiment.record, experiment.settings.strategy.half_life
        history.fold(session, record.run, record.version, now, half_life)
    for experiment in changed:
        experiment.changes, experiment.record.contest = Changes(), None


def _conclude(experiment: Experiment, session: Session, now: float) -> None:
    """Brings the records up to all that has been booked."""
    record, changes = experiment.record, experiment.changes
    experiment.count()
    if changes.feedback_changed or changes.edits:
        experiment.referee.judge(experiment.schedule(now))
        finish_on_verdict(experiment, session, now)
        record.feedback = experiment.feedback.dumps()
        record.contest = experiment.referee.contest.to_bytes()
    prior = experiment.settings.strategy.prior
    for arm in changes.counted_arms:
        arm.derive_counters(prior)


def _journal_entry(experiment: Experiment, session: Session, shared: bool) -> history.JournalRecord:
    record, changes = experiment.record, experiment.changes
    names = experiment.tailor.save_names(session, record.run)
    # Only other replicas read the counters from the journal.
    counters = list(map(_counters_of, changes.counted_arms)) if shared else []
    entry = history.Entry(changes.tallies, changes.cells, names, counters)
    record.version += 1
    record.unfolded += entry.size
    if changes.blurred:
        experiment.relearn()
    return history.encode(record.run, record.version, entry)


def _is_due_for_folding(experiment: Experiment) -> bool:
    # A huge reward and its refund cancel cleanly only within one period's row.
    return experiment.changes.blurred or experiment.record.unfolded >= history.FOLD_AT_SIZE


def _write_rows(session: Session, changed: Sequence[Experiment]) -> None:
    """Each experiment's row gets the narrowest statement that covers its changes."""
    edited = [each for each in changed if each.changes.edits]
    rewarded = [
        each for each in changed if each.changes.feedback_changed and not each.changes.edits
    ]
    played = [each for each in changed if not (each.changes.feedback_changed or each.changes.edits)]
    session.write(store.SAVE_EXPERIMENTS, (each.record for each in edited))
    session.write(store.SAVE_FEEDBACK, (each.record for each in rewarded))
    session.write(store.SAVE_PROGRESS, (each.record for each in played))
    session.write(store.ADD_EDITS, (edit for each in edited for edit in each.changes.edits))
    session.write(store.SAVE_ARMS, (arm for each in edited for arm in each.changes.edited_arms))
    counted = (each.changes.counted_arms - each.changes.edited_arms for each in changed)
    session.write(store.SAVE_COUNTERS, chain.from_iterable(counted))
