"""A schema of their own for PostgreSQL's tables, and a nonce for each arm."""

import sqlalchemy as sa
from alembic import op

from manyarms.store.postgres.schema import schema_to_move_from

revision = "0002"
down_revision = "0001"

# A writer locks its experiments first. Doing likewise cannot deadlock with one still running.
TABLES = (
    *("experiments", "arms", "audiences", "cells", "decisions", "edits", "events", "journal"),
    *("keys", "observations", "periods", "pruned", "runs", "secrets"),
)
GRANTEES = """
    SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass(:name) AND grantee <> relowner
"""


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name == "postgresql" and (source := schema_to_move_from(connection)):
        move_tables(source)
    op.add_column("arms", sa.Column("nonce", sa.Integer(), nullable=False, server_default="0"))
    # A role named manyarms has the new schema on its path. This stops its older replicas too.
    op.alter_column("experiments", "fingerprint", new_column_name="request_hash")


def move_tables(source: str) -> None:
    for table in TABLES:
        op.execute(f"ALTER TABLE {source}.{table} SET SCHEMA manyarms")
    for name in (*TABLES, "experiments_id_seq", "runs_id_seq", "manyarms_version"):
        revoke_grants(f"manyarms.{name}")
    # This one stays. Without it, an older release would start afresh on empty tables.
    op.execute(f"UPDATE {source}.manyarms_version SET version_num = '{revision}'")
    revoke_grants(f"{source}.manyarms_version")


def revoke_grants(name: str) -> None:
    """A host's default privileges may have opened the table to its anonymous role."""
    for grantee in op.get_bind().scalars(sa.text(GRANTEES), {"name": name}).all():
        op.execute(f"REVOKE ALL ON {name} FROM {grantee} CASCADE")
