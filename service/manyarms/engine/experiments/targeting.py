"""Conditions on a request's context."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from manyarms.engine.experiments.arm import Arm
from manyarms.schemas.fields import as_text


class Conditions:
    def __init__(self, targeting: Mapping[str, Any]) -> None:
        self.names = frozenset(targeting)
        self._among: list[tuple[str, frozenset[str]]] = []
        self._not_among: list[tuple[str, frozenset[str]]] = []
        self._between: list[tuple[str, float, float]] = []
        for name, condition in targeting.items():
            if isinstance(condition, list):
                self._among.append((name, frozenset(map(as_text, condition))))
                continue
            if "not" in condition:
                self._not_among.append((name, frozenset(map(as_text, condition["not"]))))
            if "min" in condition or "max" in condition:
                limits = condition.get("min", -math.inf), condition.get("max", math.inf)
                self._between.append((name, *limits))

    def hold(self, context: Mapping[str, Any] | None) -> bool:
        """A missing attribute fails every condition, `not` too."""
        if not context:
            return False
        for name, values in self._among:
            if name not in context or not _is_among(context[name], values):
                return False
        for name, values in self._not_among:
            if name not in context or _is_among(context[name], values):
                return False
        return all(
            least <= _number(context.get(name)) <= most for name, least, most in self._between
        )


def targeted_arms(arms: Iterable[Arm]) -> list[tuple[Conditions, list[int]]]:
    """Arms with the same targeting are listed together, so that a request checks it once."""
    positions = defaultdict(list)
    for arm in arms:
        if arm.terms.targeting:
            positions[json.dumps(arm.terms.targeting)].append(arm.position)
    return [(_read(text), each) for text, each in positions.items()]


@lru_cache(maxsize=1024)
def _read(text: str) -> Conditions:
    return Conditions(json.loads(text))


def _is_among(value: Any, texts: frozenset[str]) -> bool:
    """Of a list, one value is enough."""
    return not texts.isdisjoint(value) if isinstance(value, list) else as_text(value) in texts


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return math.nan
