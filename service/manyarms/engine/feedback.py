"""Statistics of how an experiment's rewards arrive."""

from dataclasses import dataclass, field
from typing import Self

import orjson

from manyarms.strategies import DELAY_BUCKETS


@dataclass(slots=True)
class Feedback:
    delays: list[int] = field(default_factory=lambda: [0] * DELAY_BUCKETS)
    """A histogram of the time from a decision to its first reward."""
    applied: int = 0
    late: int = 0
    unknown: int = 0
    last_applied_at: float | None = None

    @classmethod
    def loads(cls, text: str | None) -> Self:
        return cls(**orjson.loads(text or "{}"))

    def longest_delay(self) -> float:
        """In seconds, rounded up to the end of its bucket."""
        return max((2.0**bucket for bucket, count in enumerate(self.delays) if count), default=0)

    def dumps(self) -> str:
        return orjson.dumps(self).decode()
