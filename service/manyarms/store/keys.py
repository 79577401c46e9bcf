"""API keys, and the secret behind decision ids."""

from itertools import starmap

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from manyarms.store.database import Session
from manyarms.store.records import KeyRecord
from manyarms.store.tables import keys, secrets


def every_key(source: Session | Connection) -> list[KeyRecord]:
    return list(starmap(KeyRecord, source.execute(select(keys).order_by(keys.c.name))))


def add_key(session: Session, record: KeyRecord) -> bool:
    """False if the name is taken."""
    statement = insert(keys).values(record._asdict()).on_conflict_do_nothing()
    return session.execute(statement.returning(keys.c.name)).scalar() is not None


def remove_key(session: Session, name: str) -> bool:
    return session.execute(keys.delete().where(keys.c.name == name)).rowcount > 0


def secret(connection: Connection, name: str) -> bytes:
    statement = select(secrets.c.value).where(secrets.c.name == name)
    return bytes(connection.execute(statement).scalar_one())
