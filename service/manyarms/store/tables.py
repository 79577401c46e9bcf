"""The schema.

The decisions and observations are the truth; the counters and periods are their running summary.
Whatever a reset discards belongs to a *run*, so that a reset is the start of a new run.
Times are epoch seconds. A decision's `number` is its time in microseconds, made unique.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

VERSION_TABLE = "manyarms_version"
SCHEMA = "manyarms"
"""Where PostgreSQL keeps the tables. Statements name it, as a pooler keeps no `search_path`."""
IN_SCHEMA: dict[str | None, str | None] = {None: SCHEMA}

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "uq": "%(table_name)s_%(column_0_N_name)s_unique",
        "ix": "%(table_name)s_by_%(column_0_name)s",
    }
)

# Sorted by code point, as SQLite does; PostgreSQL compares these faster too.
Name = Text().with_variant(Text(collation="C"), "postgresql")


def _key(name: str, type_: Any) -> Column[Any]:
    return Column(name, type_, primary_key=True, autoincrement=False)


def _required(name: str, type_: Any) -> Column[Any]:
    return Column(name, type_, nullable=False)


def _sums() -> list[Column[Any]]:
    return [
        _required("n", BigInteger),
        _required("total", Double),
        _required("squares", Double),
        _required("successes", BigInteger),
    ]


secrets = Table("secrets", metadata, _key("name", Name), _required("value", LargeBinary))

keys = Table(
    "keys",
    metadata,
    _key("name", Name),
    _required("digest", LargeBinary),
    _required("role", Text),
    _required("origins", Text),
    _required("created_at", Double),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("discarded", Boolean, nullable=False, index=True),
    # The periods and cells hold the journal up to this version.
    Column("folded_to", BigInteger, nullable=False, server_default="0"),
    # The decision numbers that retention, and the sweep of a discarded run, have come to.
    Column("pruned_to", BigInteger, nullable=False, server_default="0"),
    Column("swept_to", BigInteger, nullable=False, server_default="0"),
    sqlite_autoincrement=True,
)

experiments = Table(
    "experiments",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Name, nullable=False, unique=True),
    _required("created_at", Double),
    # A hash of the request that created it, to tell a retry from a clash.
    _required("request_hash", LargeBinary),
    _required("settings", Text),
    _required("status", Text),
    Column("winner", Integer),
    # When it must finish by itself; null once it has.
    Column("due_at", Double, index=True),
    _required("run", Integer),
    _required("first_number", BigInteger),
    _required("last_number", BigInteger),
    # `revision` counts changes of settings, and `version` the entries in the journal.
    _required("revision", BigInteger),
    _required("version", BigInteger),
    # The size of the entries that have yet to be folded.
    _required("unfolded", Integer),
    Column("feedback", Text),
    Column("contest", LargeBinary),
    # How often `manyarms verify` has corrected the counters.
    _required("repairs", Integer),
    sqlite_autoincrement=True,
)

arms = Table(
    "arms",
    metadata,
    _key("experiment_id", Integer),
    _key("position", Integer),
    *_sums(),
    # What rounding has left out of `squares`.
    _required("residue", Double),
    _required("q", Double),
    _required("alpha", Double),
    _required("beta", Double),
    _required("decisions", BigInteger),
    _required("day", Integer),
    _required("decisions_that_day", BigInteger),
    # The top of the arm's stack of decisions that may still wait for a reward.
    Column("newest", BigInteger),
    _required("revision", BigInteger),
    _required("key", Name),
    _required("terms", Text),
    _required("payload", Text),
    # Its decision ids carry this, to tell it from an arm that had its position before a restore.
    Column("nonce", Integer, nullable=False, server_default="0"),
)

edits = Table(
    "edits",
    metadata,
    _key("experiment_id", Integer),
    _key("revision", BigInteger),
    _required("time", Double),
    _required("by", Text),
    _required("action", Text),
    _required("details", Text),
)

decisions = Table(
    "decisions",
    metadata,
    _key("run", Integer),
    _key("number", BigInteger),
    _required("arm", Integer),
    # Its place in a ranking, from 0.
    _required("slot", Integer),
    Column("user_id", Name),
    _required("probability", Double),
    # Every arm's probability in this draw, as little-endian float32; NaN if it was not eligible.
    Column("vector", LargeBinary),
    # Its audience, slot and rivals, for learning from context, rankings and lists.
    Column("note", LargeBinary),
    _required("seen", Boolean),
    # The decision below this one on its arm's stack. An index by arm would do the same job at
    # the price of a page written for each arm in each commit.
    Column("previous", BigInteger),
    # The one reward without an event id, and the sum of all its rewards. Null until reported.
    Column("reward", Double),
    Column("total", Double),
    Index(
        None,
        "user_id",
        "run",
        "number",
        sqlite_where=text("user_id IS NOT NULL"),
        postgresql_where=text("user_id IS NOT NULL"),
    ),
    sqlite_with_rowid=False,
)

# An event id is filed as a hash, once for each way in which a retry may name its decision.
events = Table(
    "events",
    metadata,
    _required("run", Integer),
    # The hash covers the run. With the run in the key, a planner might scan the other index.
    _key("digest", LargeBinary),
    _required("number", BigInteger),
    _required("arm", Integer),
    _required("reward", Double),
    # Whether this is the way in which it was first sent.
    _required("as_sent", Boolean),
    Index(None, "run", "number"),
    sqlite_with_rowid=False,
)

observations = Table(
    "observations",
    metadata,
    _key("run", Integer),
    _key("number", BigInteger),
    _required("arm", Integer),
    _required("reward", Double),
    _required("plays", BigInteger),
    sqlite_with_rowid=False,
)

# The plays of deleted decisions, by day (its first `number`) and by whether they earned anything.
pruned = Table(
    "pruned",
    metadata,
    _key("run", Integer),
    _key("number", BigInteger),
    _key("arm", Integer),
    _key("earned", Boolean),
    *_sums(),
    sqlite_with_rowid=False,
)

# What each of the latest commits changed. Replicas catch up from it, and it is folded into the
# periods in bulk, which spares each commit three rows for every arm that it touched.
journal = Table(
    "journal",
    metadata,
    _key("run", Integer),
    _key("version", BigInteger),
    _required("entry", Text),
    sqlite_with_rowid=False,
)

# Sums by minute, hour and day (`span`, in seconds). A reward belongs to its decision's period.
periods = Table(
    "periods",
    metadata,
    _key("run", Integer),
    _key("span", Integer),
    _key("start", BigInteger),
    _key("arm", Integer),
    _key("observed", Boolean),
    *_sums(),
    sqlite_with_rowid=False,
)

# The values of context, as a JSON list, that each cell from 0 up stands for.
audiences = Table(
    "audiences", metadata, _key("run", Integer), _key("cell", Integer), _required("name", Text)
)

# Weighted sums by audience. The cells below 0 are those of slots and eligibility lists.
cells = Table(
    "cells",
    metadata,
    _key("run", Integer),
    _key("cell", Integer),
    _key("arm", Integer),
    *(_required(name, Double) for name in ("plays", "total", "squares", "successes")),
    # Under a half-life, the sums have faded up to this time.
    _required("time", Double),
    sqlite_with_rowid=False,
)
