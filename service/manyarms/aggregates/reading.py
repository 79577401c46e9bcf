"""A run's aggregates as they stand: what is stored, and what the journal has to add."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import orjson

from manyarms.aggregates.batch import Batch
from manyarms.aggregates.registry import aggregates_of, kept_periods
from manyarms.domain.basis import read_basis
from manyarms.domain.tallies import Entry
from manyarms.store.database import Session
from manyarms.store.records import RunRecord
from manyarms.store.sums import CURRENT, Periods
from manyarms.sums import Sums


class Aggregates:
    def __init__(
        self, session: Session, run: RunRecord, entries: Sequence[Entry], now: float
    ) -> None:
        """`entries` are those that came after the run was last compacted."""
        self.run = run
        self.basis = read_basis(run.basis)
        self._session = session
        self._entries = entries
        self._now = now

    def read(self, *wanted: Periods | str) -> dict[str, Sums]:
        """In one query."""
        ranges = self.ranges(*wanted)
        return self.completed(CURRENT.read(self._session, self.run.id, ranges), ranges)

    def ranges(self, *wanted: Periods | str) -> list[Periods]:
        """A name stands for all that is kept of that aggregate."""
        ranges = [asked for asked in wanted if not isinstance(asked, str)]
        for name in (asked for asked in wanted if isinstance(asked, str)):
            ranges += kept_periods(name, self.basis, self._now)
        return ranges

    def completed(self, found: dict[str, Sums], ranges: Sequence[Periods]) -> dict[str, Sums]:
        """Adds the journal's part to the stored sums that were `found` for those ranges."""
        for name, start, end in ranges if self._entries else ():
            found[name] += self.fresh(name).between(start, end)
        return found

    def one(self, wanted: Periods | str) -> Sums:
        [sums] = self.read(wanted).values()
        return sums

    def fresh(self, name: str) -> Sums:
        """What the entries that are not yet compacted add to this aggregate."""
        return self.batch.once(aggregates_of(self.basis)[name].sums) if self._entries else Sums()

    @cached_property
    def batch(self) -> Batch:
        return Batch(self._entries, self.basis, self._now)

    @cached_property
    def signals(self) -> Counter[str]:
        counts = Counter[str](orjson.loads(self.run.signals))
        for entry in self._entries:
            counts.update(entry.signals)
        return counts

    @property
    def last_reward_at(self) -> float | None:
        """From the last entry, not the highest time, so that a wrong clock's date does not stay."""
        times = (entry.rewarded_at for entry in reversed(self._entries))
        return next(filter(None, times), self.run.last_reward_at)
