"""A salt for each run of a split, and the number of each metric's events.

On PostgreSQL, it also adds the functions that end a commit and put the journal in order.
"""

import json
import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

# Each argument is null, or a JSON list of rows: an experiment's id and revision for the first two,
# a decision's number, run and next ordinal for the third, and for the last the run and number of a
# decision whose event ids were deleted. Each query in a volatile function sees all that has been
# committed, and also its own statement's changes, such as a new revision.
# Experiments share 32 locks by their ids, so a commit takes few however many it covers. It takes
# them in order, so two commits cannot deadlock.
STILL_HOLDS = """
    CREATE FUNCTION still_holds(relied_on jsonb, revised jsonb, unchanged jsonb, cleared jsonb)
    RETURNS boolean LANGUAGE plpgsql VOLATILE AS $$
    DECLARE
        lock_class constant integer := hashtext('manyarms.still_holds');
    BEGIN
        PERFORM CASE WHEN alone THEN pg_advisory_xact_lock(lock_class, stripe)
            ELSE pg_advisory_xact_lock_shared(lock_class, stripe) END
        FROM (
            SELECT mod((fields->>0)::integer, 32), bool_or(is_revised)
            FROM (VALUES (relied_on, false), (revised, true)) AS given (list, is_revised),
                jsonb_array_elements(list) AS fields
            GROUP BY 1 ORDER BY 1
        ) AS in_order (stripe, alone);
        RETURN NOT EXISTS (
            SELECT FROM jsonb_array_elements(relied_on) AS fields
            WHERE (fields->>1)::bigint IS DISTINCT FROM
                    (SELECT revision FROM manyarms.experiments WHERE id = (fields->>0)::integer)
                AND fields->0 NOT IN (SELECT own->0 FROM jsonb_array_elements(revised) AS own)
        ) AND (unchanged IS NULL OR NOT EXISTS (
            SELECT FROM jsonb_array_elements(unchanged) AS fields, manyarms.outcomes
            WHERE (number, run, ordinal) =
                ((fields->>0)::bigint, (fields->>1)::integer, (fields->>2)::integer)
        )) AND (cleared IS NULL OR NOT EXISTS (
            SELECT FROM jsonb_array_elements(cleared) AS fields, manyarms.events
            WHERE (run, number) = ((fields->>0)::integer, (fields->>1)::bigint)
        ));
    END $$
"""

# It takes the snapshot that its last call returned, and looks only for the rows of transactions
# that had not ended by then. Rows that were ordered earlier leave dead index entries, which a long
# reader keeps from being vacuumed. Format 0003 left its unordered rows at position 0.
ORDER_JOURNAL = """
    DROP FUNCTION order_journal;
    CREATE FUNCTION order_journal(seen txid_snapshot) RETURNS text LANGUAGE plpgsql VOLATILE AS $$
    DECLARE
        seen_now constant text := txid_current_snapshot();
        were_open constant bigint[] := ARRAY(SELECT -txid_snapshot_xip(seen));
        newer constant bigint := -txid_snapshot_xmax(seen);
        unordered constant bigint[] := ARRAY(
            SELECT position FROM manyarms.journal WHERE position <= newer
            UNION ALL
            SELECT position FROM manyarms.journal WHERE position = ANY(were_open || 0::bigint)
        );
        next bigint;
    BEGIN
        IF cardinality(unordered) > 0 THEN
            UPDATE manyarms.progress SET value = value + 1 WHERE name = 'latest'
                RETURNING value INTO next;
            UPDATE manyarms.journal SET position = next WHERE position = ANY(unordered);
        END IF;
        RETURN seen_now;
    END $$
"""


def upgrade() -> None:
    for name in ("hourly_to", "daily_to", "emptied_to"):
        op.add_column("runs", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("first_minute", sa.BigInteger))
    op.add_column("runs", sa.Column("fully_pruned", sa.Boolean, nullable=False, server_default="0"))
    op.add_column("experiments", sa.Column("salt", sa.Text()))
    op.add_column("experiments", sa.Column("event_starts", sa.Text()))
    op.add_column("experiments", sa.Column("upgraded_at", sa.Double()))
    op.execute(sa.text("UPDATE experiments SET upgraded_at = :now").bindparams(now=time.time()))
    op.add_column("outcomes", sa.Column("value", sa.Double()))
    op.add_column("outcomes", sa.Column("corrects", sa.Integer()))
    op.add_column("outcomes", sa.Column("bucket", sa.Integer()))
    op.create_table(
        "links",
        sa.Column("user_id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql")),
        sa.Column("ids", sa.Text(), nullable=False),
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("linked_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("user_id", name="links_pk"),
        sqlite_with_rowid=False,
    )
    op.add_column("decisions", sa.Column("ahead", sa.Boolean()))
    op.create_index("experiments_by_status", "experiments", ["status", "created_at"])
    op.create_index("experiments_by_status_and_key", "experiments", ["status", "key"])
    where = sa.text("""settings LIKE '%"overrides":{%'""")
    partial: dict[str, Any] = {"sqlite_where": where, "postgresql_where": where}
    op.create_index("experiments_with_overrides", "experiments", ["id"], **partial)
    count_events(op.get_bind())
    count_repeats_in_full()
    add_past_events()
    op.add_column("decisions", sa.Column("sent_as", sa.Text()))
    op.create_table(
        "erasures",
        sa.Column("user_digest", sa.LargeBinary()),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("user_digest", name="erasures_pk"),
    )
    for column in ("number", "time"):
        op.create_index(f"erasures_by_{column}", "erasures", [column])
    if op.get_bind().dialect.name == "postgresql":
        op.execute(STILL_HOLDS)
        op.execute(ORDER_JOURNAL)


def add_past_events() -> None:
    op.add_column("decisions", sa.Column("past", sa.LargeBinary()))
    name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    tables: dict[str, dict[str, Any]] = {
        "past_totals": {"event": name, "total": sa.Double(), "count": sa.Double()},
        "past_ids": {
            "digest": sa.LargeBinary(),
            "number": sa.BigInteger(),
            "sent": sa.LargeBinary(),
        },
    }
    for table, own in tables.items():
        columns = {"user_digest": sa.LargeBinary(), **own, "time": sa.Double()}
        op.create_table(
            table,
            *(sa.Column(column, type_, nullable=False) for column, type_ in columns.items()),
            sa.PrimaryKeyConstraint(*list(columns)[:2], name=f"{table}_pk"),
            sqlite_with_rowid=False,
        )
        op.create_index(f"{table}_by_time", table, ["time"])


def count_repeats_in_full() -> None:
    """The sums hold repeat visitors' weights, and lack buckets, paces and exclusions' counts."""
    # Nothing tells erased users apart any more, so they share a bucket.
    op.execute("""
        UPDATE decisions SET user_order = -1 WHERE user_id IS NULL AND (number, run) IN
            (SELECT number, run FROM outcomes WHERE user_id IS NULL AND earlier_gains IS NOT NULL)
    """)
    op.execute("""
        INSERT INTO progress (name, value) SELECT 'outdated_sums', 1
        WHERE EXISTS (SELECT 1 FROM runs WHERE basis IS NOT NULL)
    """)
    op.drop_column("outcomes", "weight")


def count_events(connection: sa.Connection) -> None:
    """Neither a sighting, which has no amount, nor a refund is an event."""
    counts = sa.text("""
        SELECT run, metric, count(*) FROM outcomes
        WHERE amount >= 0 OR (amount < 0 AND event_id IS NULL) GROUP BY run, metric
    """)
    read = sa.text("SELECT signals FROM runs WHERE id = :run")
    write = sa.text("UPDATE runs SET signals = :signals WHERE id = :run")
    for run, metric, count in connection.execute(counts).all():
        if stored := connection.scalar(read, {"run": run}):
            signals = json.loads(stored) | {f"events:{metric}": count}
            connection.execute(write, {"run": run, "signals": json.dumps(signals)})
