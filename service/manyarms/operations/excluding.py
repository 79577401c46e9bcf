"""Adding and removing exclusions. The next look at the verdict starts the rebuild."""

import math
from collections.abc import Collection
from datetime import UTC, datetime

from manyarms.domain.exclusion import Exclusion, write_users
from manyarms.domain.history import tallies_of
from manyarms.domain.tallies import negated
from manyarms.errors import InvalidRequest, UnknownExclusion
from manyarms.schemas.exclusions import MAX_EXCLUSIONS, NewExclusion
from manyarms.store import experiments, log, runs, scans
from manyarms.store.records import MICROSECONDS, ExclusionRecord
from manyarms.writer.revising import revise_row, save_edit
from manyarms.writer.transaction import Transaction


def add(transaction: Transaction, by: str, key: str, request: NewExclusion) -> int:
    """Returns its id. A repeated request gives the id of the exclusion that it added before."""
    experiment = transaction.experiment(key)
    start, end = (time.timestamp() if time else None for time in (request.start, request.to))
    sent = request.user_ids and sorted(set(request.user_ids))
    for known in experiment.exclusions:
        is_alike = (known.record.start, known.record.end) == (start, end)
        if is_alike and not known.record.removed and known.sent_users() == sent:
            return known.id
    if (id_ := len(experiment.exclusions) + 1) > MAX_EXCLUSIONS:
        raise InvalidRequest(f"An experiment may have had {MAX_EXCLUSIONS} exclusions at most.")
    linked = transaction.people.all_ids(sent or ())
    listed = write_users(dict.fromkeys(sent, True), linked) if sent else None
    record = ExclusionRecord(
        experiment.record.run, id_, start, end, listed, request.reason, transaction.now
    )
    _refuse_if_pruned(transaction, record, "Give a later `from`")
    transaction.writes.add(experiments.SAVE_EXCLUSIONS, [record])
    # The record of edits outlasts an erasure, so it gets no user ids.
    details = {"id": id_, **request.model_dump(by_alias=True, exclude_none=True)}
    if "user_ids" in details:
        details["user_count"] = len(details.pop("user_ids"))
    save_edit(transaction, experiment, by, "add_exclusion", details)
    return id_


def remove(transaction: Transaction, by: str, key: str, id_: int) -> None:
    experiment = transaction.experiment(key)
    found = next((known for known in experiment.exclusions if known.id == id_), None)
    if found is None or found.record.removed:
        raise UnknownExclusion(f"Experiment {key!r} has no exclusion {id_}.")
    _refuse_if_pruned(transaction, found.record, "The exclusion has to stay")
    transaction.writes.add(experiments.MARK_EXCLUSIONS, [found.record._replace(removed=True)])
    save_edit(transaction, experiment, by, "remove_exclusion", {"id": id_})


def follow_links(transaction: Transaction, run_id: int, users: Collection[str]) -> None:
    """Has each of the run's exclusions that lists one of these people list all their ids."""
    session = transaction.session
    if (run := runs.find(session, [run_id]).get(run_id)) is None or run.purge_at is not None:
        return
    experiment, added = transaction.experiment(run.experiment_id), set[str]()
    ids, rules = transaction.people.all_ids(users), list(experiment.exclusions)
    for index, rule in enumerate(rules):
        listed = rule.users or {}
        if missing := transaction.people.all_ids(ids & listed.keys()) - listed.keys():
            added |= missing
            record = rule.record._replace(
                user_ids=write_users(listed, missing),
                # `ExclusionCache` tells the versions of a list apart by this time and its length.
                created_at=math.nextafter(rule.record.created_at, math.inf),
            )
            transaction.writes.add(experiments.SAVE_EXCLUSIONS, [record])
            rules[index] = Exclusion(record)
    if added:
        theirs = log.all_of_users(session, [(user, run_id) for user in added])
        before = negated(tallies_of(theirs, experiment.exclusions))
        transaction.record(experiment, before + tallies_of(theirs, rules))
        scans.require_unchanged(transaction.writes, theirs)
        runs.rewrite(transaction.writes, run)
        revise_row(transaction.writes, experiment.record, due_at=transaction.now)
        transaction.mark_edited(experiment)


def _refuse_if_pruned(transaction: Transaction, exclusion: ExclusionRecord, advice: str) -> None:
    run = runs.find(transaction.session, [exclusion.run])[exclusion.run]
    pruned_to = run.pruned_to / MICROSECONDS
    if (exclusion.start or 0.0) < pruned_to:
        whole_from = datetime.fromtimestamp(math.ceil(pruned_to), UTC).isoformat()
        raise InvalidRequest(
            f"Retention has pruned decisions before {whole_from}, "
            f"and only their sums are left. {advice}."
        )
