"""Walking a run's decisions a stretch at a time, so that no statement takes long."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, and_, case, func, select

from manyarms.store.database import Session
from manyarms.store.tables import decisions

END = 2**62
"""Beyond the number of any decision."""


def within(log: Table, run: int, numbers: range) -> ColumnElement[bool]:
    return and_(log.c.run == run, log.c.number.between(numbers.start, numbers.stop - 1))


def first_stretch(source: Session | Connection, run: int, numbers: range, size: int) -> range:
    """The start of `numbers`, as far as it holds `size` decisions. Empty if it holds none."""
    first = select(decisions.c.number).where(within(decisions, run, numbers))
    some = first.order_by(decisions.c.number).limit(size).subquery()
    last = source.execute(select(func.max(some.c.number))).scalar()
    return range(0) if last is None else range(numbers.start, last + 1)


def is_play(*, rewarded_only: bool) -> ColumnElement[bool]:
    return decisions.c.total.is_not(None) if rewarded_only else decisions.c.seen


def sums_of(reward: ColumnElement[Any], plays: ColumnElement[int]) -> list[ColumnElement[Any]]:
    """An arm's n, total, squares and successes. A null reward is 0."""
    # PostgreSQL raises an error where a square is too small to hold.
    square = case((func.abs(reward) > 1e-150, reward * reward), else_=0.0)
    terms = 1, func.coalesce(reward, 0.0), square, case((reward > 0, 1), else_=0)
    return [func.sum(plays * term) for term in terms]
