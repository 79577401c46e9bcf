"""Reads past tests from a CSV file, however a spreadsheet saved it."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from charset_normalizer import from_bytes

from manyarms.strategies.arrays import Floats

COLUMNS = ("test_id", "arm", "impressions", "clicks")

# Counts are whole, so a mark before exactly three digits can only separate thousands.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.'\u2019\s])\d{3}(\1\d{3})*(?!\d)")
_TOTAL = re.compile(r"(grand |sub)?totals?", re.IGNORECASE)


def read_tests(data: bytes) -> list[Floats]:
    """Each test's click rates. Rows for the same arm add up. A `ValueError` names any fault."""
    tests: defaultdict[str, defaultdict[str, Floats]]
    tests = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for line, (test, arm, *counts) in _records(str(from_bytes(data).best() or "")):
        if _TOTAL.fullmatch(test) or _TOTAL.fullmatch(arm):
            continue
        if not test or not arm:
            raise ValueError(f"Line {line} needs both a test_id and an arm.")
        impressions, clicks = (_count(cell, line) for cell in counts)
        if clicks > impressions:
            raise ValueError(f"Line {line} has {clicks} clicks on only {impressions} impressions.")
        tests[test][arm] += impressions, clicks
    if not tests:
        raise ValueError("There are no rows below the header.")
    return [_rates(test, arms) for test, arms in tests.items()]


def _records(text: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and the four cells of each row of data."""
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
        )
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error:
            continue
        for index, (_, cells) in enumerate(rows):
            names = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
            if set(COLUMNS) <= set(names):
                return _below_header(rows[index + 1 :], cells, [names.index(n) for n in COLUMNS])
    raise ValueError(
        f"No row names the columns {', '.join(COLUMNS)}. Save the sheet as CSV with them."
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


def _rates(test: str, arms: dict[str, Floats]) -> Floats:
    if len(arms) < 2:
        raise ValueError(f"Test {test!r} has only one arm. Add its others, or remove it.")
    for arm, (shown, _) in arms.items():
        if not shown:
            raise ValueError(
                f"Arm {arm!r} of test {test!r} has no impressions, so no rate. Remove it."
            )
    return np.array([clicks / impressions for impressions, clicks in arms.values()])
