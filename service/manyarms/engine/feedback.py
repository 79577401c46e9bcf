"""Statistics of how an experiment's rewards arrive, and of its callers' mistakes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import orjson

from manyarms.strategies import DELAY_BUCKETS

_MOST_MISTAKES = 32


@dataclass(slots=True)
class Feedback:
    delays: list[int] = field(default_factory=lambda: [0] * DELAY_BUCKETS)
    """A histogram of the time from a decision to its first reward."""
    applied: int = 0
    late: int = 0
    unknown: int = 0
    last_applied_at: float | None = None
    mistakes: Counter[str] = field(default_factory=Counter)
    """Requests, by the names in `engine.mistakes`."""

    @classmethod
    def loads(cls, text: str | None) -> Self:
        stored = orjson.loads(text or "{}")
        return cls(mistakes=Counter(stored.pop("mistakes", {})), **stored)

    def count_mistake(self, name: str) -> None:
        """A name with a slash holds a caller's text, so only so many of those are kept."""
        if "/" not in name or name in self.mistakes or len(self.mistakes) < _MOST_MISTAKES:
            self.mistakes[name] += 1

    def longest_delay(self) -> float:
        """In seconds, rounded up to the end of its bucket."""
        return max((2.0**bucket for bucket, count in enumerate(self.delays) if count), default=0)

    def dumps(self) -> str:
        return orjson.dumps(self).decode()
