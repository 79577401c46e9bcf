"""The list of experiments, a page at a time."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from manyarms.aggregates import rollups
from manyarms.domain.experiment import read_settings
from manyarms.errors import InvalidRequest, UnknownExperiment
from manyarms.operations.engine import Engine
from manyarms.patterns import Patterns
from manyarms.reports import Row
from manyarms.reports.results import advice
from manyarms.reports.search import experiments_with
from manyarms.reports.views import is_due, settings_of
from manyarms.schemas.fields import Key
from manyarms.store import experiments as store
from manyarms.writer.reader import Reader

_MOST_LOOKS = 100
_PLACE = TypeAdapter(tuple[Literal[0, 1, 2], FiniteFloat, Key])
"""What the list is sorted by when recent experiments come first."""
_ADVICE_SECONDS = 60
_advice: WeakKeyDictionary[Engine, dict[object, tuple[float, Row]]] = WeakKeyDictionary()


class Listing(NamedTuple):
    within: Patterns | None
    cursor: str
    search: str
    statuses: Collection[str]
    tags: Collection[str]
    recent_first: bool
    limit: int


async def list_experiments(engine: Engine, listing: Listing, *, with_advice: bool) -> Row:
    """An `ExperimentPage`."""
    # A look may finish an experiment, which must happen before a filter by status.
    if listing.statuses:
        await _finish_due(engine, await engine.read(_due))
    rows, views, following = await engine.read(lambda reader: _page(reader, listing))
    if await _finish_due(engine, rows):
        rows, views, following = await engine.read(lambda reader: _page(reader, listing))
    if with_advice:
        views = await _advised(engine, rows, views)
    return {"experiments": views, "next": following}


def _due(reader: Reader) -> Sequence[Any]:
    return store.find(reader.snapshot, store.due(reader.snapshot, reader.now, _MOST_LOOKS))


async def _finish_due(engine: Engine, rows: Sequence[Any]) -> bool:
    """Looks at those that a look may finish, and tells whether there were any."""
    due = [(row.id, read_settings(row.settings)) for row in rows if is_due(row, engine.clock())]
    ids = [id_ for id_, settings in due if settings.ends_at or settings.finish_when]
    for experiment_id in ids:
        await engine.look_if_it_exists(experiment_id)
    return bool(ids)


def _page(reader: Reader, listing: Listing) -> tuple[Sequence[Any], list[Row], str | None]:
    """The experiments' rows, their views, and the next cursor."""
    within, cursor, search, statuses, tags, recent_first, limit = listing
    try:
        after = _PLACE.validate_json(cursor) if cursor and recent_first else cursor and [cursor]
    except ValidationError:
        raise InvalidRequest("That `cursor` is not the `next` of a page in this `order`.") from None
    snapshot = reader.snapshot
    allowed = (
        [row for row in rows if within is None or row.key in within]
        for rows in store.listed_after(snapshot, after, statuses, tags, recent_first=recent_first)
    )
    matching = (row for rows in allowed for row in experiments_with(snapshot, rows, search))
    found = list(islice(matching, limit + 1))
    rows = store.overviews(snapshot, [row.key for row in found[:limit]])
    last = found[limit - 1] if found[limit:] else None
    following = last and (json.dumps(last[:3], ensure_ascii=False) if recent_first else last.key)
    return rows, [_view(reader, row) for row in rows], following


def _view(reader: Reader, row: Any) -> Row:
    """A `ListedExperiment`."""
    fresh = rollups.by_arm(reader.uncompacted_totals(row), row.positions).sum(axis=1).tolist()
    n, total = int(row.n) + round(fresh[0]), row.total + fresh[1]
    view = settings_of(row) | {"winner": row.winner_key, "arm_count": row.arm_count}
    view |= {"n": n, "q": total / n if n else 0.0}
    return view | {"best": None, "top_arm": None, "next_step": None}


async def _advised(engine: Engine, rows: Sequence[Any], views: Sequence[Row]) -> list[Row]:
    """It takes a look, so it is renewed only after a minute, an edit or a doubling of the plays."""
    now, earlier, advised = engine.clock(), _advice.get(engine, {}).items(), []
    kept = _advice[engine] = {at: old for at, old in earlier if 0 <= now - old[0] < _ADVICE_SECONDS}
    for row, view in zip(rows, views, strict=True):
        stamp = row.id, row.revision, view["n"].bit_length()
        # An experiment that has just been deleted is left out.
        with suppress(UnknownExperiment):
            if stamp not in kept:
                kept[stamp] = now, await advice(engine, row.key, view["n"])
            advised.append(view | kept[stamp][1])
    return advised
