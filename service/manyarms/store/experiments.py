"""Experiments, their arms, and the record of edits."""

import secrets
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from itertools import starmap
from typing import Any

from sqlalchemy import ClauseElement, Connection, TableClause, func, select
from sqlalchemy.dialects.postgresql import insert

from manyarms.store.bulk import bulk, inserting, replacing, updating
from manyarms.store.database import Session
from manyarms.store.records import ArmRecord, EditRecord, ExperimentRecord
from manyarms.store.tables import arms, edits, experiments, runs

ARM_COUNTERS = (
    *("n", "total", "squares", "successes", "residue", "q", "alpha", "beta"),
    *("decisions", "day", "decisions_that_day", "newest"),
)

_IDS = bulk(
    experiments,
    ["key"],
    lambda given: select(experiments.c.id).where(experiments.c.key.in_(select(given.c.key))),
)


def in_order_of_ids(given: TableClause) -> ClauseElement:
    """Locks are taken in this order, so that replicas cannot deadlock."""
    wanted = select(experiments).where(experiments.c.id.in_(select(given.c.id)))
    return wanted.order_by(experiments.c.id)


_LOCK = bulk(experiments, ["id"], in_order_of_ids, locking=True)
_ARMS_SINCE = bulk(
    arms,
    ["experiment_id", "revision"],
    lambda given: (
        select(arms)
        .where(arms.c.experiment_id == given.c.experiment_id, arms.c.revision > given.c.revision)
        .order_by(arms.c.position)
    ),
)

_PROGRESS = ("last_number", "version", "unfolded")

SAVE_EXPERIMENTS = updating(
    experiments, *(each.name for each in experiments.c if each.name not in ("id", "key"))
)
SAVE_PROGRESS = updating(experiments, *_PROGRESS)
SAVE_FEEDBACK = updating(experiments, *_PROGRESS, "feedback", "contest", "repairs")
SAVE_ARMS = replacing(arms)
SAVE_COUNTERS = updating(arms, *ARM_COUNTERS)
ADD_EDITS = inserting(edits)


def ids_of(session: Session, keys: Iterable[str]) -> list[int]:
    return [id_ for (id_,) in session.look_up(_IDS, [(key,) for key in keys])]


def lock(session: Session, ids: Collection[int]) -> list[ExperimentRecord]:
    """Whoever holds an experiment's row may change all that belongs to the experiment."""
    return list(starmap(ExperimentRecord, session.look_up(_LOCK, [(id_,) for id_ in ids])))


def arms_since(session: Session, experiment_id: int, revision: int) -> list[ArmRecord]:
    return list(starmap(ArmRecord, session.look_up(_ARMS_SINCE, [(experiment_id, revision)])))


def create(session: Session, record: ExperimentRecord) -> bool:
    """Adds the row and gives the record its id and run. False if the key is taken."""
    while True:
        # A counter would go back with a restored backup, and give old links a new experiment.
        record.id = 1 + secrets.randbelow(2**31 - 1)
        statement = insert(experiments).values(asdict(record)).on_conflict_do_nothing()
        if session.execute(statement.returning(experiments.c.id)).scalar():
            record.run = start_run(session)
            return True
        if ids_of(session, [record.key]):
            return False


def delete(session: Session, experiment_id: int) -> None:
    session.execute(experiments.delete().where(experiments.c.id == experiment_id))
    for table in (arms, edits):
        session.execute(table.delete().where(table.c.experiment_id == experiment_id))


def start_run(session: Session) -> int:
    statement = runs.insert().values(discarded=False).returning(runs.c.id)
    return int(session.execute(statement).scalar_one())


def discard_run(session: Session, run: int) -> None:
    """Its rows are out of reach at once, and are swept away in small steps."""
    session.execute(runs.update().where(runs.c.id == run).values(discarded=True))


def due(session: Session, now: float, limit: int) -> Sequence[int]:
    statement = select(experiments.c.id).where(experiments.c.due_at <= now).limit(limit)
    return session.execute(statement).scalars().all()


def awaiting_verdict(session: Session, after: int, limit: int) -> Sequence[int]:
    """The running experiments that have a `finish_when`, in the order of their ids."""
    statement = select(experiments.c.id).where(
        experiments.c.id > after,
        experiments.c.status == "running",
        experiments.c.settings.contains('"finish_when":"', autoescape=True),
    )
    return session.execute(statement.order_by(experiments.c.id).limit(limit)).scalars().all()


def page(connection: Connection, after: str, search: str, limit: int) -> Sequence[Any]:
    """Experiments by key, each with `winner_key`, and `arm_count`, `n` and `total` of its arms."""
    its_arms = arms.c.experiment_id == experiments.c.id
    winner = arms.c.position == experiments.c.winner
    statement = (
        select(
            *experiments.c["key", "status", "settings", "created_at"],
            select(arms.c.key).where(its_arms, winner).label("winner_key"),
            select(func.count()).where(its_arms).label("arm_count"),
            select(func.sum(arms.c.n)).where(its_arms).label("n"),
            select(func.sum(arms.c.total)).where(its_arms).label("total"),
        )
        .where(experiments.c.key > after, experiments.c.key.icontains(search, autoescape=True))
        .order_by(experiments.c.key)
        .limit(limit)
    )
    return connection.execute(statement).all()


def edits_before(
    connection: Connection, experiment_id: int, revision: int, limit: int
) -> list[EditRecord]:
    statement = (
        select(edits)
        .where(edits.c.experiment_id == experiment_id, edits.c.revision < revision)
        .order_by(edits.c.revision.desc())
        .limit(limit)
    )
    return list(starmap(EditRecord, connection.execute(statement)))
