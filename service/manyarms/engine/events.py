"""Event ids, by which an order counts once however a retry names its decision."""

from collections.abc import Iterable
from hashlib import blake2b
from zlib import crc32

from manyarms.engine.claims import Claim
from manyarms.engine.experiment import Experiment
from manyarms.errors import RewardConflict
from manyarms.schemas.settings import Observations
from manyarms.store import Session
from manyarms.store import decisions as store
from manyarms.store.records import DecisionRecord, EventRecord


class Events:
    """Each event is filed under its decision, that decision's user, and its arm.

    A claim repeats an event that is filed under the claim's own name. It also repeats one that was
    sent for its decision's user or arm, since those stand for all their decisions.
    """

    def __init__(
        self, session: Session, claims: Iterable[tuple[Experiment, Claim, DecisionRecord | None]]
    ) -> None:
        self._session = session
        self._asked: set[bytes] = set()
        self._filed: dict[bytes, EventRecord] = {}
        self._new: list[EventRecord] = []
        self._fetch(digest for each in claims for digest in _digests(*each))

    def repeated_by(
        self, experiment: Experiment, claim: Claim, decision: DecisionRecord | None
    ) -> EventRecord | None:
        if claim.event_id is None:
            return None
        digests = _digests(experiment, claim, decision)
        if not self._asked.issuperset(digests):
            # An earlier claim of the batch has given the user another newest decision.
            self._fetch(digests)
        own, *others = map(self._filed.get, digests)
        return own or next((each for each in others if each and each.as_sent), None)

    def add(
        self, experiment: Experiment, claim: Claim, decision: DecisionRecord, reward: float
    ) -> None:
        run, number, arm = decision.run, decision.number, decision.arm
        for place, digest in enumerate(_digests(experiment, claim, decision)):
            if digest not in self._filed:
                self._filed[digest] = EventRecord(run, digest, number, arm, reward, place == 0)
                self._new.append(self._filed[digest])

    def save(self) -> None:
        self._session.write(store.ADD_EVENTS, self._new)

    def _fetch(self, digests: Iterable[bytes]) -> None:
        wanted = set(digests) - self._asked
        self._asked |= wanted
        self._filed |= {each.digest: each for each in store.events_by_digest(self._session, wanted)}


def file_observations(
    session: Session, experiment: Experiment, request: Observations, now: float
) -> bool:
    """False for a retry. The id is filed alone and with its body, which tells reuse from retry."""
    if request.event_id is None:
        return True
    run = experiment.record.run
    event = f"{run}\0{request.event_id}\0observations"
    body = sorted((each.arm, each.reward, each.count) for each in request.observations)
    digests = [
        blake2b(text.encode(), digest_size=16).digest() for text in (event, f"{event}{body}")
    ]
    filed = store.events_by_digest(session, digests)
    if len(filed) == 1:
        raise RewardConflict(
            "This `event_id` was sent with other observations. Send these under a new `event_id`."
        )
    if not filed:
        number = experiment.next_number(now)
        session.write(
            store.ADD_EVENTS, [EventRecord(run, each, number, 0, 0.0, True) for each in digests]
        )
    return not filed


def _digests(experiment: Experiment, claim: Claim, decision: DecisionRecord | None) -> list[bytes]:
    """The one for the claim's own name comes first. All start alike, so as to share a page."""
    names: dict[str, object]
    if claim.ticket:
        names = {"decision": claim.ticket.number}
    else:
        names = {"user": claim.user_id} if claim.user_id else {"arm": claim.arm}
    if decision:
        arm = experiment.arms[decision.arm].key
        names.update(decision=decision.number, user=decision.user_id, arm=arm)
    event = f"{experiment.record.run}\0{claim.event_id}"
    start = crc32(event.encode()).to_bytes(4)
    return [
        start + blake2b(f"{event}\0{way}\0{name}".encode(), digest_size=12).digest()
        for way, name in names.items()
        if name is not None
    ]
