"""Which arms are on, by their status and dates."""

import math
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from manyarms.engine.experiments.arm import Arm
from manyarms.schemas.settings import ExperimentSettings


class Schedule:
    """It holds from `since` until `expires`."""

    def __init__(self, arms: Sequence[Arm], settings: ExperimentSettings, now: float) -> None:
        zone = ZoneInfo(settings.time_zone)
        date = datetime.fromtimestamp(now, zone).date()
        midnights = (datetime.combine(date + timedelta(days), time(), zone) for days in (0, 1))
        self.date = date.toordinal()
        self.today = range(*(int(each.timestamp()) for each in midnights))
        """Its seconds."""
        turns = [*(turn for arm in arms for turn in (arm.starts, arm.ends)), settings.end]
        self.since = max([self.today.start, *(turn for turn in turns if turn <= now)])
        self.expires = min([self.today.stop, *(turn for turn in turns if turn > now)])
        self.live = np.array([arm.is_live(now) for arm in arms])
        self.contending = np.array(_contending(arms, settings.end, now))
        self.weights = np.array([arm.terms.weight for arm in arms], dtype=np.float64)
        self.values = np.array([arm.terms.value for arm in arms], dtype=np.float64)


def _contending(arms: Sequence[Arm], end: float, now: float) -> list[bool]:
    """An arm that ends leaves the comparison, unless the whole experiment has ended too."""
    if any(arm.is_contending(min(now, end)) for arm in arms):
        return [arm.is_contending(min(now, math.nextafter(end, 0))) for arm in arms]
    return [arm.terms.status == "active" for arm in arms]
