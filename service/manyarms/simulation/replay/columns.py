"""Holds some columns of a long sheet in little memory."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import count, islice
from typing import NoReturn

import numpy as np

from manyarms.simulation.replay.log import Column
from manyarms.simulation.sheets import Sheet
from manyarms.strategies.arrays import Flags, Indices

_ROWS_AT_ONCE = 500
# The apostrophe that the export puts before text that a spreadsheet would run.
_GUARD = re.compile(r"(^|;)'(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


class Columns:
    """They go by their positions in the sheet."""

    def __init__(
        self, sheet: Sheet, positions: Collection[int], last: int, advance: Callable[[int], None]
    ) -> None:
        """A row of several cells must reach the position `last`."""
        rows = sheet.rows(lambda cells: len(cells) <= last and any(cells[1:]))
        known = {at: defaultdict[str, int](count().__next__) for at in positions}
        codes: dict[int, list[int]] = {at: [] for at in positions}
        lines: list[int] = []
        for some, table in _transposed(rows):
            lines += some
            for at in positions:
                codes[at] += map(known[at].__getitem__, table[at])
            advance(len(some))
        self.header, self.lines = sheet.header, np.array(lines, np.intp)
        self._columns = {at: _tidied(codes[at], list(known[at])) for at in positions}

    def __getitem__(self, position: int) -> Column:
        return self._columns[position]

    def __len__(self) -> int:
        return len(self.lines)

    def has(self, position: int, *texts: str) -> Flags:
        """For each row, whether its cell is one of the `texts`."""
        codes, values = self._columns[position]
        return np.array([each in texts for each in values], np.bool_)[codes]

    def keep(self, rows: Indices) -> None:
        self.lines = self.lines[rows]
        self._columns = {at: column.take(rows) for at, column in self._columns.items()}

    def refuse(self, position: int, faulty: Flags, what: str) -> NoReturn:
        row, (codes, values) = int(faulty.argmax()), self._columns[position]
        raise ValueError(
            f"Line {self.lines[row]} has {values[codes[row]]!r:.80} under "
            f"{self.header[position]!r}, {what}"
        )


def _transposed(
    rows: Iterator[tuple[int, list[str]]],
) -> Iterator[tuple[tuple[int, ...], list[tuple[str, ...]]]]:
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        lines, cells = zip(*some, strict=True)
        yield lines, list(zip(*cells, strict=True))


def _tidied(codes: list[int], texts: list[str]) -> Column:
    """Texts that differ only by spaces around them, or by the export's guard, become one."""
    tidy = [_GUARD.sub(r"\1", each).strip() if "'" in each else each.strip() for each in texts]
    if tidy == texts:
        return Column(np.array(codes, np.intp), texts)
    places = defaultdict[str, int](count().__next__)
    merged = np.array([places[each] for each in tidy], np.intp)
    return Column(merged[codes], list(places))
