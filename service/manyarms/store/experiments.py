"""Experiments, their arms, layers, segments and exclusions, and the record of edits."""

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa
from msgspec.structs import astuple
from pydantic_core import to_json

from manyarms.store.bulk import (
    Bulk,
    Writes,
    deleting,
    finding,
    inserting,
    inserting_new,
    matches,
    replacing,
    updating,
)
from manyarms.store.database import Session, Snapshot
from manyarms.store.records import (
    ArmRecord,
    EditRecord,
    ExclusionRecord,
    ExperimentRecord,
    LayerRecord,
)
from manyarms.store.tables import (
    HAS_OVERRIDES,
    arms,
    edits,
    exclusions,
    experiments,
    layers,
    runs,
    segments,
)

_KEYS_AT_FIRST, _KEYS_AT_ONCE = 200, 2_000
_STATUS_ORDER = "running", "paused", "finished"
_CHANGING = [name for name in ExperimentRecord.__struct_fields__ if name != "id"]
_ARM_FIELDS = ArmRecord.__struct_fields__
_CHANGING_IN_ARMS = "revision", "terms", "payload", "archived"

ALWAYS_LISTED = 100
"""The first arms stay in answers when archived, so that an A/B test's results keep their rows."""
RECENT_ARMS = 20_000
"""So many of the latest arms keep their terms when archived, for new arms to learn from.

A judgement: twice as many as may be in use, so a catalogue that is replaced whole is remembered.
"""
_ARMS = sa.select(*arms.c[_ARM_FIELDS]).order_by(*arms.primary_key)
_IS_UNLISTED = arms.c.archived & (arms.c.position >= ALWAYS_LISTED)


class PackedArms(NamedTuple):
    """Text with a line for each arm, in order. No key or JSON text has a line break in it."""

    keys: bytes = b""
    nonces: bytes = b""
    recent: bytes = b""
    """Only for the last `RECENT_ARMS`: the revision, a space and the terms. Blank if listed."""


class StoredArms(NamedTuple):
    total: int
    listed: list[ArmRecord]
    packed: PackedArms = PackedArms()
    """May be empty while every arm is listed."""


def is_listed(arm: ArmRecord) -> bool:
    """Whether answers show it, and memory holds all of it."""
    return not arm.archived or arm.position < ALWAYS_LISTED


def _has_string(column: sa.ColumnElement[str], string: str) -> sa.ColumnElement[bool]:
    """Whether the JSON in the column holds that string."""
    return column.contains(to_json(string).decode(), autoescape=True)


def _changing_arms(given: sa.TableClause) -> sa.ClauseElement:
    """`alpha` and `beta` are given as the change in the prior."""
    values: dict[str, Any] = {name: arms.c[name] + given.c[name] for name in ("alpha", "beta")}
    values |= {name: given.c[name] for name in _CHANGING_IN_ARMS if name in given.c}
    return arms.update().where(matches(arms, given, ["experiment_id", "position"])).values(values)


def _clearing_counters(given: sa.TableClause) -> sa.ClauseElement:
    cleared = {"n": 0, "total": 0, "q": 0, "alpha": given.c.alpha, "beta": given.c.beta}
    return arms.update().where(arms.c.experiment_id == given.c.experiment_id).values(cleared)


def _rescheduling(given: sa.TableClause) -> sa.ClauseElement:
    unchanged = experiments.c.due_at.is_not_distinct_from(given.c.was_due_at)
    its_row = matches(experiments, given, ["id", "revision"])
    return experiments.update().where(its_row, unchanged).values(due_at=given.c.due_at)


def _having_revision(given: sa.TableClause) -> sa.ClauseElement:
    return sa.select(experiments.c.id).where(matches(experiments, given, ["id", "revision"]))


def _first_arms(given: sa.TableClause) -> sa.ClauseElement:
    return _ARMS.where(matches(arms, given, ["experiment_id"]), arms.c.position <= ALWAYS_LISTED)


def _of_the_experiment(given: sa.TableClause) -> sa.ColumnElement[bool]:
    """As a subquery and not a join, so that the arms come in the order of their index, unsorted."""
    return arms.c.experiment_id == sa.select(given.c.experiment_id).scalar_subquery()


def _listed_arms(given: sa.TableClause) -> sa.ClauseElement:
    """Also the last arm, whose position tells how many there are."""
    last = sa.select(sa.func.max(arms.c.position)).where(_of_the_experiment(given)).correlate(None)
    wanted = ~_IS_UNLISTED | (arms.c.position == last.scalar_subquery())
    return _ARMS.where(_of_the_experiment(given), wanted)


def _packed_arms(given: sa.TableClause) -> sa.ClauseElement:
    """Both databases join the lines in the order of the subquery that yields them."""
    last = sa.select(given.c.position).scalar_subquery()
    in_order = sa.select().where(_of_the_experiment(given), arms.c.position <= last)
    in_order = in_order.order_by(arms.c.position)
    every = in_order.add_columns(arms.c.key, arms.c.nonce).subquery()
    line = sa.case((_IS_UNLISTED, sa.cast(arms.c.revision, sa.Text) + " " + arms.c.terms), else_="")
    is_recent = arms.c.position > last - RECENT_ARMS
    recent = in_order.add_columns(line.label("line")).where(is_recent).subquery()
    return sa.select(
        sa.func.string_agg(every.c.key, "\n"),
        sa.func.string_agg(sa.cast(every.c.nonce, sa.Text), "\n"),
        sa.select(sa.func.string_agg(recent.c.line, "\n")).scalar_subquery(),
    )


def _arms_since(given: sa.TableClause) -> sa.ClauseElement:
    return _ARMS.where(matches(arms, given, ["experiment_id"]), arms.c.revision > given.c.revision)


def _segments_from(given: sa.TableClause) -> sa.ClauseElement:
    later = segments.c.run == given.c.run, segments.c.number >= given.c.number
    return sa.select(segments.c.name).where(*later).order_by(segments.c.number)


def _excluding_users(given: sa.TableClause) -> sa.ClauseElement:
    listing = exclusions.c.user_ids.is_not(None), matches(exclusions, given, ["removed"])
    return sa.select(exclusions.c.run).distinct().where(*listing)


def _exclusions_without_lists(given: sa.TableClause) -> sa.ClauseElement:
    columns = [sa.null() if column.name == "user_ids" else column for column in exclusions.c]
    found = sa.select(*columns, sa.func.length(exclusions.c.user_ids))
    return found.join_from(given, exclusions, matches(exclusions, given, ["run"]))


REQUIRE_REVISION = Bulk(experiments, ["id", "revision"], _having_revision, guarded=True)
ADD = inserting_new(experiments)
REVISE = updating(
    experiments, *_CHANGING, only_if=lambda new: experiments.c.revision == new.revision - 1
)
"""Saves a record whose revision is one more than the row's."""
MAKE_DUE = updating(experiments, "due_at")
RESCHEDULE = Bulk(
    experiments, ["id", "revision", "due_at", sa.Column("was_due_at", sa.Double)], _rescheduling
)
DELETE = deleting(experiments, "id", "revision", guarded=True)
REVISE_LAYER = replacing(layers, lambda new: layers.c.revision == new.revision - 1)
"""Saves a record whose revision is one more than the row's, if there is a row."""
ADD_EDITS = inserting(edits)
_EDITS = finding(edits)
SHIFT_PRIOR = Bulk(arms, ["experiment_id", "position", "alpha", "beta"], _changing_arms)
CLEAR_COUNTERS = Bulk(arms, ["experiment_id", "alpha", "beta"], _clearing_counters)
SAVE_COUNTERS = updating(arms, "n", "total", "q", "alpha", "beta")
SAVE_EXCLUSIONS = replacing(exclusions)
MARK_EXCLUSIONS = updating(exclusions, "removed")

_ADD_ARMS = inserting(arms)
_CHANGE_ARMS = Bulk(arms, [*_ARM_FIELDS, "alpha", "beta"], _changing_arms)
_ADD_SEGMENTS = inserting_new(segments)
_BY_ID, _BY_KEY = finding(experiments), finding(experiments, "key")
_FIRST_ARMS = Bulk(arms, ["experiment_id"], _first_arms)
_LISTED_ARMS = Bulk(arms, ["experiment_id"], _listed_arms)
_PACKED_ARMS = Bulk(arms, ["experiment_id", "position"], _packed_arms)
_ARMS_SINCE = Bulk(arms, ["experiment_id", "revision"], _arms_since)
_ARMS_AT = finding(arms)
_SEGMENTS_FROM = Bulk(segments, ["run", "number"], _segments_from)
_LAYERS = finding(layers)
_EXCLUSIONS_BY_ID = finding(exclusions)
_EXCLUDING_USERS = Bulk(exclusions, ["removed"], _excluding_users)
_EXCLUSIONS_WITHOUT_LISTS = Bulk(exclusions, ["run"], _exclusions_without_lists)


def find(session: Session, references: Iterable[str | int]) -> list[ExperimentRecord]:
    """By their keys or ids."""
    wanted = list(references)
    rows = [
        *session.look_up(_BY_ID, ([id_] for id_ in wanted if isinstance(id_, int))),
        *session.look_up(_BY_KEY, ([key] for key in wanted if isinstance(key, str))),
    ]
    return list({row[0]: ExperimentRecord(*row) for row in rows}.values())


def find_layer(session: Session, key: str) -> LayerRecord:
    return next(iter(session.records(LayerRecord, _LAYERS, [[key]])), LayerRecord(key))


def arms_of(session: Session, experiment_id: int) -> StoredArms:
    records = session.records(ArmRecord, _LISTED_ARMS, [[experiment_id]])
    count = records[-1].position + 1 if records else 0
    listed = list(filter(is_listed, records))
    if len(listed) == count:
        return StoredArms(count, listed)
    [columns] = session.look_up(_PACKED_ARMS, [(experiment_id, count - 1)])
    return StoredArms(count, listed, PackedArms(*(f"{lines}\n".encode() for lines in columns)))


def arms_of_all(session: Session, experiment_ids: Iterable[int]) -> dict[int, StoredArms]:
    """One query serves all the experiments that have few arms."""
    first: dict[int, list[ArmRecord]] = {id_: [] for id_ in experiment_ids}
    for arm in session.records(ArmRecord, _FIRST_ARMS, zip(first)):
        first[arm.experiment_id].append(arm)
    return {
        id_: arms_of(session, id_) if len(some) > ALWAYS_LISTED else StoredArms(len(some), some)
        for id_, some in first.items()
    }


def arms_since(session: Session, experiment_id: int, revision: int) -> list[ArmRecord]:
    """Those that were added or changed after that revision, in order."""
    return session.records(ArmRecord, _ARMS_SINCE, [(experiment_id, revision)])


def arms_at(session: Session, experiment_id: int, positions: Iterable[int]) -> list[ArmRecord]:
    rows = session.look_up(_ARMS_AT, [(experiment_id, at) for at in positions])
    return [ArmRecord(*row[: len(_ARM_FIELDS)]) for row in sorted(rows, key=itemgetter(1))]


def archived_mentioning(snapshot: Snapshot, experiment_id: int, string: str) -> list[ArmRecord]:
    """The archived arms whose terms hold that string."""
    archived = _ARMS.filter_by(experiment_id=experiment_id).where(arms.c.archived)
    return snapshot.select(ArmRecord, archived.where(_has_string(arms.c.terms, string)))


def add_arms(writes: Writes, records: Iterable[ArmRecord], prior: tuple[float, float]) -> None:
    writes.add_rows(_ADD_ARMS, ([*astuple(arm), 0, 0.0, 0.0, *prior] for arm in records))


def change_arms(writes: Writes, records: Iterable[ArmRecord], shift: Sequence[float]) -> None:
    """They keep their counters, but for the `shift` of the prior."""
    writes.add_rows(_CHANGE_ARMS, ([*astuple(arm), *shift] for arm in records))


def counters_of(snapshot: Snapshot, experiment_id: int) -> Sequence[Any]:
    """Each arm's key, n, total, q, alpha and beta, as last compacted."""
    statement = sa.select(*arms.c["key", "n", "total", "q", "alpha", "beta"])
    its_arms = statement.where(arms.c.experiment_id == experiment_id)
    return snapshot.execute(its_arms.order_by(arms.c.position)).all()


def segments_of(session: Session, run: int, first: int = 0) -> list[list[str | None]]:
    return [orjson.loads(name) for (name,) in session.look_up(_SEGMENTS_FROM, [(run, first)])]


def add_segments(writes: Writes, run: int, names: Iterable[Any], first: int) -> None:
    rows = ((run, number, orjson.dumps(name).decode()) for number, name in enumerate(names, first))
    writes.add_rows(_ADD_SEGMENTS, rows)


def with_exclusions(session: Session, run_ids: Iterable[int]) -> set[int]:
    return {row[0] for row in session.look_up(_EXCLUSIONS_WITHOUT_LISTS, zip(run_ids))}


def exclusions_without_lists(session: Session, run: int) -> dict[ExclusionRecord, int | None]:
    """In order, each with the length of its `user_ids` as text."""
    rows = sorted(session.look_up(_EXCLUSIONS_WITHOUT_LISTS, [[run]]), key=itemgetter(1))
    return {ExclusionRecord(*row[:-1]): row[-1] for row in rows}


def excluding_users(session: Session) -> list[int]:
    """The runs in which an exclusion lists users."""
    return [run for (run,) in session.look_up(_EXCLUDING_USERS, [[False], [True]])]


def excluded_users(session: Session, exclusion: ExclusionRecord) -> str:
    """As JSON. Nobody, if its run has been purged since."""
    found = session.records(ExclusionRecord, _EXCLUSIONS_BY_ID, [exclusion[:2]])
    return next((row.user_ids for row in found if row.user_ids), "{}")


def exclusions_holding(snapshot: Snapshot, user_id: str) -> list[ExclusionRecord]:
    """Those whose list of users may have this one."""
    statement = sa.select(exclusions).where(_has_string(exclusions.c.user_ids, user_id))
    return snapshot.select(ExclusionRecord, statement)


def with_overrides(snapshot: Snapshot, *user_ids: str) -> list[ExperimentRecord]:
    """Only those whose settings mention all these users."""
    mentions = (_has_string(experiments.c.settings, user_id) for user_id in user_ids)
    statement = sa.select(experiments).where(sa.text(HAS_OVERRIDES), *mentions)
    return snapshot.select(ExperimentRecord, statement)


def due(snapshot: Snapshot, now: float, limit: int) -> Sequence[int]:
    """The longest overdue first."""
    statement = sa.select(experiments.c.id).where(experiments.c.due_at <= now)
    return snapshot.execute(statement.order_by(experiments.c.due_at).limit(limit)).scalars().all()


def running(snapshot: Snapshot, created_from: float, created_to: float, limit: int) -> list[int]:
    """The most recently used first."""
    statement = sa.select(experiments.c.id).where(
        experiments.c.created_at.between(created_from, created_to),
        experiments.c.status == "running",
        experiments.c.run == runs.c.id,
    )
    latest = statement.order_by(runs.c.compacted_at.desc()).limit(limit)
    return list(snapshot.execute(latest).scalars())


def in_order_of_ids(snapshot: Snapshot, after: int, limit: int) -> list[ExperimentRecord]:
    statement = sa.select(experiments).where(experiments.c.id > after).order_by(experiments.c.id)
    return snapshot.select(ExperimentRecord, statement.limit(limit))


def listed_after(
    snapshot: Snapshot,
    after: Sequence[Any],
    statuses: Collection[str],
    tags: Collection[str],
    *,
    recent_first: bool,
) -> Iterator[list[Any]]:
    """Some at a time, those with any of the `statuses`, if there are some, and all the `tags`.

    Each row starts with the values that it is sorted by, and `after` has those of the last seen.
    """
    if not recent_first:
        wanted = experiments.c.status.in_(statuses) if statuses else sa.true()
        yield from _in_order(snapshot, wanted, tags, after, None)
        return
    # One status at a time, since an index then gives the order.
    for rank, status in enumerate(_STATUS_ORDER):
        if status in (statuses or [status]) and not (after and rank < after[0]):
            start = after if after and rank == after[0] else ()
            yield from _in_order(snapshot, experiments.c.status == status, tags, start, rank)


def _in_order(
    snapshot: Snapshot, wanted: Any, tags: Collection[str], after: Sequence[Any], rank: int | None
) -> Iterator[list[Any]]:
    """By key or, if the rows are to start with their status's `rank`, by age and then key."""
    created_at, key, size = experiments.c.created_at, experiments.c.key, _KEYS_AT_FIRST
    place: list[Any] = [key] if rank is None else [sa.literal(rank), -created_at, key]
    # A tag may stand in another setting, so this only narrows the search.
    mentions = (_has_string(experiments.c.settings, tag) for tag in tags)
    in_order = sa.select(*place, *experiments.c["id", "settings"]).where(wanted, *mentions)
    in_order = in_order.order_by(key) if rank is None else in_order.order_by(created_at.desc(), key)
    while True:
        later = in_order.where(sa.tuple_(*place) > tuple(after)) if after else in_order
        if after and rank is not None:
            # This follows from the other condition, but the index can go by it.
            later = later.where(created_at <= -after[1])
        if not (rows := snapshot.execute(later.limit(size)).all()):
            return
        yield [
            row
            for row in rows
            if not tags or set(tags).issubset(orjson.loads(row.settings).get("tags", ()))
        ]
        after, size = rows[-1][: len(place)], _KEYS_AT_ONCE


def arm_texts(snapshot: Snapshot, experiment_ids: Collection[int]) -> Iterable[Any]:
    """Of archived arms too, which may be too many to hold at once."""
    texts = sa.select(*arms.c["experiment_id", "position", "key", "payload", "terms"])
    # A statement is cyclic garbage, so ids written into it would wait for a collection.
    theirs = texts.where(arms.c.experiment_id.in_(sa.bindparam("ids")))
    streamed = theirs.execution_options(yield_per=_KEYS_AT_ONCE)
    return snapshot.connection.execute(streamed, {"ids": list(experiment_ids)})


def overviews(snapshot: Snapshot, keys: Sequence[str]) -> Sequence[Any]:
    """In that order, their rows, each with a little of its run's and the sums over its arms'."""
    its_arms = arms.c.experiment_id == experiments.c.id
    winner = arms.c.position == experiments.c.winner
    statement = sa.select(
        experiments,
        *runs.c["compacted", "basis"],
        sa.select(arms.c.key).where(its_arms, winner).label("winner_key"),
        sa.select(sa.func.count()).where(its_arms).label("positions"),
        sa.select(sa.func.count()).where(its_arms, ~arms.c.archived).label("arm_count"),
        sa.select(sa.func.sum(arms.c.n)).where(its_arms).label("n"),
        sa.select(sa.func.sum(arms.c.total)).where(its_arms).label("total"),
    ).where(experiments.c.key.in_(keys), runs.c.id == experiments.c.run)
    return sorted(snapshot.execute(statement), key=lambda row: keys.index(row.key))


def busiest_arms(
    snapshot: Snapshot, limit: int, within: Container[str] | None = None
) -> tuple[Sequence[Any], int]:
    """Those of running experiments, and how many such arms there are."""
    running = sa.select(
        experiments.c.key.label("experiment"),
        experiments.c.run,
        *runs.c["compacted", "basis"],
        *arms.c["position", "key", "n", "total"],
    ).where(
        experiments.c.id == arms.c.experiment_id,
        experiments.c.run == runs.c.id,
        experiments.c.status == "running",
        ~arms.c.archived,
    )
    if within is not None:
        every = snapshot.execute(sa.select(*experiments.c["id", "key"]).filter_by(status="running"))
        ids = [id_ for id_, key in every if key in within]
        # Written out, since there may be more than a statement takes as parameters.
        running = running.where(
            experiments.c.id.in_(sa.bindparam("ids", ids, literal_execute=True))
        )
    count = snapshot.execute(running.with_only_columns(sa.func.count())).scalar_one()
    ranked = running.order_by(arms.c.n.desc(), *arms.primary_key)
    return snapshot.execute(ranked.limit(limit)).all(), count


def edit_times(session: Session, experiment_id: int, revisions: Iterable[int]) -> dict[int, float]:
    """By revision."""
    rows = session.records(EditRecord, _EDITS, [(experiment_id, number) for number in revisions])
    return {edit.revision: edit.time for edit in rows}


def edits_before(
    snapshot: Snapshot, experiment_id: int, revision: int, limit: int
) -> list[EditRecord]:
    earlier = edits.c.experiment_id == experiment_id, edits.c.revision < revision
    latest_first = sa.select(edits).where(*earlier).order_by(edits.c.revision.desc())
    return snapshot.select(EditRecord, latest_first.limit(limit))
