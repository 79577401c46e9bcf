"""Writes a table as CSV or NDJSON, a page at a time."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import orjson

Page = dict[str, Sequence[Any]]
"""Columns by name, since working through one of those costs far less than a call for each row."""

_USERS_TEXT = {"user_id", "arm", "metric", "event_id", "refunds"}
# A spreadsheet that splits on semicolons starts a new cell after each.
_BEFORE_FORMULA = re.compile(r";(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def as_csv(pages: Iterable[Page], *, bom: bool = False) -> Iterator[bytes]:
    """The headings are those of the first page, which may have no rows."""
    for number, page in enumerate(pages):
        if number == 0:
            yield codecs.BOM_UTF8 * bom + _csv([_as_text(list(page))])
        yield _csv(zip(*map(_cells, page, page.values()), strict=True))


def as_ndjson(pages: Iterable[Page]) -> Iterator[bytes]:
    dumps, newline = orjson.dumps, orjson.OPT_APPEND_NEWLINE
    for page in pages:
        rows = zip(*page.values(), strict=True)
        yield b"".join([dumps(dict(zip(page, row, strict=True)), option=newline) for row in rows])


def times(microseconds: Sequence[int]) -> list[str]:
    moments = np.array(microseconds, np.int64).view("datetime64[us]")
    texts: list[str] = np.datetime_as_string(moments, timezone="UTC").tolist()
    return texts


def _cells(name: str, values: Sequence[Any]) -> Sequence[Any]:
    if name.startswith("context."):
        texts = _as_text(list(map(_unless_number, values)))
        return [text or value for text, value in zip(texts, values, strict=True)]
    if name == "excluded":
        return list(map(int, values))
    return _as_text(values) if name in _USERS_TEXT else values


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
