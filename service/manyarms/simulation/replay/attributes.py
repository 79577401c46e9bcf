"""Decides which columns of a log are context, and which are features."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from manyarms.contextual import MAX_ATTRIBUTES
from manyarms.schemas.fields import MAX_CONTEXT
from manyarms.simulation.replay.log import Column
from manyarms.simulation.replay.numbers import read_numbers

# So few numbers may as well be codes, and lose nothing as categories.
_MOST_CODES = 8
_MISSING = frozenset(["", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"])


def as_context(column: Column) -> Column:
    return Column(column.codes, [each or None for each in column.values])


def as_feature(column: Column, mark: str) -> Column:
    """Numbers if it has nothing else. Otherwise texts, and the lists that the export writes."""
    values: Sequence[Any] = _numbers(column, mark) or list(map(_categories, column.values))
    return Column(column.codes, values)


def sort_out(
    columns: Mapping[str, Column], mark: str
) -> tuple[dict[str, Column], dict[str, Column]]:
    """The context and the features. Columns that are constant, or hold ids, are in neither."""
    context: dict[str, Column] = {}
    features: dict[str, Column] = {}
    for name, column in columns.items():
        size = len(column.values)
        is_quantity = size > _MOST_CODES and _numbers(column, mark) is not None
        if size == 1 or (not is_quantity and size > max(len(column.codes) / 2, _MOST_CODES)):
            continue
        has_lists = any(isinstance(_categories(each), list) for each in column.values)
        if not (is_quantity or has_lists) and len(context) < MAX_ATTRIBUTES:
            context[name] = as_context(column)
        else:
            features[name] = as_feature(column, mark)
    if len(features) > MAX_CONTEXT:
        raise ValueError(f"Name at most {MAX_CONTEXT} of the columns with --features.")
    return context, features


def _numbers(column: Column, mark: str) -> list[float | None] | None:
    numbers = read_numbers(column.values, mark)
    gaps = np.isnan(numbers).nonzero()[0].tolist()
    if any(column.values[at].lower() not in _MISSING for at in gaps):
        return None
    values: list[float | None] = numbers.tolist()
    for at in gaps:
        values[at] = None
    return values


def _categories(text: str) -> str | list[str] | None:
    if text.startswith("["):
        with suppress(ValueError, RecursionError):
            return [str(each) for each in json.loads(text)]
    return text or None
