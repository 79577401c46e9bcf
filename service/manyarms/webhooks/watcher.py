"""Looks at experiments that have changed, so that verdicts and warnings need no reader.

The look itself announces a new verdict. Warnings are announced here.
"""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from manyarms.errors import UnknownDecision, UnknownExperiment
from manyarms.operations.engine import Engine
from manyarms.operations.look import Look
from manyarms.reports.results import warnings_at
from manyarms.reports.wording import Notice
from manyarms.runtime.limits import bookings
from manyarms.schemas.webhooks import WarningRaised
from manyarms.store import outbox
from manyarms.store.records import Watch
from manyarms.writer.outbox import announce
from manyarms.writer.transaction import Transaction

QUIET_SECONDS = 3_600
"""A warning that comes and goes is news again only after it has been gone this long."""
_AFTER_A_FAULT_SECONDS = 60
_BOOKING_CHECK_SECONDS = 600


async def step(engine: Engine, until: float) -> bool:
    """Checks one experiment, and tells whether there was one that is due by then."""
    watch = await engine.read(lambda r: outbox.next_watch(r.snapshot, until), fresh=False)
    if watch is None:
        return False
    try:
        found = await _check(engine, watch)
    except Exception:
        # Put it off, or it would stay at the head of the queue and keep all others waiting.
        later = engine.clock() + _AFTER_A_FAULT_SECONDS
        await engine.run(partial(_save, watch, watch._replace(due_at=later), ()), alone=False)
        raise
    await engine.run(partial(_save, watch, *found), alone=False)
    return True


async def _check(engine: Engine, watch: Watch) -> tuple[Watch, list[WarningRaised]]:
    with suppress(UnknownDecision, UnknownExperiment):
        look = await engine.look(watch.experiment_id)
        if look.experiment.record.run == watch.run:
            return _compare(watch, look, await warnings_at(engine, look))
    return watch._replace(due_at=None), []


def _compare(
    watch: Watch, look: Look, warnings: Sequence[Notice]
) -> tuple[Watch, list[WarningRaised]]:
    now, present = look.now, {}
    for warning in warnings:
        arm, message = warning.subject, warning.webhook_message or warning.message
        present[f"{warning.code}/{arm or ''}"] = WarningRaised(
            experiment=look.experiment.record.key, code=warning.code, arm=arm, message=message
        )
    # For each warning that has been announced: since when it has been gone, or None.
    gone_since = {
        name: since or now
        for name, since in json.loads(watch.warnings).items()
        if since is None or now - since < QUIET_SECONDS
    }
    raised = [event for name, event in present.items() if name not in gone_since]
    known = json.dumps(gone_since | dict.fromkeys(present))
    return watch._replace(due_at=_next_check(look), warnings=known), raised


def _next_check(look: Look) -> float | None:
    due_at, now = look.next_change(watched=True), look.now
    # A booking falls short precisely when there is no traffic to call for a check.
    if any(now < arm.ends for arm in bookings.current(look.experiment, now)):
        return min(due_at or math.inf, now + _BOOKING_CHECK_SECONDS)
    return due_at


def _save(
    read: Watch, checked: Watch, raised: Sequence[WarningRaised], transaction: Transaction
) -> None:
    if outbox.is_as_read(transaction.session, read):
        outbox.save_watch(transaction.writes, read, checked, transaction.now)
        for event in raised:
            announce(transaction, event)
