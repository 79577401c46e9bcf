"""A person is an account with the devices that have signed in to it, or else a single id.

A link rewrites nothing: a decision keeps the id that it was logged under, and whatever goes by the
person looks under all their ids. So a link and a choice need no lock against each other.
"""

from collections import OrderedDict
from collections.abc import Collection, Iterable, Sequence

import orjson
from msgspec import Struct, field

from manyarms.domain.history import is_seen
from manyarms.store import links, log
from manyarms.store.database import Session
from manyarms.store.records import DecisionRecord, RecentHistory

_MOST_REMEMBERED = 50_000
"""A budget of memory: about 20 MB."""


class Person(Struct, eq=False, gc=False):
    ids: list[str]
    """The account first, and then its devices in the order of their links."""
    place: str
    """The id whose hashes place them in layers, in `traffic` and in a split."""
    stored: str | None = None
    """The `ids` as their rows hold them. None for an id that has no link."""
    linked_at: float = 0.0
    arms: dict[int, int] = field(default_factory=dict)
    """By run, the sticky arms that this replica knows them to have, for an outage."""

    def hold(self, decision: DecisionRecord, assigned: Sequence[RecentHistory]) -> None:
        """Puts their next sticky decision under the id of those that they have, or the account.

        All devices agree on it, so the log's unique index lets only one of them fill a slot.
        """
        holder = assigned[0].decision.user_id if assigned else self.ids[0]
        if holder != decision.user_id:
            decision.user_id, decision.sent_as = holder, decision.user_id


RecentPeople = OrderedDict[str, Person]
"""By id, the linked people whom this replica met last. Other threads may only `get` one."""


class People:
    """Who each id is, as the database has it. It serves one commit or one snapshot."""

    def __init__(self, session: Session, recent: RecentPeople | None = None) -> None:
        self._session = session
        self.recent = RecentPeople() if recent is None else recent
        self.linked: dict[str, Person] = {}
        """Among the ids that have been looked up, and their people's other ids."""
        self._asked: set[str] = set()

    def look_up(self, users: Iterable[str]) -> None:
        """Reads many at once. Any other id is read when first needed."""
        wanted = set(users) - self._asked
        self._asked |= wanted
        for user, stored, place, linked_at in links.find(self._session, wanted):
            if user not in self.linked:
                person = self.recent.get(user)
                if person is None or person.stored != stored:
                    person = Person(orjson.loads(stored), place, stored, linked_at)
                self._asked.update(person.ids)
                for one in person.ids:
                    self.linked[one] = self.recent[one] = person
                    self.recent.move_to_end(one)
        for user in wanted.difference(self.linked):
            # Erasure or retention may have taken its link away.
            self.recent.pop(user, None)
        while len(self.recent) > _MOST_REMEMBERED:
            self.recent.popitem(last=False)

    def ids_of(self, user: str) -> list[str]:
        """All the person's ids. The first stands for the person."""
        if user not in self._asked:
            self.look_up([user])
        return person.ids if (person := self.linked.get(user)) else [user]

    def all_ids(self, users: Collection[str]) -> set[str]:
        self.look_up(users)
        return {one for user in users for one in self.ids_of(user)}

    def person(self, user: str) -> Person:
        return Person(ids, user) if len(ids := self.ids_of(user)) == 1 else self.linked[user]

    def assignments(
        self, users: Collection[tuple[str, int]]
    ) -> dict[tuple[str, int], list[RecentHistory]]:
        """For these users and sticky runs, the decisions to serve, by first id and run.

        Of several ids with an arm, the one that joined the person first counts. That is stable,
        and does not depend on what any arm has earned. An arm that was never shown comes last.
        """
        self.look_up(user for user, _ in users)
        linked = {(self.linked[user], run) for user, run in users if user in self.linked}
        asked = {*users, *((one, run) for person, run in linked for one in person.ids)}
        found: dict[tuple[str, int], list[RecentHistory]] = {}
        for history in log.of_users(self._session, asked):
            decision = history.decision
            found.setdefault((decision.user_id or "", decision.run), []).append(history)
        for person, run in linked:
            if own := [found[one, run] for one in person.ids if (one, run) in found]:
                ranking = next((slots for slots in own if is_seen(slots[0])), own[0])
                found[person.ids[0], run], person.arms[run] = ranking, ranking[0].decision.arm
        return found
