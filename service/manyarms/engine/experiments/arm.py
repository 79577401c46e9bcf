"""An arm in memory."""

import math
from functools import lru_cache

import orjson
from pydantic_core import to_json

from manyarms.schemas.settings import ArmSettings, ArmTerms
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

    def is_contending(self, now: float) -> bool:
        return self.terms.status == "active" and now < self.ends

    def is_live(self, now: float) -> bool:
        return self.starts <= now and self.is_contending(now)


def terms_text(terms: ArmTerms) -> str:
    return terms.model_dump_json(include=set(ArmTerms.model_fields), exclude_defaults=True)


def arm_record(
    arm: ArmSettings, position: int, experiment_id: int = 0, nonce: int = 0
) -> ArmRecord:
    payload = to_json(arm.payload).decode()
    return ArmRecord(experiment_id, position, 0, arm.key, nonce, terms_text(arm), payload)
