"""Work that no request waits for, done in steps small enough not to hold up choices."""

from manyarms.engine.transaction import Transaction
from manyarms.store import experiments, sweeping

_FINISHED_IN_A_STEP = 20


def finish_overdue(transaction: Transaction) -> bool:
    """Opening an experiment that is past its end finishes it. True if there were any."""
    overdue = experiments.due(transaction.session, transaction.now, _FINISHED_IN_A_STEP)
    transaction.open(overdue)
    return bool(overdue)


def tidy(transaction: Transaction) -> bool:
    """Takes one step, and tells whether more may be waiting."""
    return finish_overdue(transaction) or sweeping.sweep(transaction.session)
