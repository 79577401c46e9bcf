"""Reads the service's export, or any CSV with an arm, its probability, a reward and context."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from manyarms.progress import Progress, no_progress
from manyarms.schemas.fields import MAX_ARMS, MAX_REWARD
from manyarms.simulation.replay.attributes import as_context, as_feature, sort_out
from manyarms.simulation.replay.columns import Columns
from manyarms.simulation.replay.log import Column, Log
from manyarms.simulation.replay.numbers import read_numbers, read_times
from manyarms.simulation.sheets import WESTERN, Sheet, column_name
from manyarms.strategies.arrays import Flags, Floats, Indices

REQUIRED = ("arm", "probability", "reward")
COLUMNS = (*REQUIRED, "time", "user_id")

_OF_EXPORT = ("decision_id", "plays", "slot")
_PREFIX = "context."
_LEAST_PROBABILITY = 1e-30
_WEEK = 7 * 86_400

Note = Callable[[str], None]


def read_log(
    data: bytes,
    headings: Mapping[str, str] | None = None,
    context: Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    note: Note = lambda _: None,
    progress: Progress = no_progress,
) -> Log:
    """A `ValueError` names any fault, and `note` is told what had to be assumed.

    `headings` has the file's own names for `COLUMNS`. Unless `context` or `features` name some,
    the attributes are an export's context, or all the other columns of another file.
    """
    names = {name: name for name in COLUMNS} | dict(headings or {})
    advice = f"say which of its columns are {', '.join(REQUIRED)}, as in --column 'arm=Item'."
    sheet = Sheet(data, [names[name] for name in (*REQUIRED, *(headings or ()))], advice, WESTERN)
    present = set(map(column_name, sheet.header))
    at = {name: sheet.position(own) for name, own in names.items() if column_name(own) in present}
    is_export = present.issuperset(_OF_EXPORT)
    if is_export:
        at |= {name: sheet.position(name) for name in ("plays", "slot")}
    if is_given := context is not None or features is not None:
        given = (*(context or ()), *(features or ()))
        attributes = {name: _position_of_attribute(sheet, name) for name in given}
        if len(set(attributes.values()) - set(at.values())) < len(given):
            raise ValueError("Each column can be only one of the log's own, context or a feature.")
    else:
        attributes = {
            name.removeprefix(_PREFIX): place
            for place, name in enumerate(sheet.header)
            if name and place not in at.values() and (name.startswith(_PREFIX) or not is_export)
        }
    with progress("Reading", sheet.line_count) as advance:
        last = max(at[name] for name in REQUIRED)
        columns = Columns(sheet, {*at.values(), *attributes.values()}, last, advance)
    _keep_decisions(columns, at, note)
    probabilities, rewards, mark = _amounts(columns, at, note)
    order, times = _in_order(columns, at, rewards, note)

    def ordered(position: int) -> Column:
        return Column(columns[position].codes[order], columns[position].values)

    found = {name: ordered(position) for name, position in attributes.items()}
    if is_given:
        categories = {name: as_context(found[name]) for name in context or ()}
        quantities = {name: as_feature(found[name], mark) for name in features or ()}
    else:
        categories, quantities = sort_out(found, mark)
        if (categories or quantities) and not is_export:
            note(
                "The other columns are read as what was known before each decision. If one was "
                "not, name the rest with --context and --features."
            )
    users = _users(ordered(at["user_id"])) if "user_id" in at else None
    amounts = probabilities[order], rewards[order]
    return Log(ordered(at["arm"]), *amounts, times, categories, quantities, users)


def _position_of_attribute(sheet: Sheet, name: str) -> int:
    return sheet.position(_PREFIX + name if _PREFIX + name in sheet.header else name)


def _keep_decisions(columns: Columns, at: Mapping[str, int], note: Note) -> None:
    no_arm, undrawn = columns.has(at["arm"], ""), columns.has(at["probability"], "")
    kept = ~(no_arm & undrawn & columns.has(at["reward"], ""))
    reasons: dict[str, Flags] = {}
    if "plays" in at:
        reasons["are observations, or sums of pruned decisions"] = undrawn
        reasons["are excluded, or have no reward yet"] = columns.has(at["plays"], "0")
        reasons["are below the top slot of a ranking"] = ~columns.has(at["slot"], "0")
    else:
        reasons["have no arm and no probability"] = no_arm & undrawn
        named = columns.has(at["arm"], "Total", "TOTAL", "total", "Grand Total")
        reasons["are totals"] = named & (named.sum() == 1)
    for reason, rows in reasons.items():
        if (left_out := rows & kept).any():
            first = columns.lines[left_out.argmax()]
            note(f"Rows that {reason} are left out: {left_out.sum():,}, from line {first}.")
            kept &= ~rows
    if (no_arm & kept).any():
        columns.refuse(at["arm"], no_arm & kept, "where an arm belongs.")
    if not kept.any():
        raise ValueError("There are no decisions below the header.")
    if not kept.all():
        columns.keep(kept.nonzero()[0])
    if len(columns[at["arm"]].values) > MAX_ARMS:
        raise ValueError(f"There are more than {MAX_ARMS:,} arms.")


def _amounts(columns: Columns, at: Mapping[str, int], note: Note) -> tuple[Floats, Floats, str]:
    """The probabilities, the rewards and the decimal mark, which the probabilities give away."""
    chances, earned = columns[at["probability"]], columns[at["reward"]]
    joined = "".join(chances.values)
    marks = [mark for mark in ",." if mark in joined][:1] or [".", ","]
    probabilities = read_numbers(chances.values, marks[0])[chances.codes]
    if (faulty := ~((probabilities >= _LEAST_PROBABILITY) & (probabilities <= 1))).any():
        columns.refuse(at["probability"], faulty, "where a number above 0 and up to 1 belongs.")
    readings = {mark: read_numbers(earned.values, mark)[earned.codes] for mark in marks}
    mark = min(marks, key=lambda each: np.isnan(readings[each]).sum())
    rewards, empty = readings[mark], columns.has(at["reward"], "")
    if (faulty := ~(np.abs(rewards) <= MAX_REWARD) & ~empty).any():
        columns.refuse(at["reward"], faulty, f"where a number such as 12{mark}5 belongs.")
    for other in readings.values():
        if not np.isnan(other[~empty]).any() and (faulty := (other != rewards) & ~empty).any():
            advice = "which can be read in two ways. Save it without thousands separators."
            columns.refuse(at["reward"], faulty, advice)
    if empty.any():
        note(f"Empty rewards are read as 0: {empty.sum():,}.")
    return probabilities, np.where(empty, 0.0, rewards), mark


def _in_order(
    columns: Columns, at: Mapping[str, int], rewards: Floats, note: Note
) -> tuple[Indices, Floats]:
    """The rows in the order in which a strategy should meet them, and their times."""
    order, times = np.arange(len(columns)), np.linspace(0, _WEEK, len(columns))
    if "time" in at:
        codes, texts = columns[at["time"]]
        if (moments := read_times(texts)) is None:
            note("The times are not all like 2026-01-31 14:00, so the rows keep their order.")
        else:
            order = moments[codes].argsort(kind="stable")
            times = moments[codes[order]]
    if _is_sorted(columns[at["arm"]].codes[order]) or _is_sorted(rewards[order]):
        note(
            "The rows are sorted by arm or reward, which would mislead a strategy, so are shuffled."
        )
        order = np.random.default_rng(0).permutation(order)
    return order, times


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
