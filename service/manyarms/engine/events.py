"""Event ids, by which an order counts once however a retry names its decision."""

from collections.abc import Iterable
from hashlib import blake2b
from zlib import crc32

from manyarms.engine.claims import Claim
from manyarms.engine.experiment import Experiment
from manyarms.store import Session
from manyarms.store import decisions as store
from manyarms.store.records import DecisionRecord, EventRecord

_Key = tuple[int, bytes]


class Events:
    """Each event is filed under its decision, that decision's user, and its arm.

    A claim repeats an event that is filed under the claim's own name. It also repeats one that was
    sent for its decision's user or arm, since those stand for all their decisions.
    """

    def __init__(
        self, session: Session, claims: Iterable[tuple[Experiment, Claim, DecisionRecord | None]]
    ) -> None:
        self._session = session
        keys = {key for each in claims for key in self._keys_of(*each)}
        self._filed = {(e.run, e.digest): e for e in store.events_by_digest(session, keys)}
        self._new: list[EventRecord] = []

    def repeated_by(
        self, experiment: Experiment, claim: Claim, decision: DecisionRecord | None
    ) -> EventRecord | None:
        if claim.event_id is None:
            return None
        own, *others = map(self._filed.get, self._keys_of(experiment, claim, decision))
        return own or next((each for each in others if each and each.as_sent), None)

    def add(
        self, experiment: Experiment, claim: Claim, decision: DecisionRecord, reward: float
    ) -> None:
        for place, key in enumerate(self._keys_of(experiment, claim, decision)):
            if key not in self._filed:
                event = EventRecord(*key, decision.number, decision.arm, reward, place == 0)
                self._filed[key] = event
                self._new.append(event)

    def save(self) -> None:
        self._session.write(store.ADD_EVENTS, self._new)

    def _keys_of(
        self, experiment: Experiment, claim: Claim, decision: DecisionRecord | None
    ) -> list[_Key]:
        """The one for the claim's own name comes first."""
        names: dict[str, object]
        if claim.ticket:
            names = {"decision": claim.ticket.number}
        else:
            names = {"user": claim.user_id} if claim.user_id else {"arm": claim.arm}
        if decision:
            arm = experiment.arms[decision.arm].key
            names.update(decision=decision.number, user=decision.user_id, arm=arm)
        run, event_id = experiment.record.run, str(claim.event_id)
        return [(run, _digest(event_id, *pair)) for pair in names.items() if pair[1] is not None]


def _digest(event_id: str, way: str, name: object) -> bytes:
    """An event's digests start alike, so that they share a page of the database."""
    start = crc32(event_id.encode()).to_bytes(4)
    return start + blake2b(f"{way}\0{name}\0{event_id}".encode(), digest_size=12).digest()
