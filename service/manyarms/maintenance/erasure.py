"""Takes a person out of every experiment. Their plays and rewards stay, as nobody's."""

import asyncio
from collections.abc import Sequence
from functools import partial

import orjson

from manyarms.aggregates.batch import Batch
from manyarms.aggregates.registry import combined, sums_of
from manyarms.domain.basis import read_basis
from manyarms.domain.exclusion import Exclusion, matching, write_users
from manyarms.domain.experiment import read_settings
from manyarms.domain.history import tallies_of
from manyarms.domain.people import People, Person
from manyarms.domain.tallies import Entry, negated
from manyarms.domain.users import forget_user, frequency_key, past_key
from manyarms.maintenance.retention import STEP
from manyarms.models.contextual.draw_records import without_audience
from manyarms.operations import erased_users
from manyarms.operations.engine import Engine
from manyarms.store import experiments, limits, links, log, past, runs, scans
from manyarms.store.bulk import Writes
from manyarms.store.records import ExclusionRecord, History, RunRecord
from manyarms.store.sums import OPENING
from manyarms.writer.reader import Reader
from manyarms.writer.revising import revise_row

# Two seconds in all: enough to find a gap between the short reads of housekeeping.
_ATTEMPTS_TO_CLEAR = 100
_SECONDS_BETWEEN_ATTEMPTS = 0.02


async def erase(engine: Engine, user_id: str) -> None:
    """In steps, between which the writer serves whatever else is waiting."""
    # A return that has waited out an outage names its user, in memory and in the spool.
    await engine.backlog.take_over()
    await engine.backlog.flush()
    while True:
        person = await engine.read(lambda reader: People(reader.snapshot).person(user_id))
        await engine.run(partial(erased_users.note, users=person.ids))
        for one in person.ids:
            await _erase_id(engine, one)
        # The links go last, so that an erasure which is cut short still finds every id next time.
        if await engine.commit(_deleting_rows_of(person, engine.secret)):
            break
    # Until the links went, a choice or an exclusion could still follow them to an erased id.
    for one in person.ids if person.stored else ():
        await _erase_id(engine, one)
    # Looking them up takes them out of this replica's memory too.
    await engine.run(lambda transaction: transaction.people.look_up(person.ids))
    clearing = Writes()
    clearing.erases = True
    # A reader keeps the WAL from being emptied. A backup or a long report is not waited for.
    for _ in range(_ATTEMPTS_TO_CLEAR):
        if await engine.commit(clearing):
            return
        await asyncio.sleep(_SECONDS_BETWEEN_ATTEMPTS)


async def _erase_id(engine: Engine, user_id: str) -> None:
    while step := await engine.read(partial(_next_step, user_id=user_id)):
        await engine.commit(*step)


def _deleting_rows_of(person: Person, secret: bytes) -> Writes:
    """Their links, their showings under frequency caps, and their past events."""
    writes = Writes.of(links.DELETE, *((one, person.stored) for one in person.ids if person.stored))
    writes.add_rows(limits.DELETE_USERS, ([frequency_key(one, secret)] for one in person.ids))
    for bulk in past.DELETE_USERS:
        writes.add_rows(bulk, ([past_key(one, secret)] for one in person.ids))
    return writes


def _next_step(reader: Reader, user_id: str) -> tuple[Writes, list[int], dict[int, Entry]] | None:
    """The next writes, the experiments that they revise, and their entries. None once done."""
    snapshot, writes, entries = reader.snapshot, Writes(), {}
    # Release 0.1.0 could leave the user on an outcome of a decision that it blanked or deleted.
    named = scans.outcomes_naming(snapshot, user_id)
    if theirs := scans.of_user(snapshot, user_id, STEP) or log.by_number(snapshot, named):
        run = runs.find(snapshot, [theirs[0].decision.run]).get(theirs[0].decision.run)
        entries = _blank(reader, writes, run, theirs)
    elif named:
        return Writes.of(log.DELETE_OUTCOMES, *named), [], {}
    elif exclusion := _exclusion_without(reader, user_id):
        run = runs.find(snapshot, [exclusion.run]).get(exclusion.run)
        writes.add(experiments.SAVE_EXCLUSIONS, [exclusion])
    else:
        revised = _remove_overrides(reader, writes, user_id)
        return (writes, revised, {}) if revised else None
    # A new revision stops any replica from committing what it has read of the user meanwhile.
    owners = experiments.find(snapshot, [run.experiment_id] if run else [])
    return writes, [revise_row(writes, record).id for record in owners], entries


def _blank(
    reader: Reader, writes: Writes, run: RunRecord | None, theirs: Sequence[History]
) -> dict[int, Entry]:
    """Returns what the journal must tell a rebuild that has read these decisions already."""
    snapshot, basis = reader.snapshot, read_basis(run.basis if run else None)
    exclusions = reader.exclusions.exclusions_of(snapshot, theirs[0].decision.run)
    before = tallies_of(theirs, exclusions)
    for history in theirs:
        decision = history.decision
        if excluded_by := matching(exclusions, decision):
            decision.exclusions = orjson.dumps(excluded_by).decode()
        forget_user(decision)
        decision.sent_as = decision.context = None
        decision.features = without_audience(decision.features) if decision.features else None
        for outcome in history.outcomes:
            outcome.user_id = outcome.refunds = None
            outcome.event_id = outcome.event_id and ""
    scans.save_blanked(writes, theirs)
    if run is None or (after := tallies_of(theirs, exclusions)) == before:
        return {}
    # The sums must stay as they are, so what the log no longer shows becomes opening sums.
    old, new = (sums_of(Batch([Entry(tallies)], basis, reader.now)) for tallies in (before, after))
    OPENING.add(snapshot, writes, {run.id: combined([old], [new])})
    runs.save(writes, run, run)
    return {run.id: Entry([], erased=negated(before) + after)}


def _remove_overrides(reader: Reader, writes: Writes, user_id: str) -> list[int]:
    revised = []
    for record in experiments.with_overrides(reader.snapshot, user_id):
        settings = read_settings(record.settings)
        if (others := dict(settings.overrides or {})).pop(user_id, None):
            text = settings.model_copy(update={"overrides": others or None}).model_dump_json()
            revised.append(revise_row(writes, record, settings=text).id)
    return revised


def _exclusion_without(reader: Reader, user_id: str) -> ExclusionRecord | None:
    """One that lists the user, as it should be stored."""
    for record in experiments.exclusions_holding(reader.snapshot, user_id):
        if user_id in (users := dict(Exclusion(record).users or {})):
            del users[user_id]
            return record._replace(user_ids=write_users(users))
    return None
