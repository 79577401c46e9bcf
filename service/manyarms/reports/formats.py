"""Writes a table as CSV or NDJSON, a page at a time."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Protocol

import numpy as np
import orjson

Kind = Literal["own", "text", "flag", "json"]
"""What a column holds: the service's own values, users' text, true or false, or users' JSON."""
Page = Sequence[Sequence[Any]]
"""Columns, since working through one of those costs far less than a call for each row."""

# A spreadsheet that splits on semicolons starts a new cell after each.
_BEFORE_FORMULA = re.compile(r";(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


class Table(Protocol):
    columns: dict[str, Kind]

    def pages(self) -> Iterator[Page]: ...


def as_csv(table: Table, *, bom: bool = False) -> Iterator[bytes]:
    yield codecs.BOM_UTF8 * bom + _csv([_as_text(list(table.columns))])
    for page in table.pages():
        yield _csv(zip(*map(_cells, table.columns.values(), page), strict=True))


def as_ndjson(table: Table) -> Iterator[bytes]:
    names, dumps, newline = list(table.columns), orjson.dumps, orjson.OPT_APPEND_NEWLINE
    for page in table.pages():
        rows = zip(*page, strict=True)
        yield b"".join([dumps(dict(zip(names, row, strict=True)), option=newline) for row in rows])


def times(microseconds: Sequence[int]) -> list[str]:
    moments = np.array(microseconds, np.int64).view("datetime64[us]")
    texts: list[str] = np.datetime_as_string(moments, timezone="UTC").tolist()
    return texts


def _cells(kind: Kind, values: Sequence[Any]) -> Sequence[Any]:
    match kind:
        case "own":
            return values
        case "text":
            return _as_text(values)
        case "flag":
            return list(map(int, values))
        case "json":
            texts = _as_text(list(map(_unless_number, values)))
            return [text or value for text, value in zip(texts, values, strict=True)]


def _unless_number(value: object) -> str | None:
    """A negative number is no formula, and must stay a number."""
    if isinstance(value, bool | list | dict):
        return orjson.dumps(value).decode()
    return value if isinstance(value, str) else None


def _as_text(cells: Sequence[str | None]) -> Sequence[str | None]:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    if not _BEFORE_FORMULA.search(";" + ";".join(filter(None, cells))):
        return cells
    return [cell and _BEFORE_FORMULA.sub(";'", f";{cell}")[1:] for cell in cells]


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue().encode()
