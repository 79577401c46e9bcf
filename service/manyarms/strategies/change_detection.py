"""Notices arms whose rewards have fallen, so that their good past stops counting."""

import numpy as np

from manyarms.strategies.arrays import TINY, Floats, Indices

_HOUR = 3600
_HOURS = 24
_TOLERATED_FALL = 0.1
_STANDARD_ERRORS = 2
_FEWEST_SUCCESSES = 20


class LastDay:
    """Tallies of the latest 24 hours: a whole day, in which any daily cycle cancels."""

    def __init__(self, arm_count: int) -> None:
        self._hours: dict[int, Floats] = {}
        self._first_hour = np.inf
        self._arm_count = arm_count

    def add(self, time: float, arms: Indices, sums: Floats) -> None:
        hour = int(time // _HOUR)
        if hour not in self._hours:
            self._first_hour = min(self._first_hour, hour)
            self._hours[hour] = np.zeros((self._arm_count, 4))
            oldest = max(self._hours) - _HOURS
            self._hours = {at: sums for at, sums in self._hours.items() if at > oldest}
        if hour in self._hours:
            self._hours[hour][arms] += sums

    def grow(self, arm_count: int) -> None:
        padding = ((0, arm_count - self._arm_count), (0, 0))
        self._hours = {hour: np.pad(sums, padding) for hour, sums in self._hours.items()}
        self._arm_count = arm_count

    def start(self, now: float) -> float | None:
        """When the last day began, once there is a day before it to compare it with."""
        hour = now // _HOUR - _HOURS + 1
        return hour * _HOUR if hour - self._first_hour >= _HOURS else None

    def sums(self, start: float) -> Floats:
        """Shaped (4, arms)."""
        hours = (sums for hour, sums in self._hours.items() if hour * _HOUR >= start)
        return sum(hours, np.zeros((self._arm_count, 4))).T


def discount_declines(whole: Floats, recent: Floats) -> Floats:
    """Shrinks the earlier sums of each arm that has lately earned clearly less than it did."""
    earlier = whole - recent
    plays, total, squares, successes = whole
    enough = np.minimum(earlier[0], recent[0]) * successes > _FEWEST_SUCCESSES * plays
    before, lately = np.maximum(earlier[0], 1), np.maximum(recent[0], 1)
    mean = total / (before + lately)
    variance = np.maximum(squares / (before + lately) - mean * mean, 0)
    fall = earlier[1] / before - recent[1] / lately - _TOLERATED_FALL * np.abs(mean)
    noise = _STANDARD_ERRORS**2 * variance * (1 / before + 1 / lately) + TINY
    excess = np.maximum((np.maximum(fall, 0) * enough) ** 2 - noise, 0)
    kept = noise / (noise + 4 * excess * (1 + before / lately))
    discounted: Floats = whole - (1 - kept) * earlier
    return discounted
