"""Reads a table from a CSV file, however a spreadsheet or an ad platform saved it."""

import csv
import io
import math
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from charset_normalizer import from_bytes

from manyarms.arrays import Flags, Floats, Indices
from manyarms.progress import Progress, no_progress

Note = Callable[[str], None]
"""Is given a sentence for each thing that had to be assumed about a file."""

BLANK = " -\u2013\u2014"
"""Ad platforms fill an empty cell with dashes."""
TOTAL = re.compile(r"(grand |sub)?totals?\s*(:.*)?", re.IGNORECASE)

_DELIMITERS = ",;\t|"
_MOST_ROWS_ABOVE_HEADER = 1_000
# Rows are turned into columns in batches, so that the whole file is never held as cells.
_ROWS_AT_ONCE = 500
_MOST_LINES_IN_A_NOTE = 10
# The apostrophe that the export puts before text that a spreadsheet would run as a formula.
_GUARD = re.compile(r"(^|;)'(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_DECORATION = re.compile(r"[$€£¥\s'\u2019]")
# Commas may group digits in threes, or in the Indian way, but not before an exponent.
_NUMBER = re.compile(
    r"[+-]?([1-9]\d{0,2}(,\d{2})*(,\d{3})+(\.\d*)?|(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?)"
)
_SWAP_MARKS = str.maketrans(",.", ".,")


class Column(NamedTuple):
    """Holds each distinct value once, so that a long column is small and quick to parse."""

    codes: Indices
    """For each row, the index of its value."""
    values: Sequence[Any]

    def take(self, rows: Indices | Flags) -> "Column":
        """The column of these rows, without the values that none of them has."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Column(codes, [self.values[code] for code in used.tolist()])

    def matches(self, test: Callable[[str], object]) -> Flags:
        return np.array([bool(test(text)) for text in self.values], np.bool_)[self.codes]

    def is_empty(self) -> Flags:
        return ~self.matches(bool)

    def is_blank(self) -> Flags:
        return ~self.matches(lambda text: text.strip(BLANK))

    def numbers(self, decimal_mark: str) -> Floats:
        """For each row its number, or NaN."""
        return read_numbers(self.values, decimal_mark)[self.codes]


class CsvTable:
    """Finds the header, and then loads the columns asked for. A `ValueError` names any fault."""

    def __init__(
        self,
        data: bytes,
        required: Sequence[str],
        headings: Mapping[str, str],
        note: Note,
        encodings: Sequence[str] = (),
    ) -> None:
        """`required` includes "arm". `headings` has the file's own names for columns.

        Without `encodings`, the file may be in any.
        """
        self._data, self._required, self.note = _as_utf8(data, encodings), required, note
        self._headings = {name: name for name in required} | dict(headings)
        self.header, self._reader = self._find_header()
        self.columns: dict[str, Column] = {}

    def find(self, heading: str) -> int | None:
        """The column's position. An exact match comes before one in another case or spacing."""
        if heading in self.header:
            return self.header.index(heading)
        names, name = list(map(column_name, self.header)), column_name(heading)
        return names.index(name) if name in names else None

    def position(self, heading: str) -> int:
        if (position := self.find(heading)) is None:
            raise ValueError(f"There is no column {heading!r}, only {', '.join(self.header):.300}.")
        return position

    def positions(self, names: Sequence[str]) -> dict[str, int]:
        """Where those of the columns stand that the file has."""
        found = {name: self.find(self._headings.get(name, name)) for name in names}
        return {name: position for name, position in found.items() if position is not None}

    def load(self, positions: Mapping[str, int], progress: Progress = no_progress) -> None:
        """Fills `columns`, without the empty rows and those that are labelled as totals."""
        self._positions, totals = positions, list[int]()
        known = {name: defaultdict[str, int](count().__next__) for name in positions}
        codes, lines = {name: array("q") for name in positions}, array("q")
        rows = self._rows(totals)
        with progress("Reading", self._data.count(b"\n") or self._data.count(b"\r")) as advance:
            while batch := list(islice(rows, _ROWS_AT_ONCE)):
                numbers, cells = zip(*batch, strict=True)
                lines.extend(numbers)
                by_column = list(zip(*cells, strict=True))
                for name, position in positions.items():
                    codes[name].fromlist(list(map(known[name].__getitem__, by_column[position])))
                advance(len(batch))
        self.lines = np.asarray(lines)
        self.columns = {name: _tidied(np.asarray(codes[name]), list(known[name])) for name in known}
        self.leave_out(np.all([self.columns[name].is_empty() for name in self._required], axis=0))
        self.leave_out(np.isin(self.lines, totals), "as a total")

    def leave_out(self, rows: Flags, reason: str | None = None) -> None:
        if reason:
            self.remark(rows, f"is left out {reason}.")
        if rows.any():
            self.lines = self.lines[~rows]
            self.columns = {name: column.take(~rows) for name, column in self.columns.items()}

    def remark(self, rows: Flags, what: str) -> None:
        """Makes one note for all these rows, if there are any."""
        if len(lines := self.lines[rows]):
            others = ", ".join(map(str, lines[1:_MOST_LINES_IN_A_NOTE]))
            if len(lines) > _MOST_LINES_IN_A_NOTE:
                others += f" and {len(lines) - _MOST_LINES_IN_A_NOTE:,} more"
            also = f" Other such lines: {others}." if others else ""
            self.note(f"Line {lines[0]} {what}{also}")

    def refuse(self, name: str, rows: Flags, what: str) -> None:
        """Raises an error that quotes the cell of the first of these rows, if there are any."""
        if rows.any():
            row, (codes, values) = int(rows.argmax()), self.columns[name]
            cell, heading = values[codes[row]], self.header[self._positions[name]]
            raise ValueError(f"Line {self.lines[row]} has {cell!r:.80} under {heading!r}, {what}")

    def _find_header(self) -> tuple[list[str], Any]:
        """The first row that names all the wanted columns, and a reader of the rows below it."""
        wanted = set(map(column_name, self._headings.values()))
        best, likeliest = (0, 0), list[str]()
        for delimiter in _DELIMITERS:
            file = io.TextIOWrapper(io.BytesIO(self._data), "utf-8-sig")
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
            with suppress(csv.Error):
                for cells in map(_stripped, islice(reader, _MOST_ROWS_ABOVE_HEADER)):
                    named = wanted.intersection(map(column_name, cells))
                    if named == wanted:
                        return cells, reader
                    if (likeness := (len(named), sum(map(bool, cells)))) > best:
                        best, likeliest = likeness, cells
        found = set(map(column_name, likeliest))
        missing = [name for name in self._headings.values() if column_name(name) not in found]
        has = f" The likeliest header is: {', '.join(likeliest):.300}." if likeliest else ""
        raise ValueError(
            f"No row names the columns {', '.join(missing)}.{has} Save the sheet as CSV in UTF-8, "
            f"and say which columns are {', '.join(self._required)}, as in --column 'arm=Ad name'."
        )

    def _rows(self, totals: list[int]) -> Iterator[tuple[int, list[str]]]:
        """Each row's line and cells, without repeats of the header. Adds to the `totals`' lines."""
        reader, width, arm = self._reader, len(self.header), self._positions["arm"]
        needed = 1 + max(self._positions[name] for name in self._required)
        first = self.header[0]
        try:
            for cells in reader:
                if len(cells) != width or not cells[arm].strip(BLANK):
                    if _is_total(_stripped(cells), reader.line_num, arm, needed, width):
                        totals.append(reader.line_num)
                    cells[:] = (cells + [""] * width)[:width]
                if not cells[0].startswith(first) or _stripped(cells) != self.header:
                    yield reader.line_num, cells
        except csv.Error as error:
            raise ValueError(f"Line {reader.line_num} cannot be read: {error}.") from None


def _is_total(cells: list[str], line: int, arm: int, needed: int, width: int) -> bool:
    """Whether a row without an arm, or of odd length, is labelled as a total. Refuses a broken one.

    Google Analytics writes the label, in the user's language, in a cell after the last column.
    """
    extra, has_arm = "".join(cells[width:]), bool("".join(cells[arm : arm + 1]).strip(BLANK))
    if any(map(TOTAL.fullmatch, [extra] if has_arm else cells)):
        return True
    if extra and (has_arm or any(map(str.isdigit, extra))):
        raise ValueError(
            f"Line {line} has more cells than the header. Quote any that hold a separator."
        )
    if len(cells) < needed and not all(math.isnan(_number(cell)) for cell in cells[1:]):
        raise ValueError(f"Line {line} has fewer cells than the header.")
    return False


def column_name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFC", heading).lower())


def read_numbers(texts: Sequence[str], decimal_mark: str) -> Floats:
    """NaN stands for whatever is no finite number."""
    if decimal_mark == ",":
        texts = [text.translate(_SWAP_MARKS) for text in texts]
    numbers = np.fromiter(map(_number, texts), np.float64, len(texts))
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _number(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        plain = _DECORATION.sub("", text).replace("\u2212", "-")
    if plain.startswith("(") and plain.endswith(")"):
        plain = f"-{plain[1:-1]}"
    if _NUMBER.fullmatch(digits := plain.removesuffix("%")):
        return float(digits.replace(",", "")) / (1 if digits == plain else 100)
    return _WORDS.get(text.lower(), math.nan)


def _as_utf8(data: bytes, encodings: Sequence[str]) -> bytes:
    # Left to guess, the detector takes some UTF-8 for Korean. A NUL is a sign of UTF-16.
    with suppress(UnicodeDecodeError):
        if b"\0" not in data and data.decode():
            return data
    # The detector rejects what is too unlike prose, as rows of figures are, unless told not to.
    best = from_bytes(data, cp_isolation=list(encodings), threshold=math.inf).best()
    return str(best or "").encode()


def _stripped(cells: Sequence[str]) -> list[str]:
    """Without spaces around them, and with each accent written in one way."""
    return [unicodedata.normalize("NFC", cell.strip()) for cell in cells]


def _tidied(codes: Indices, texts: list[str]) -> Column:
    """Makes one value of texts that differ only by spaces, an accent's form or the guard."""
    tidy = _stripped([_GUARD.sub(r"\1", text) if "'" in text else text for text in texts])
    if tidy == texts:
        return Column(codes, texts)
    places = defaultdict[str, int](count().__next__)
    return Column(np.array([places[text] for text in tidy], np.intp)[codes], list(places))
