"""What a person did before a decision, which the verdict then allows for.

/track adds each event to its user's totals, which halve every 60 days. A sticky choice freezes the
totals of all the person's ids on its decision, before it knows the arm.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set

from msgspec import msgpack

from manyarms.domain.events import RewardEvent
from manyarms.domain.experiment import read_settings
from manyarms.domain.users import past_key
from manyarms.schemas.fields import names_user
from manyarms.schemas.settings import ExperimentSettings
from manyarms.store import past
from manyarms.writer.transaction import Transaction

_HALF_LIFE_SECONDS = 60 * 86_400
KEPT_SECONDS = 3 * _HALF_LIFE_SECONDS
_LANDMARK = 1_800_000_000
"""Totals are stored as of this time, so that replicas add to them in any order without reading."""


def remember(transaction: Transaction, events: Sequence[RewardEvent], names: Set[str]) -> None:
    """Adds each event once. One that was here before gets the number of its first arrival.

    `names` are events that some unfinished experiment is known to read.
    """
    if any(event.metric_key not in names for event in events):
        names = _names_in_use(transaction)
    kept, now = [], transaction.now
    for event in events:
        user, is_recent = event.user_id or "", (event.time or now) > now - KEPT_SECONDS
        if event.metric_key in names and is_recent and names_user(user) and not event.within:
            ids = dict.fromkeys([user, *transaction.people.ids_of(user)])
            keys = [past_key(one, transaction.secret) for one in ids]
            kept.append((event, keys, _digest(transaction, event)))
    wanted = {(key, digest) for _, keys, digest in kept for key in keys if digest}
    filed = {(row[0], row[1]): row[2] for row in transaction.session.look_up(past.IDS, wanted)}
    new_ids, totals = [], dict[tuple[bytes, str | None], tuple[float, float, float]]()
    for event, keys, digest in kept:
        if digest:
            if number := next(filter(None, (filed.get((key, digest)) for key in keys)), None):
                event.first_number = number
                continue
            filed[keys[0], digest] = number = transaction.new_number()
            sent = event.metric_key, event.reward, event.event_id, event.time, event.refunds
            new_ids.append((keys[0], digest, number, now, msgpack.encode(sent)))
        time, value = min(event.time or now, now), event.reward or 0.0
        total, count, latest = totals.get((keys[0], event.metric_key), (0.0, 0.0, time))
        total, count = total + value * _growth(time), count + (value > 0) * _growth(time)
        totals[keys[0], event.metric_key] = total, count, max(latest, time)
    # In one order everywhere, so that replicas cannot deadlock.
    transaction.writes.add_rows(past.ADD_TOTALS, sorted(key + sums for key, sums in totals.items()))
    transaction.writes.add_rows(past.ADD_IDS, sorted(new_ids))


class Past:
    """The totals of the people whom one commit may give a sticky arm."""

    def __init__(self, transaction: Transaction, people: Iterable[Sequence[str]]) -> None:
        """Each person is a list of ids, and is then asked for by the first."""
        owners = {past_key(one, transaction.secret): ids[0] for ids in people for one in ids}
        self._totals = defaultdict[str, dict[str, tuple[float, float]]](dict)
        rows, now = transaction.session.look_up(past.TOTALS, zip(owners)), transaction.now
        for key, event, total, count, latest in rows:
            if latest > now - KEPT_SECONDS:
                # The later time, so that an event from a wrong clock counts for no more than one.
                theirs, growth = self._totals[owners[key]], _growth(max(now, latest))
                old_total, old_count = theirs.get(event, (0.0, 0.0))
                theirs[event] = old_total + total / growth, old_count + count / growth

    def frozen(self, user: str, settings: ExperimentSettings) -> bytes | None:
        """The total and the count of each event that an experiment reads, by its number there."""
        if not (theirs := self._totals.get(user)):
            return None
        names = settings.event_names
        found = {names.index(name): theirs[name] for name in names if name in theirs}
        return msgpack.encode(found) if found else None


def _growth(time: float) -> float:
    return float(2 ** ((time - _LANDMARK) / _HALF_LIFE_SECONDS))


def _digest(transaction: Transaction, event: RewardEvent) -> bytes | None:
    """An event without an id is known by its time and value, so that an upload can be repeated."""
    if event.event_id is None and event.time is None:
        return None
    identity = event.metric_key, event.event_id or (event.time, event.reward)
    return past_key(repr(identity), transaction.secret)


def _names_in_use(transaction: Transaction) -> frozenset[str]:
    """The events that unfinished experiments read. Their settings are read only after a change."""
    session, known = transaction.session, transaction.event_names
    unfinished = [["running"], ["paused"]]
    [fingerprint] = map(tuple, session.look_up(past.FINGERPRINT, unfinished))
    if fingerprint != known.fingerprint:
        known.by_settings = {
            text: known.by_settings.get(text) or read_settings(text).event_names
            for (text,) in session.look_up(past.SETTINGS, unfinished)
        }
        known.fingerprint, known.all = fingerprint, frozenset().union(*known.by_settings.values())
    return known.all
