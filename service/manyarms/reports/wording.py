"""Times, durations and amounts as the results' sentences give them."""

from datetime import datetime
from zoneinfo import ZoneInfo

_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def moment(time: float, zone: str) -> str:
    return f"{datetime.fromtimestamp(time, ZoneInfo(zone)):%Y-%m-%d %H:%M %Z}"


def duration(seconds: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if seconds >= size), "second")
    count = round(seconds / _UNITS[unit], 1)
    return f"{count:g} {unit}{'' if count == 1 else 's'}"


def amount(reward: float) -> str:
    return f"{reward:,.10g}"
