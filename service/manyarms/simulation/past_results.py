"""Reads the impressions and clicks of past tests, for `simulate --data`."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from manyarms.arrays import Flags, Floats
from manyarms.simulation.csv_table import BLANK, TOTAL, CsvTable, Note
from manyarms.simulation.workloads import Population

REQUIRED = ("arm", "impressions", "clicks")
COLUMNS = ("test_id", *REQUIRED)

_Label = tuple[str, str]
"""A row's test and arm."""
_Counts = defaultdict[tuple[tuple[str, ...], str], Floats]
"""Impressions and clicks, by audience and arm."""

# An amount of money or a percentage means that the wrong column was named.
_COUNT = re.compile(r"[\d\s.,'\u2019eE+]+")


def read_populations(
    data: bytes,
    attributes: Sequence[str],
    headings: Mapping[str, str] | None = None,
    note: Note = lambda _: None,
) -> list[Population]:
    """Each test, with an audience for each combination of the `attributes` columns.

    Rows for the same arm add up. A `ValueError` names any fault.
    """
    table = CsvTable(data, REQUIRED, headings or {}, note)
    context = {f"context.{name}": table.position(name) for name in attributes}
    table.load(table.positions(COLUMNS) | context)
    cells = {name: [texts[at] for at in codes] for name, (codes, texts) in table.columns.items()}
    if "test_id" not in cells:
        note("All rows are read as one test. If there are more, add --column 'test_id=Ad group'.")
    labels = list(zip(cells.get("test_id", ["1"] * len(table.lines)), cells["arm"], strict=True))
    counts = np.stack([_counts(table, "impressions"), _counts(table, "clicks")], axis=1)
    tests: defaultdict[str, _Counts] = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for row in _arm_rows(table, labels, counts).nonzero()[0]:
        test, arm = labels[row]
        tests[test][tuple(cells[name][row] for name in context), arm] += counts[row]
    if not tests:
        raise ValueError("There are no rows with impressions below the header.")
    return [_population(test, sums, attributes) for test, sums in tests.items()]


def _counts(table: CsvTable, name: str) -> Floats:
    """Counts are whole, so "1.000" is a thousand: the larger of its two whole readings."""
    column = table.columns[name]
    readings = np.array([column.numbers("."), column.numbers(",")])
    counts: Floats = np.where(readings % 1 == 0, readings, -1).max(axis=0)
    faulty = ~column.is_blank() & ((counts < 0) | ~column.matches(_COUNT.fullmatch))
    table.refuse(name, faulty, "where a whole number of 0 or more belongs.")
    return counts.clip(0)


def _arm_rows(table: CsvTable, labels: Sequence[_Label], counts: Floats) -> Flags:
    """Which rows are of arms that were shown, and not totals."""
    sums: defaultdict[_Label, Floats] = defaultdict(lambda: np.zeros(2))
    for label, row in zip(labels, counts, strict=True):
        sums[label] += row
    totals = _totals({label: row for label, row in sums.items() if row[0]})
    is_total = np.array([label in totals for label in labels], np.bool_)
    is_shown = np.array([sums[label][0] > 0 for label in labels], np.bool_)
    is_named = np.array(list(map(_is_named, labels)), np.bool_)
    is_arm, (impressions, clicks) = is_shown & ~is_total, counts.T
    table.refuse("clicks", is_named & (clicks > impressions), "which is more than its impressions.")
    if (nameless := is_arm & ~is_named).any():
        raise ValueError(
            f"Line {table.lines[nameless][0]} needs both a test_id and an arm, since it is less "
            "than the arms add up to and so no total. If that row is an arm, rename it."
        )
    table.remark(is_total, "is left out as a total of other rows.")
    table.remark(~is_shown, "is left out, since it has no impressions.")
    no_clicks = table.columns["clicks"].is_blank() & (impressions > 0)
    table.remark(is_arm & no_clicks, "gives no clicks, which is read as 0.")

    tests = _by_test({label: row for label, row in sums.items() if row[0] and label not in totals})
    large = {label for arms in tests.values() for label in _large_ends(arms)}
    table.remark(
        np.array([label in large for label in labels], np.bool_),
        "is read as an arm, though it has as much as all others. If it is a total, remove it.",
    )
    spellings = Counter((test, arm.casefold()) for test, arm in sums)
    table.remark(
        is_arm & np.array([spellings[test, arm.casefold()] > 1 for test, arm in labels], np.bool_),
        "is read as an arm of its own, though only capitals set it apart from another.",
    )
    return is_arm


def _is_named(label: _Label) -> bool:
    return all(name.strip(BLANK) and not TOTAL.fullmatch(name) for name in label)


def _by_test(sums: Mapping[_Label, Floats]) -> dict[str, dict[_Label, Floats]]:
    tests: defaultdict[str, dict[_Label, Floats]] = defaultdict(dict)
    for label in filter(_is_named, sums):
        tests[label[0]][label] = sums[label]
    return tests


def _totals(sums: Mapping[_Label, Floats]) -> set[_Label]:
    """Finds totals by arithmetic, since their labels differ by platform and language."""
    tests = _by_test(sums)
    totals = {label for rows in tests.values() for label in _totals_of_test(rows)}
    test_sums = {
        test: np.sum([rows[label] for label in rows if label not in totals], axis=0)
        for test, rows in tests.items()
        if len(rows) > 1
    }
    if not test_sums:
        return totals
    whole = np.sum(list(test_sums.values()), axis=0)
    exact = {tuple(row) for row in (*test_sums.values(), whole)}
    for label, row in sums.items():
        test, _ = label
        # A total may also count arms that the report leaves out.
        covers = not _is_named(label) and row[0] >= test_sums.get(test, whole)[0]
        if covers or (test not in test_sums and tuple(row) in exact):
            totals.add(label)
    return totals


def _totals_of_test(rows: Mapping[_Label, Floats]) -> list[_Label]:
    """A row that is the exact sum of all smaller ones, and any wider totals, as of the account.

    Totals stand above or below the arms, never between them.
    """
    places = {label: place for place, label in enumerate(rows)}
    by_size = sorted(rows, key=lambda label: rows[label][0])
    sizes = np.array([rows[label] for label in by_size])
    sums = sizes.cumsum(axis=0)
    for count in range(2, len(rows)):
        if (sizes[count] == sums[count - 1]).all() and (sizes[count:] >= sizes[count]).all():
            arms = [places[label] for label in by_size[:count]]
            if max(arms) - min(arms) == count - 1:
                return by_size[count:]
    return []


def _large_ends(arms: Mapping[_Label, Floats]) -> list[_Label]:
    """The first or last of three or more arms, if it has as much as the others together."""
    labels, whole = list(arms), np.sum(list(arms.values()), axis=0)
    ends = (labels[0], labels[-1]) if len(labels) > 2 else ()
    return [label for label in ends if (2 * arms[label] >= whole).all()]


def _population(test: str, counts: _Counts, attributes: Sequence[str]) -> Population:
    audiences = list(dict.fromkeys(audience for audience, _ in counts))
    arms = list(dict.fromkeys(arm for _, arm in counts))
    if len(arms) < 2:
        raise ValueError(
            f"Test {test!r} has only one arm that was shown. Add its others, or remove it."
        )
    table = np.array([[counts[audience, arm] for arm in arms] for audience in audiences])
    shown, clicks = table[..., 0], table[..., 1]
    if not shown.all():
        line, column = np.argwhere(shown == 0)[0]
        raise ValueError(
            f"Arm {arms[column]!r} of test {test!r} has no impressions among "
            f"{', '.join(audiences[line])}, so no rate. Remove it."
        )
    contexts = [dict(zip(attributes, audience, strict=True)) for audience in audiences]
    return Population(contexts, shown.sum(axis=1) / shown.sum(), clicks / shown)
