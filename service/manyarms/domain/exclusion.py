"""A rule that takes some decisions out of every figure."""

import math
import time
from collections.abc import Container, Iterable, Mapping

import orjson

from manyarms.store import experiments
from manyarms.store.database import Session
from manyarms.store.records import DecisionRecord, ExclusionRecord

_IDLE_SECONDS = 60.0
"""A judgement: far longer than an experiment takes to reload."""

Users = Mapping[str, bool]
"""Whether each id was sent. The others come from links, which a scoped key must not learn."""
_Lists = dict[tuple[int, float, int], Users]
"""By the exclusion's id, its time and the length of its list."""


def read_users(text: str) -> Users:
    """Release 0.1.0 stored a list."""
    found = orjson.loads(text)
    return found if isinstance(found, dict) else dict.fromkeys(found, True)


def write_users(users: Users, linked: Iterable[str] = ()) -> str:
    return orjson.dumps({**dict.fromkeys(linked, False), **users}).decode()


class Exclusion:
    def __init__(self, record: ExclusionRecord, users: Users | None = None) -> None:
        """`users` is for a record that was read without its list."""
        self.record = record
        self.id = record.id
        self.start = record.start or 0.0
        self.end = math.inf if record.end is None else record.end
        self.users = users if record.user_ids is None else read_users(record.user_ids)

    def sent_users(self) -> list[str] | None:
        return None if self.users is None else sorted(filter(self.users.get, self.users))

    def splits(self, ids: Iterable[str]) -> bool:
        """Whether it lists some of them, but not all."""
        return len({one in (self.users or ()) for one in ids}) > 1

    def applies(self, user: str | None, time: float) -> bool:
        return (self.users is None or user in self.users) and self.covers(time)

    def covers(self, time: float) -> bool:
        return self.start <= time < self.end


class ExclusionCache:
    """Reads each list of users once, for all revisions and threads to share.

    An erasure makes a list shorter, and a link that adds to it changes its time by a hair. So its
    length and time tell its version.
    """

    def __init__(self) -> None:
        self._by_run: dict[int, tuple[float, _Lists]] = {}
        """Each run's lists, with the time of their last use."""

    def exclusions_of(self, session: Session, run: int) -> list[Exclusion]:
        _, known = self._by_run.get(run, (0.0, {}))
        exclusions = []
        lists: _Lists = {}
        for record, length in experiments.exclusions_without_lists(session, run).items():
            users = None
            if length is not None:
                version = record.id, record.created_at, length
                users = known.get(version) or read_users(
                    experiments.excluded_users(session, record)
                )
                lists[version] = users
            exclusions.append(Exclusion(record, users))
        if lists:
            self._by_run[run] = time.monotonic(), lists
        return exclusions

    def of_users(self, session: Session) -> list[Exclusion]:
        """Those of any experiment that list users, removed ones too."""
        found = (self.exclusions_of(session, run) for run in experiments.excluding_users(session))
        return [rule for rules in found for rule in rules if rule.users]

    def evict_idle(self, runs_in_use: Container[int]) -> None:
        """Lists outlast their experiment for a while, since it may only be reloading."""
        for run, (used_at, _) in self._by_run.copy().items():
            if run not in runs_in_use and time.monotonic() - used_at > _IDLE_SECONDS:
                del self._by_run[run]


def matching(exclusions: Iterable[Exclusion], decision: DecisionRecord) -> tuple[int, ...]:
    """The ids of those that match, removed ones too. The run's basis says which are in force."""
    before_erasure = orjson.loads(decision.exclusions) if decision.exclusions else ()
    user, time = decision.user_id, decision.time
    return *before_erasure, *(rule.id for rule in exclusions if rule.applies(user, time))
