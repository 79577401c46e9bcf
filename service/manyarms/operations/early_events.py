"""Events that came before their sender's ids were linked, and so were missed or counted twice.

They are settled with ordinary rewards that have an event id, so doing it again changes nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from operator import itemgetter

from msgspec import msgpack
from msgspec.structs import replace

from manyarms.domain import amounts, events
from manyarms.domain.events import CLOCK_SKEW_SECONDS, RewardEvent
from manyarms.domain.experiment import Experiment, read_settings
from manyarms.domain.history import outcomes_of
from manyarms.domain.ids import DecisionIds
from manyarms.domain.people import Person
from manyarms.domain.users import past_key
from manyarms.durations import DAY
from manyarms.store import log, past
from manyarms.store.database import Snapshot
from manyarms.store.records import MICROSECONDS, History, OutcomeRecord
from manyarms.writer.reader import Reader


def settling(reader: Reader, people: Collection[Person], secret: bytes) -> list[RewardEvent]:
    """The rewards to apply. It runs beside the writer, since a person may have very many events."""
    snapshot, owners = reader.snapshot, {one: person for person in people for one in person.ids}
    ids_in = defaultdict[Person, Counter[str]](Counter)
    names = {}
    for user, key, settings, *_ in log.experiments_of_users(snapshot, owners):
        ids_in[owners[user]][key] += 1
        names[key] = read_settings(settings).event_names
    load, decision_ids, rewards = cache(reader.experiment), DecisionIds(secret), list[RewardEvent]()
    for person, tracked in _tracked_before_link(snapshot, ids_in, secret).items():
        sent, ids = {event.metric_key for event in tracked}, person.ids
        for key, id_count in ids_in[person].items():
            if id_count > 1 or sent.intersection(names[key]):
                theirs = log.all_of_users(snapshot, [(one, load(key).record.run) for one in ids])
                theirs.sort(key=lambda history: ids.index(history.decision.user_id or ""))
                rewards += _missed(load(key), theirs, tracked)
                rewards += _refunds_of_copies(load(key), theirs, decision_ids)
    return rewards


def _tracked_before_link(
    snapshot: Snapshot, people: Collection[Person], secret: bytes
) -> dict[Person, list[RewardEvent]]:
    """In order, their events with an id that came in the day before their latest link."""
    owners = {past_key(one, secret): (one, p) for p in people for one in p.ids}
    wanted = ((key, person.linked_at - DAY) for key, (_, person) in owners.items())
    found: dict[Person, list[RewardEvent]] = {person: [] for person in people}
    rows = snapshot.look_up(past.IDS_SINCE, wanted)
    for key, _, number, arrived_at, sent in sorted(rows, key=itemgetter(2)):
        (user, person), (name, value, event_id, time, refunds) = owners[key], msgpack.decode(sent)
        if event_id and arrived_at < person.linked_at + CLOCK_SKEW_SECONDS:
            event = RewardEvent("", value, user_id=user, metric_key=name, is_tracked=True)
            event.event_id, event.refunds, event.first_number = event_id, refunds, number
            event.time = time or number / MICROSECONDS
            found[person].append(event)
    return found


def _missed(
    experiment: Experiment, theirs: Sequence[History], tracked: Sequence[RewardEvent]
) -> Iterator[RewardEvent]:
    logged = {(old.metric, old.event_id) for history in theirs for old in history.outcomes}
    names, first = experiment.settings.event_names, min(one.decision.number for one in theirs)
    for event in tracked:
        if event.metric_key not in names:
            continue
        metric, time = names.index(event.metric_key), event.time or 0.0
        last = min(event.first_number or 0, (time + CLOCK_SKEW_SECONDS) * MICROSECONDS)
        # An event from before its metric was added would move that metric's start back.
        is_covered = first <= last and time >= experiment.event_starts.get(metric, 0)
        if is_covered and (metric, event.event_id) not in logged:
            yield replace(event, experiment=experiment.record.key)


def _refunds_of_copies(
    experiment: Experiment, theirs: Sequence[History], ids: DecisionIds
) -> Iterator[RewardEvent]:
    """Of an order that several ids were sent, the first id's stays, and takes all the refunds."""
    settings, originals = experiment.settings, dict[object, tuple[History, OutcomeRecord]]()

    def refund(history: History, order: OutcomeRecord, value: float, name: str) -> RewardEvent:
        arm = experiment.arms[history.decision.arm].record
        event = events.by_id(ids, ids.issue(arm, history.decision.number), value, public=False)
        event.metric_key, event.refunds = settings.event_names[order.metric], order.event_id
        return replace(event, event_id=events.of_copy(name))

    for history, order in ((one, old) for one in theirs for old in one.outcomes if old.sent > 0):
        original, first = originals.setdefault((order.metric, order.event_id), (history, order))
        is_copy = original.decision.user_id != history.decision.user_id
        # An event id that comes only with decision ids holds for each decision on its own.
        if order.event_id and is_copy and "user" in (first.attribution, order.attribution):
            terms, logged = settings.rewards_of(order.metric), outcomes_of(history, order.metric)
            if (left := amounts.left_of_order(terms, order.event_id, order.sent, logged)) > 0:
                yield refund(history, order, -left, order.event_id)
            known = {events.of_copy(order.event_id), *(old.event_id for old in original.outcomes)}
            for old in logged:
                if old.refunds == order.event_id and old.event_id and old.event_id not in known:
                    yield refund(original, order, old.sent, old.event_id)
