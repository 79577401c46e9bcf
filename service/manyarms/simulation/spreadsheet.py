"""Reads past tests from a CSV file, however a spreadsheet saved it."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from charset_normalizer import from_bytes

from manyarms.simulation.audiences import Population
from manyarms.strategies.arrays import Floats

COLUMNS = ("test_id", "arm", "impressions", "clicks")

_Counts = defaultdict[tuple[tuple[str, ...], str], Floats]
"""Impressions and clicks, by audience and arm."""

# Counts are whole, so a mark before exactly three digits can only separate thousands,
# unless an exponent follows.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.'\u2019\s])\d{3}(\1\d{3})*(?![\deE])")
_TOTAL = re.compile(r"(grand |sub)?totals?", re.IGNORECASE)


def read_tests(data: bytes) -> list[Floats]:
    """Each test's click rates. Rows for the same arm add up. A `ValueError` names any fault."""
    return [population.rates[0] for population in read_populations(data, ())]


def read_populations(data: bytes, attributes: Sequence[str]) -> list[Population]:
    """Like `read_tests`, with an audience for each combination of the `attributes` columns."""
    tests: defaultdict[str, _Counts]
    tests = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    totals: Counter[str] = Counter()
    columns = (*COLUMNS, *map(_column_name, attributes))
    for line, (test, arm, *cells) in _records(str(from_bytes(data).best() or ""), columns):
        if _TOTAL.fullmatch(test) or (_TOTAL.fullmatch(arm) and not test):
            continue
        if not test or not arm:
            raise ValueError(f"Line {line} needs both a test_id and an arm.")
        impressions, clicks = (_count(cell, line) for cell in cells[:2])
        if clicks > impressions:
            raise ValueError(f"Line {line} has {clicks} clicks on only {impressions} impressions.")
        if _TOTAL.fullmatch(arm):
            totals[test] += impressions
        else:
            tests[test][tuple(cells[2:]), arm] += impressions, clicks
    if not tests:
        raise ValueError("There are no rows below the header.")
    for test, counts in tests.items():
        if 0 < totals[test] < sum(impressions for impressions, _ in counts.values()):
            raise ValueError(
                f"Test {test!r} has a total that is less than its arms add up to. "
                "If that row is an arm, rename it."
            )
    return [_population(test, counts, attributes) for test, counts in tests.items()]


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.lower())


def _records(text: str, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """The line number and the wanted cells of each row of data."""
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
        )
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error:
            continue
        for index, (_, cells) in enumerate(rows):
            names = [_column_name(cell) for cell in cells]
            if set(columns) <= set(names):
                return _below_header(rows[index + 1 :], cells, [names.index(n) for n in columns])
    raise ValueError(
        f"No row names the columns {', '.join(columns)}. Save the sheet as CSV with them."
    )


def _below_header(
    rows: list[tuple[int, list[str]]], header: list[str], positions: list[int]
) -> Iterator[tuple[int, list[str]]]:
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise ValueError(
                f"Line {line} has more cells than the header. Quote any that hold a separator."
            )
        padded = cells + [""] * len(header)
        record = [padded[position] for position in positions]
        if any(record) and cells != header:
            yield line, record


def _count(cell: str, line: int) -> int:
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
        raise ValueError(f"Test {test!r} has only one arm. Add its others, or remove it.")
    table = np.array([[counts[audience, arm] for arm in arms] for audience in audiences])
    shown, clicks = table[..., 0], table[..., 1]
    if not shown.all():
        line, column = np.argwhere(shown == 0)[0]
        among = f" among {', '.join(audiences[line])}" if attributes else ""
        raise ValueError(
            f"Arm {arms[column]!r} of test {test!r} has no impressions{among}, so no rate. "
            "Remove it."
        )
    contexts = [dict(zip(attributes, audience, strict=True)) for audience in audiences]
    return Population(contexts, shown.sum(axis=1) / shown.sum(), clicks / shown)
