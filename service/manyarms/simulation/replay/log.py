"""Logged decisions, read from the service's export or any CSV of arms, chances and rewards."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from manyarms.arrays import Floats, Indices
from manyarms.durations import WEEK
from manyarms.models.contextual.segments import MAX_ATTRIBUTES
from manyarms.progress import Progress, no_progress
from manyarms.schemas.fields import MAX_ARMS, MAX_CONTEXT, MAX_REWARD
from manyarms.simulation.csv_table import TOTAL, Column, CsvTable, Note, column_name, read_numbers

REQUIRED = ("arm", "probability", "reward")
COLUMNS = (*REQUIRED, "time", "user_id")

_CONTEXT, _METRIC = "context.", "metric."
# Given more encodings to choose from, the detector takes € or £ for a letter.
_ENCODINGS = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252")
# Keeps the squares of the weights 1/p far from overflow.
_LEAST_PROBABILITY = 1e-30
# Read as seconds, this would be in the year 5138.
_MILLISECONDS_FROM = 1e11
# So few numbers may as well be codes, and lose nothing as categories.
_MOST_CODES = 8
_MISSING = frozenset(["", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"])
# A judgement: an arm that was open to so few of the visitors could not be estimated anyway.
_SHARE_OF_A_TYPO = 0.05


@dataclass(frozen=True)
class Log:
    """In the order in which the decisions were made. A missing attribute is None."""

    arms: Column
    probabilities: Floats
    rewards: Floats
    times: Floats
    """In epoch seconds."""
    context: Mapping[str, Column] = field(default_factory=dict)
    features: Mapping[str, Column] = field(default_factory=dict)
    users: Indices | None = None
    """Rows with the same number are of one visitor."""

    def __len__(self) -> int:
        return len(self.rewards)

    @cached_property
    def is_binary(self) -> bool:
        return bool(np.isin(self.rewards, (0, 1)).all())

    def inverted(self) -> "Log":
        """With rewards that are higher where these are lower, and binary if these are."""
        return replace(self, rewards=1 - self.rewards if self.is_binary else -self.rewards)


def read_log(
    data: bytes,
    headings: Mapping[str, str] | None = None,
    context: Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    note: Note = lambda _: None,
    progress: Progress = no_progress,
) -> Log:
    """`headings` has the file's own names for `COLUMNS`. A `ValueError` names any fault.

    Unless `context` or `features` name some, the attributes are an export's context, or all the
    other columns of another file.
    """
    table = CsvTable(data, REQUIRED, headings or {}, note, _ENCODINGS)
    is_export = _is_export(table)
    own = table.positions((*COLUMNS, "plays", "slot") if is_export else COLUMNS)
    if is_export and "plays" not in own:
        own |= table.positions(["excluded"])
    if is_given := context is not None or features is not None:
        given = (*(context or ()), *(features or ()))
        attributes = {name: _position_of_attribute(table, name) for name in given}
        if len(set(attributes.values()) - set(own.values())) < len(given):
            raise ValueError("Each column can be only one of the log's own, context or a feature.")
    else:
        attributes = _default_attributes(table, own, is_export)
    table.load(own | {_CONTEXT + name: at for name, at in attributes.items()}, progress)
    _keep_decisions(table, is_export)
    probabilities, rewards, mark = _amounts(table)
    _merge_typos(table, probabilities)
    order, times = _in_order(table, rewards)
    columns = {name: Column(codes[order], texts) for name, (codes, texts) in table.columns.items()}
    found = {name: columns[_CONTEXT + name] for name in attributes}
    if is_given:
        categories = {name: _as_context(found[name]) for name in context or ()}
        quantities = {name: _as_feature(found[name], mark) for name in features or ()}
    else:
        categories, quantities = _context_and_features(found, mark)
        if (categories or quantities) and not is_export:
            note(
                "The other columns are read as what was known before each decision. If one was "
                "not, name the rest with --context and --features."
            )
    users = _users(columns["user_id"]) if "user_id" in columns else None
    amounts = probabilities[order], rewards[order]
    return Log(columns["arm"], *amounts, times, categories, quantities, users)


def _is_export(table: CsvTable) -> bool:
    """Whether it has enough of the export's columns, of which people delete some."""
    own = table.positions(("decision_id", "plays", "slot", "excluded"))
    has_prefix = any(name.lower().startswith((_CONTEXT, _METRIC)) for name in table.header)
    return own.keys() >= {"plays", "slot"} or len(own) >= (1 if has_prefix else 3)


def _position_of_attribute(table: CsvTable, name: str) -> int:
    return table.position(name if table.find(_CONTEXT + name) is None else _CONTEXT + name)


def _default_attributes(table: CsvTable, own: Mapping[str, int], is_export: bool) -> dict[str, int]:
    """A metric is never one, since it is known only after the decision."""
    attributes = {}
    for position, heading in enumerate(table.header):
        name = column_name(heading)
        if name and position not in own.values() and not name.startswith(_METRIC):
            if name.startswith(_CONTEXT):
                attributes[heading[len(_CONTEXT) :]] = position
            elif not is_export:
                attributes[heading] = position
    return attributes


def _keep_decisions(table: CsvTable, is_export: bool) -> None:
    is_total = table.columns["arm"].matches(TOTAL.fullmatch)
    # An arm that is really called "Total" has more than one row.
    is_total &= is_total.sum() == 1
    if (no_arm := table.columns["arm"].is_blank()).any():
        for rewards in map(table.columns["reward"].numbers, ".,"):
            if whole := np.nansum(rewards[~no_arm]):
                is_total |= no_arm & np.isclose(rewards, whole)
    table.leave_out(is_total, "as a total")
    undrawn = table.columns["probability"].is_empty()
    if is_export:
        table.leave_out(undrawn, "as an observation, or a sum of pruned decisions")
    else:
        table.leave_out(undrawn & table.columns["arm"].is_empty(), "for want of an arm")
    for name, test, reason in (
        ("plays", np.equal, "as excluded, or without a reward yet"),
        ("excluded", np.greater, "as excluded"),
        ("slot", np.greater, "as a lower slot of a ranking"),
    ):
        if column := table.columns.get(name):
            table.leave_out(test(np.fmin(column.numbers("."), column.numbers(",")), 0), reason)
    table.refuse("arm", table.columns["arm"].is_empty(), "where an arm belongs.")
    if not len(table.lines):
        raise ValueError("There are no decisions below the header.")
    if len(table.columns["arm"].values) > MAX_ARMS:
        raise ValueError(f"There are more than {MAX_ARMS:,} arms.")


def _amounts(table: CsvTable) -> tuple[Floats, Floats, str]:
    """The probabilities, the rewards and the decimal mark, which the probabilities give away."""
    chances, earned = table.columns["probability"], table.columns["reward"]
    joined = "".join(chances.values)
    marks = [mark for mark in ",." if mark in joined][:1] or [".", ","]
    probabilities = chances.numbers(marks[0])
    faulty = ~((probabilities >= _LEAST_PROBABILITY) & (probabilities <= 1))
    table.refuse("probability", faulty, "where a number above 0 and up to 1 belongs.")
    readings = {mark: np.where(earned.is_empty(), 0.0, earned.numbers(mark)) for mark in marks}
    mark = min(marks, key=lambda mark: np.isnan(readings[mark]).sum())
    rewards = readings[mark]
    faulty = ~(np.abs(rewards) <= MAX_REWARD)
    table.refuse("reward", faulty, f"where a number such as 12{mark}5 belongs.")
    for other in readings.values():
        if not np.isnan(other).any():
            advice = "which can be read in two ways. Save it without thousands separators."
            table.refuse("reward", other != rewards, advice)
    table.remark(earned.is_empty(), "has an empty reward, which is read as 0.")
    return probabilities, rewards, mark


def _merge_typos(table: CsvTable, probabilities: Floats) -> None:
    """Reads a stray "Boots" as "boots". Two common spellings may be what is being tested.

    The sum of 1/p over an arm's rows estimates the number of visitors to whom it was open.
    """
    codes, keys = table.columns["arm"]
    reach, meant = np.bincount(codes, 1 / probabilities), np.arange(len(keys))
    spellings = defaultdict[str, list[int]](list)
    for code in np.argsort(-reach, kind="stable").tolist():
        spellings[keys[code].casefold()].append(code)
    for usual, *others in spellings.values():
        for other in others:
            if reach[other] < _SHARE_OF_A_TYPO * reach[usual]:
                meant[other] = usual
                table.remark(codes == other, f"has {keys[other]!r}, read as {keys[usual]!r}.")
            else:
                table.note(f"{keys[other]!r} and {keys[usual]!r} are read as two arms.")
    kept, renumbered = np.unique(meant, return_inverse=True)
    table.columns["arm"] = Column(renumbered[codes], [keys[code] for code in kept])


def _in_order(table: CsvTable, rewards: Floats) -> tuple[Indices, Floats]:
    """The rows in the order in which a strategy should meet them, and their times."""
    order, times = np.arange(len(rewards)), np.linspace(0, WEEK, len(rewards))
    if "time" in table.columns:
        codes, texts = table.columns["time"]
        if (moments := _read_times(texts)) is None:
            table.note("The times are not all like 2026-01-31 14:00, so the rows keep their order.")
        else:
            order = moments[codes].argsort(kind="stable")
            times = moments[codes[order]]
    if _is_sorted(table.columns["arm"].codes[order]) or _is_sorted(rewards[order]):
        table.note("The rows are shuffled, since sorting by arm or reward misleads a strategy.")
        order = np.random.default_rng(0).permutation(order)
    return order, times


def _read_times(texts: Sequence[str]) -> Floats | None:
    """None unless all are in ISO 8601, or epoch seconds or milliseconds."""
    try:
        moments = map(datetime.fromisoformat, texts)
        return np.array([(m if m.tzinfo else m.replace(tzinfo=UTC)).timestamp() for m in moments])
    except ValueError:
        if not all(map(re.compile(r"\d{9,13}(\.\d+)?").fullmatch, texts)):
            return None
    numbers = np.array(texts, np.float64)
    return np.where(numbers < _MILLISECONDS_FROM, numbers, numbers / 1000)


def _is_sorted(values: Floats | Indices) -> bool:
    """Whether equal values, of which there are many, all stand together."""
    changes = int(np.count_nonzero(np.diff(values)))
    return 0 < changes < len(values) / 2 and changes + 1 == len(np.unique(values))


def _users(column: Column) -> Indices | None:
    """None if nobody has two rows. Each row without a user is somebody else's."""
    codes = column.codes
    if "" in column.values:
        own = len(column.values) + np.arange(len(codes))
        codes = np.where(codes == column.values.index(""), own, codes)
    return codes if np.bincount(codes).max() > 1 else None


def _as_context(column: Column) -> Column:
    return Column(column.codes, [text or None for text in column.values])


def _as_feature(column: Column, mark: str) -> Column:
    """Numbers if it has nothing else. Otherwise texts, and the lists that the export writes."""
    return Column(column.codes, _numbers(column, mark) or list(map(_categories, column.values)))


def _context_and_features(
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
        has_lists = any(isinstance(_categories(text), list) for text in column.values)
        if not (is_quantity or has_lists) and len(context) < MAX_ATTRIBUTES:
            context[name] = _as_context(column)
        else:
            features[name] = _as_feature(column, mark)
    if len(features) > MAX_CONTEXT:
        raise ValueError(f"Name at most {MAX_CONTEXT} of the columns with --features.")
    return context, features


def _numbers(column: Column, mark: str) -> list[float | None] | None:
    numbers = read_numbers(column.values, mark)
    gaps = np.isnan(numbers).nonzero()[0].tolist()
    if any(column.values[at].lower() not in _MISSING for at in gaps):
        return None
    return [None if math.isnan(number) else number for number in numbers.tolist()]


def _categories(text: str) -> str | list[str] | None:
    if text.startswith("["):
        with suppress(ValueError, RecursionError):
            return [str(item) for item in json.loads(text)]
    return text or None
