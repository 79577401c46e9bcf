"""Finds a table in a CSV file, however a spreadsheet saved it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from charset_normalizer import from_bytes

_DELIMITERS = ",;\t|"
_MOST_ROWS_ABOVE_HEADER = 1_000

WESTERN = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252")
"""For a sheet with amounts of money. Given more, the detector takes € or £ for a letter."""


class Sheet:
    """A `ValueError` names any fault."""

    def __init__(
        self, data: bytes, columns: Sequence[str], advice: str, encodings: Sequence[str] = ()
    ) -> None:
        """The header is the first row that names all the `columns`. If none does: `advice`.

        Without `encodings`, it may be in any.
        """
        self._text = unicodedata.normalize("NFC", _decoded(data, encodings))
        self.line_count = self._text.count("\n") or self._text.count("\r")
        self.header, self._reader = self._find_header(columns, advice)

    def position(self, column: str) -> int:
        names = list(map(column_name, self.header))
        if (name := column_name(column)) not in names:
            raise ValueError(f"There is no column {column!r}, only {', '.join(self.header):.300}.")
        return names.index(name)

    def rows(self, is_cut: Callable[[list[str]], bool]) -> Iterator[tuple[int, list[str]]]:
        """The line and the cells of each row below the header, padded to its width.

        A row with too few cells is a fault if it `is_cut`. Cells keep their trailing spaces.
        """
        reader, width, first = self._reader, len(self.header), self.header[0]
        try:
            for cells in reader:
                if len(cells) != width:
                    if any(map(str.strip, cells[width:])):
                        raise ValueError(
                            f"Line {reader.line_num} has more cells than the header. "
                            "Quote any that hold a separator."
                        )
                    if is_cut(cells):
                        raise ValueError(f"Line {reader.line_num} has fewer cells than the header.")
                    cells[:] = (cells + [""] * width)[:width]
                if not cells[0].startswith(first) or _stripped(cells) != self.header:
                    yield reader.line_num, cells
        except csv.Error as error:
            raise ValueError(f"Line {reader.line_num} cannot be read: {error}.") from None

    def _find_header(self, columns: Sequence[str], advice: str) -> tuple[list[str], Any]:
        wanted = set(map(column_name, columns))
        likeliest: list[str] = []
        best, file = (0, 0), io.StringIO(self._text, newline=None)
        for delimiter in _DELIMITERS:
            file.seek(0)
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
            with suppress(csv.Error):
                for cells in map(_stripped, islice(reader, _MOST_ROWS_ABOVE_HEADER)):
                    named = wanted.intersection(map(column_name, cells))
                    if named == wanted:
                        return cells, reader
                    if (likeness := (len(named), sum(map(bool, cells)))) > best:
                        best, likeliest = likeness, cells
        found = set(map(column_name, likeliest))
        missing = [name for name in columns if column_name(name) not in found]
        has = f" The likeliest header is: {', '.join(likeliest):.300}." if likeliest else ""
        raise ValueError(
            f"No row names the columns {', '.join(missing)}.{has} "
            f"Save the sheet as CSV in UTF-8, and {advice}"
        )


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFC", cell).lower())


def _decoded(data: bytes, encodings: Sequence[str]) -> str:
    """Left to guess, the detector takes some UTF-8 for Korean. A NUL is a sign of UTF-16."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode("utf-8-sig")
    # Rows of figures and signs are nothing like prose, so no reading is too messy to be ranked.
    return str(from_bytes(data, cp_isolation=list(encodings), threshold=math.inf).best() or "")


def _stripped(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells]
