"""A rule that takes some decisions out of every figure."""

import math
from collections.abc import Iterable

import orjson

from manyarms.store.records import DecisionRecord, ExclusionRecord


class Exclusion:
    def __init__(self, record: ExclusionRecord) -> None:
        self.record = record
        self.id = record.id
        self.start = record.start or 0.0
        self.end = math.inf if record.end is None else record.end
        self.users = None if record.user_ids is None else frozenset(orjson.loads(record.user_ids))

    def matches(self, decision: DecisionRecord) -> bool:
        is_theirs = self.users is None or decision.user_id in self.users
        return is_theirs and self.covers(decision.time)

    def covers(self, time: float) -> bool:
        return self.start <= time < self.end


def matching(exclusions: Iterable[Exclusion], decision: DecisionRecord) -> tuple[int, ...]:
    """Their ids, whether or not they are in force: that is up to the run's basis."""
    before_erasure = orjson.loads(decision.exclusions) if decision.exclusions else ()
    return *before_erasure, *(each.id for each in exclusions if each.matches(decision))
