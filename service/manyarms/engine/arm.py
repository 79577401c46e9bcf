"""An arm in memory, and the bookings that say when it may be served."""

import math
from collections.abc import Sequence
from copy import copy
from datetime import datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import orjson

from manyarms.schemas.settings import ArmTerms, ExperimentSettings
from manyarms.store.records import ArmRecord


@lru_cache(maxsize=1024)
def read_terms(text: str) -> ArmTerms:
    """Most arms have the same terms, and share one copy."""
    return ArmTerms.model_validate_json(text)


class Arm:
    __slots__ = ("capped", "ends", "key", "payload", "position", "record", "starts", "terms")

    def __init__(self, record: ArmRecord) -> None:
        self.record = record
        self.key = record.key
        self.position = record.position
        self.payload = orjson.Fragment(record.payload)
        self.terms = terms = read_terms(record.terms)
        self.starts = terms.starts_at.timestamp() if terms.starts_at else -math.inf
        self.ends = terms.ends_at.timestamp() if terms.ends_at else math.inf
        self.capped = terms.max_decisions is not None or terms.max_decisions_per_day is not None

    def in_contest(self, now: float) -> bool:
        return self.terms.status == "active" and now < self.ends

    def is_live(self, now: float) -> bool:
        return self.starts <= now and self.in_contest(now)

    def is_used_up(self, today: int) -> bool:
        in_all, per_day = self.terms.max_decisions, self.terms.max_decisions_per_day
        return (in_all is not None and self.record.decisions >= in_all) or (
            per_day is not None and self.record.decisions_on(today) >= per_day
        )


class Schedule:
    """Which arms are open now. It holds until `expires`, or an edit."""

    def __init__(self, arms: Sequence[Arm], settings: ExperimentSettings, now: float) -> None:
        zone = ZoneInfo(settings.time_zone)
        date = datetime.fromtimestamp(now, zone).date()
        midnight = datetime.combine(date + timedelta(days=1), time(), zone).timestamp()
        turns = [turn for arm in arms for turn in (arm.starts, arm.ends) if now < turn < midnight]
        self.expires = min(turns, default=midnight)
        self.today = today = date.toordinal()
        self.open = np.array(
            [arm.is_live(now) and not (arm.capped and arm.is_used_up(today)) for arm in arms]
        )
        self.contending = np.array(_contending(arms, settings.ends_at, now))
        self.nobody = np.zeros(len(arms), np.bool_)
        self.weights = np.array([arm.terms.weight for arm in arms], dtype=np.float64)
        self.values = np.array([arm.terms.value for arm in arms], dtype=np.float64)

    def without(self, position: int) -> "Schedule":
        """For an arm that has just been used up."""
        rest = copy(self)
        rest.open = self.open.copy()
        rest.open[position] = False
        return rest


def _contending(arms: Sequence[Arm], ends_at: datetime | None, now: float) -> list[bool]:
    """An arm that ends leaves the comparison, unless the whole experiment has ended too."""
    end = ends_at.timestamp() if ends_at else math.inf
    if any(arm.in_contest(min(now, end)) for arm in arms):
        return [arm.in_contest(min(now, math.nextafter(end, 0))) for arm in arms]
    return [arm.terms.status == "active" for arm in arms]
