"""Reads numbers and times as spreadsheets write them."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from manyarms.strategies.arrays import Floats

_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_DECORATION = re.compile(r"[$€£¥\s'\u2019]")
_WITH_POINT = re.compile(
    r"[+-]?(([1-9]\d{0,2}(,\d{2})*(,\d{3})+|\d+)(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.IGNORECASE
)
_SWAP_MARKS = str.maketrans(",.", ".,")
# As seconds, this would be in the year 5138.
_MILLISECONDS_FROM = 1e11


def read_numbers(texts: Sequence[str], mark: str) -> Floats:
    """`mark` is the decimal mark. NaN stands for whatever is no finite number."""
    if mark == ",":
        texts = [each.translate(_SWAP_MARKS) for each in texts]
    numbers = np.fromiter(map(_number, texts), np.float64, len(texts))
    return np.where(np.isfinite(numbers), numbers, np.nan)


def read_times(texts: Sequence[str]) -> Floats | None:
    """None unless all are in ISO 8601, or epoch seconds or milliseconds."""
    try:
        moments = map(datetime.fromisoformat, texts)
        return np.array([(m if m.tzinfo else m.replace(tzinfo=UTC)).timestamp() for m in moments])
    except ValueError:
        if not all(map(re.compile(r"\d{9,13}(\.\d+)?").fullmatch, texts)):
            return None
    numbers = np.array(texts, np.float64)
    return np.where(numbers < _MILLISECONDS_FROM, numbers, numbers / 1000)


def _number(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        plain = _DECORATION.sub("", text).replace("\u2212", "-")
    if plain.startswith("(") and plain.endswith(")"):
        plain = f"-{plain[1:-1]}"
    if _WITH_POINT.fullmatch(digits := plain.removesuffix("%")):
        return float(digits.replace(",", "")) / (1 if digits == plain else 100)
    return _WORDS.get(text.lower(), math.nan)
