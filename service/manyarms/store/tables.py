"""The schema, as statements need to know it. The migrations create it.

The log is `decisions`, `outcomes` and `observations`. All in `sums` can be rebuilt from the log
and `opening_sums`. Whatever a reset discards belongs to a *run*, so a reset starts a new one.
Times are epoch seconds. A decision's `number` is its time in microseconds, made unique.
"""

from collections.abc import Iterator
from types import NoneType
from typing import Any, get_args

import sqlalchemy as sa

from manyarms.store import records
from manyarms.store.records import Key, Long, Name

VERSION_TABLE = "manyarms_version"
SCHEMA = "manyarms"
"""Where PostgreSQL keeps the tables. Statements name it, as a pooler keeps no `search_path`."""
IN_SCHEMA: dict[str | None, str | None] = {None: SCHEMA}

metadata = sa.MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "uq": "%(table_name)s_%(column_0_N_name)s_unique",
        "ix": "%(table_name)s_by_%(column_0_name)s",
    }
)

_SQL_TYPES: dict[object, Any] = {
    # SQLite sorts all text by code point. PostgreSQL compares these faster too.
    "sorted by code point": sa.Text().with_variant(sa.Text(collation="C"), "postgresql"),
    "64 bits": sa.BigInteger,
    int: sa.Integer,
    float: sa.Double,
    bool: sa.Boolean,
    bytes: sa.LargeBinary,
}


def _parts(annotation: object) -> Iterator[object]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def column(name: str, annotation: object) -> sa.Column[Any]:
    parts = set(_parts(annotation))
    type_ = next((type_ for part, type_ in _SQL_TYPES.items() if part in parts), sa.Text)
    return sa.Column(name, type_, primary_key="primary key" in parts, nullable=NoneType in parts)


def _table(name: str, record: type | None = None, /, **more: object) -> sa.Table:
    """With the record's fields, and then those that `more` annotates."""
    fields = (record.__annotations__ if record else {}) | more
    return sa.Table(name, metadata, *map(column, fields, fields.values()))


# A commit writes its tables in the order in which they stand here, so replicas cannot deadlock.

secrets = _table("secrets", name=Key[Name], value=bytes)
keys = _table("keys", records.KeyRecord)
# The journal's `latest`, `compacted` and `trimmed` positions, and the `turn` to compact it.
# A migration adds `outdated_sums`, which stays until they have been worked out afresh.
progress = _table("progress", name=Key[Name], value=Long)
experiments = _table("experiments", records.ExperimentRecord)
layers = _table("layers", records.LayerRecord)
runs = _table("runs", records.RunRecord)
# The counters are a copy, made whenever the journal is compacted.
arms = _table("arms", records.ArmRecord, n=Long, total=float, q=float, alpha=float, beta=float)
edits = _table("edits", records.EditRecord)
exclusions = _table("exclusions", records.ExclusionRecord)
watches = _table("watches", records.Watch)
outbox = _table("outbox", records.Message)
# The values of context, as a JSON list, that each segment from 0 up stands for.
segments = _table("segments", run=Key[int], number=Key[int], name=str)
# Replicas take from a cap here. `day` is a date's ordinal, 0 for all decisions, or -1 for the
# plays that were seen.
caps = _table("caps", experiment_id=Key[int], arm=Key[int], day=Key[int], used=Long)
links = _table("links", records.LinkRecord)
frequencies = _table("frequencies", records.FrequencyRecord)
# What each user has sent to /track, under a keyed hash of their id. `time` is that of the latest.
past_totals = _table(
    "past_totals", user_digest=Key[bytes], event=Key[Name], total=float, count=float, time=float
)
# The ids of those events, with the time of their arrival. Later decisions have a higher `number`.
# `sent` is the event without its user, in case a link later leads to a decision for it.
past_ids = _table(
    "past_ids", user_digest=Key[bytes], digest=Key[bytes], number=Long, time=float, sent=bytes
)
# Decisions with a lower `number` were made before the user was erased.
erasures = _table("erasures", user_digest=Key[bytes], number=Long, time=float)
decisions = _table("decisions", records.DecisionRecord)
outcomes = _table("outcomes", records.OutcomeRecord)
events = _table("events", records.EventRecord)
observations = _table("observations", records.ObservationsRecord)
# What each of the latest commits added to the log, in short. Replicas learn from it, and it is
# compacted into the sums. Until it is read, a replica's row has the position -(transaction id).
journal = _table("journal", position=Key[Long], id=Key[Long], entries=bytes)
# Each row holds one of `Sums.blocks`.
sums = _table("sums", run=Key[int], aggregate=Key[Name], block=Key[Long], data=bytes)
# The part of the sums that the log no longer shows, or never did.
opening_sums = sums.to_metadata(metadata, name="opening_sums")


def _index(table: sa.Table, *columns: str, name: str = "", where: str = "", **options: Any) -> None:
    if where:
        options |= {"sqlite_where": sa.text(where), "postgresql_where": sa.text(where)}
    sa.Index(name or None, *table.c[columns], **options)


experiments.append_constraint(sa.UniqueConstraint("key"))
_index(experiments, "due_at")
_index(experiments, "status", "created_at")
_index(experiments, "status", "key", name="experiments_by_status_and_key")
HAS_OVERRIDES = """settings LIKE '%"overrides":{%'"""
_index(experiments, "id", name="experiments_with_overrides", where=HAS_OVERRIDES)
_index(runs, "purge_at")
_index(watches, "due_at")
_index(outbox, "due_at")
_index(frequencies, "expires_at")
_index(past_totals, "time")
_index(past_ids, "time")
_index(erasures, "number")
_index(erasures, "time")
_index(decisions, "user_id", "run", "user_order", where="user_id IS NOT NULL", unique=True)
_index(outcomes, "user_id", "run", "metric", "earlier_gains", where="user_id IS NOT NULL")
_index(
    outcomes,
    *("run", "arrived_at", "number", "ordinal"),
    name="outcomes_by_arrival",
    # The second condition keeps a planner from using the index to look for a decision's rewards.
    where="amount IS NOT NULL AND arrived_at IS NOT NULL",
)
_index(events, "run", "number")
