"""The plays of a run's decisions over time. Observations are left out."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Table, case, func, select

from manyarms.store import history
from manyarms.store.history import MINUTE
from manyarms.store.records import MICROSECONDS
from manyarms.store.stretches import is_play, within
from manyarms.store.tables import decisions, periods

OTHER_ARMS = -1

Sums = dict[tuple[int, int], tuple[int, float]]
"""Plays and their total reward, by the start of a period and an arm."""


class Series:
    """It reads one snapshot. Arms that `only` does not list come together, as `OTHER_ARMS`."""

    def __init__(self, connection: Connection, run: int, only: Collection[int] | None) -> None:
        self._connection = connection
        self._run = run
        self._only = only
        self._fresh = [t for t in history.unfolded_tallies(connection, run) if not t.observed]

    def extent(self) -> tuple[int, int]:
        """From the start of the first minute with a play to the end of the last."""
        minutes = select(periods.c.start).where(*self._periods_of(MINUTE)).limit(1)
        times = [tally.time for tally in self._fresh]
        for order in (periods.c.start, periods.c.start.desc()):
            times += self._connection.scalars(minutes.order_by(order))
        if not times:
            return 0, 0
        return min(times) // MINUTE * MINUTE, max(times) // MINUTE * MINUTE + MINUTE

    def by_period(self, start: int, end: int, step: int) -> Sums:
        """For steps of whole minutes."""
        span = max(span for span in history.SPANS if step % span == 0)
        folded = self._grouped(
            periods,
            periods.c.start - periods.c.start % step,
            periods.c.n,
            *self._periods_of(span),
            periods.c.start.between(start, end - 1),
        )
        sums = defaultdict(lambda: (0, 0.0), folded)
        for tally in self._fresh:
            if start <= tally.time < end:
                arm = tally.arm if self._only is None or tally.arm in self._only else OTHER_ARMS
                n, total = sums[place := (tally.time // step * step, arm)]
                sums[place] = n + tally.n, total + tally.total
        return sums

    def from_log(self, start: int, end: int, step: int, *, rewarded_only: bool) -> Sums:
        """For steps that the periods are too coarse for."""
        return self._grouped(
            decisions,
            decisions.c.number // (step * MICROSECONDS) * step,
            1,
            within(decisions, self._run, range(start * MICROSECONDS, end * MICROSECONDS)),
            is_play(rewarded_only=rewarded_only),
        )

    def plays_since(self, time: float, span: int) -> int:
        """Counted from the start of the next period of that span."""
        start = (int(time) // span + 1) * span
        return sum(n for n, _ in self.by_period(start, 2**40, span).values())

    def _periods_of(self, span: int) -> list[Any]:
        return [periods.c.run == self._run, periods.c.span == span, ~periods.c.observed]

    def _grouped(self, table: Table, time: Any, plays: Any, *conditions: Any) -> Sums:
        arm: Any = table.c.arm
        if self._only is not None:
            arm = case((arm.in_(self._only), arm), else_=OTHER_ARMS)
        sums = func.sum(plays), func.sum(table.c.total)
        statement = select(time.label("period"), arm.label("owner"), *sums).where(*conditions)
        rows = self._connection.execute(statement.group_by("period", "owner"))
        return {(period, owner): (int(n), total or 0.0) for period, owner, n, total in rows}
