"""The type of an experiment that is read as an OpenFeature flag.

An SDK discards a value of another type than it asked for, and the request does not say which that
is. So all arms must give values of one type, or some would count plays that nobody saw.
"""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import orjson
from pydantic_core import from_json

from manyarms.domain.arm import Arm
from manyarms.domain.experiment import Experiment

_NAMES = {
    bool: "a boolean",
    int: "a number",
    float: "a number",
    str: "a string",
    dict: "an object",
    list: "an object",
}


class FlagType:
    def __init__(self, arms: Sequence[Arm]) -> None:
        types: set[type] = set()
        active: dict[str, str] = {}
        for arm in arms:
            if (payload := _parsed(arm.payload)) is not None:
                types.add(type(payload))
                if arm.terms.status == "active":
                    active.setdefault(_NAMES[type(payload)], arm.key)
        found = ", ".join(f"arm {key!r} has {name}" for name, key in active.items())
        mismatch = f"A flag's payloads must be of one type, but {found}."
        self.mismatch = mismatch if len(active) > 1 else None
        """Why no SDK could read all the active arms."""
        self._is_string, self._is_float = types <= {str}, float in types

    def value(self, arm: str, payload: Any) -> Any:
        """None stands for the default in the application's code."""
        value = _parsed(payload)
        if value is None:
            return arm if self._is_string else None
        return float(value) if self._is_float and type(value) is int else payload


_known: WeakKeyDictionary[Experiment, FlagType] = WeakKeyDictionary()


def flag_type(experiment: Experiment) -> FlagType:
    """Worked out once for each revision."""
    if experiment not in _known:
        _known[experiment] = FlagType(experiment.listed)
    return _known[experiment]


def _parsed(payload: Any) -> Any:
    """Payloads are held as JSON text."""
    return from_json(orjson.dumps(payload))
