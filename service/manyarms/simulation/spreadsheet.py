"""Reads past tests from a CSV file, however a spreadsheet saved it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from manyarms.simulation.audiences import Population
from manyarms.simulation.sheets import Sheet
from manyarms.simulation.totals import Label, find_totals, is_named
from manyarms.strategies.arrays import Floats

COLUMNS = ("test_id", "arm", "impressions", "clicks")

_Counts = defaultdict[tuple[tuple[str, ...], str], Floats]
"""Impressions and clicks, by audience and arm."""

# Counts are whole, so a mark before exactly three digits can only separate thousands,
# unless an exponent follows.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.'\u2019\s])\d{3}(\1\d{3})*(?![\deE])")
# Ad platforms write a count of 0 as an empty cell or as dashes.
_NOTHING = re.compile(r"[-\u2013\u2014]*")


class _Row(NamedTuple):
    line: int
    label: Label
    audience: tuple[str, ...]
    counts: Floats


def read_tests(data: bytes) -> list[Floats]:
    """Each test's click rates. Rows for the same arm add up. A `ValueError` names any fault."""
    return [population.rates[0] for population in read_populations(data, ())]


def read_populations(
    data: bytes,
    attributes: Sequence[str],
    headings: Mapping[str, str] | None = None,
    note: Callable[[str], None] = lambda _: None,
) -> list[Population]:
    """Like `read_tests`, with an audience for each combination of the `attributes` columns.

    `headings` has the file's own names for `COLUMNS`. `note` is told what had to be assumed.
    """
    columns = [*((headings or {}).get(name, name) for name in COLUMNS), *attributes]
    rows = [_row(line, cells, note) for line, cells in _records(data, columns)]
    arms = _arms(rows, note)
    tests: defaultdict[str, _Counts] = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for row in rows:
        if row.label in arms:
            test, arm = row.label
            tests[test][row.audience, arm] += row.counts
    if not tests:
        raise ValueError("There are no rows with impressions below the header.")
    return [_population(test, counts, attributes) for test, counts in tests.items()]


def _row(line: int, cells: list[str], note: Callable[[str], None]) -> _Row:
    test, arm, shown, clicked, *audience = cells
    impressions, clicks = _count(shown, line), _count(clicked, line)
    if clicks > impressions and is_named((test, arm)):
        raise ValueError(f"Line {line} has {clicks} clicks on only {impressions} impressions.")
    if impressions and _NOTHING.fullmatch(clicked):
        note(f"Line {line} gives no clicks, which is read as 0.")
    return _Row(line, (test, arm), tuple(audience), np.array([impressions, clicks], np.float64))


def _arms(rows: Sequence[_Row], note: Callable[[str], None]) -> set[Label]:
    """Leaves out the totals, and the arms that were never shown."""
    counts: defaultdict[Label, Floats] = defaultdict(lambda: np.zeros(2))
    lines: dict[Label, int] = {}
    for row in rows:
        counts[row.label] += row.counts
        lines.setdefault(row.label, row.line)
    totals = find_totals({label: each for label, each in counts.items() if each[0]})
    tests: defaultdict[str, list[Label]] = defaultdict(list)
    for label, line in lines.items():
        if label in totals:
            note(f"Line {line} is left out as a total of other rows, with any of the same name.")
        elif not counts[label][0]:
            note(f"Line {line} is left out, since it has no impressions.")
        elif is_named(label):
            tests[label[0]].append(label)
        else:
            raise ValueError(
                f"Line {line} needs both a test_id and an arm, since it is less than the arms add "
                "up to and so no total. If that row is an arm, rename it."
            )
    for arms in tests.values():
        whole = np.sum([counts[label] for label in arms], axis=0)
        for label in (arms[0], arms[-1]):
            if len(arms) > 2 and (2 * counts[label] >= whole).all():
                note(
                    f"Line {lines[label]} is read as an arm, though {label[1]!r} has as much as "
                    "all others together. If it is a total, remove it."
                )
    return {label for arms in tests.values() for label in arms}


def _records(data: bytes, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """The line number and the wanted cells of each row of data."""
    advice = f"say which of its columns are {', '.join(COLUMNS)}, as in --column 'arm=Ad name'."
    sheet = Sheet(data, columns, advice)
    positions = list(map(sheet.position, columns))
    shown, last = positions[COLUMNS.index("impressions")], max(positions[: len(COLUMNS)])

    def is_cut(cells: list[str]) -> bool:
        return shown < len(cells) <= last and bool(cells[shown].strip())

    for line, cells in sheet.rows(is_cut):
        if any(record := [cells[position].strip() for position in positions]):
            yield line, record


def _count(cell: str, line: int) -> int:
    if _NOTHING.fullmatch(cell):
        return 0
    plain = cell
    if grouped := _THOUSANDS.match(cell):
        plain = re.sub(r"\D", "", grouped[0]) + cell[grouped.end() :]
    try:
        count = float(plain.replace(",", "."))
    except ValueError:
        count = np.nan
    if not (count.is_integer() and count >= 0):
        raise ValueError(f"Line {line} has {cell!r} where a whole number of 0 or more belongs.")
    return int(count)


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
