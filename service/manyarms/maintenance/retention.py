"""Deletes what is no longer kept: discarded runs, old links, and old decisions, whose sums stay."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import orjson
from msgspec.structs import replace

from manyarms.aggregates import volume
from manyarms.aggregates.batch import Batch
from manyarms.aggregates.reading import Aggregates
from manyarms.aggregates.registry import (
    aggregates_of,
    expired_periods,
    final_periods,
    pruned_periods,
    sums_of,
    without_expired,
)
from manyarms.aggregates.rollups import BY_SPAN, TOTALS
from manyarms.domain.experiment import read_settings
from manyarms.domain.history import tallies_of
from manyarms.domain.tallies import Entry
from manyarms.domain.users import frequency_key, past_key
from manyarms.durations import DAY, HOUR, MINUTE, QUARTER
from manyarms.models.strategies.decayed_counts import DAYS_BY_HOUR
from manyarms.operations.engine import Engine
from manyarms.operations.past_events import KEPT_SECONDS
from manyarms.operations.rebuild import difference
from manyarms.store import experiments, limits, links, past, runs, scans
from manyarms.store.bulk import Writes
from manyarms.store.records import ALL_NUMBERS, MICROSECONDS, ExperimentRecord, LinkRecord
from manyarms.store.sums import CURRENT, OPENING, Periods
from manyarms.writer.reader import Reader
from manyarms.writer.revising import revise_row

STEP = 500
"""The rows that one commit changes: few, since choices wait behind it."""
_RUNS_AT_ONCE = 100
_EXPERIMENTS_IN_A_STEP = 50


class Retention:
    """It looks for old decisions once a day, going through the runs in order of id."""

    def __init__(self, engine: Engine, days: int | None) -> None:
        self._engine = engine
        self._days = days
        self._today = self._stepped_at = 0.0
        self._last_done: int | None = None
        """None once today's pass is over."""
        self._last_link: str | None = None
        """Likewise for the pass through the links, which follows."""
        self._looked_at: set[int] = set()

    async def step(self) -> bool:
        """Tells whether more may be waiting."""
        # Past events expire by the previous step's time, so that a clock spike deletes none.
        earlier, self._stepped_at = self._stepped_at, self._engine.clock()
        if writes := await self._engine.read(lambda r: _next_purge(r, earlier), fresh=False):
            await self._engine.commit(writes)
            return True
        if self._days is not None and (today := self._engine.clock() // DAY * DAY) != self._today:
            self._today, self._last_done, self._last_link = today, 0, ""
            self._looked_at.clear()
        if self._last_done is None and self._last_link is None:
            return False
        if step := await self._engine.read(self._next_step, fresh=False):
            writes, revised = step
            # Large rewards can be clipped only while they are in the log, so look first. If that
            # rebuilds the run, these writes conflict and the next step works them out again.
            for experiment_id in set(revised) - self._looked_at:
                await self._engine.look_if_it_exists(experiment_id, patiently=True)
                self._looked_at.add(experiment_id)
            await self._engine.commit(writes, revised)
        return True

    def _next_step(self, reader: Reader) -> tuple[Writes, list[int]] | None:
        """The next writes, and the id of the experiment that they revise."""
        # Take the earlier of two readings of the clock, so that a clock spike deletes nothing.
        before = min(self._today, reader.now // DAY * DAY) - (self._days or 0) * DAY
        if self._last_done is None:
            found = links.after(reader.snapshot, self._last_link or "", STEP)
            self._last_link = found[-1].user_id if found else None
            unlinking = _unlink(reader, found, before, self._engine.secret)
            return (unlinking, []) if unlinking else None
        # Ask for one run at a time: a search for more would pass over many fully pruned ones.
        for _ in range(_EXPERIMENTS_IN_A_STEP):
            if not (some := runs.next_to_prune(reader.snapshot, self._last_done)):
                self._last_done = None
                break
            if writes := _prune(reader, some[0], before):
                self._last_done = some[0].run - 1
                return writes, [some[0].id]
            self._last_done = some[0].run
        return None


def _next_purge(reader: Reader, earlier: float) -> Writes:
    """Deletes a few rows of discarded runs, and of frequency caps and past events that ran out.

    One pass through the log serves all the runs that were waiting when it began.
    """
    snapshot, writes = reader.snapshot, Writes()
    limits.delete_expired(snapshot, writes, reader.now, STEP)
    past.delete_older(snapshot, writes, min(earlier, reader.now) - KEPT_SECONDS, STEP)
    found = runs.to_purge(snapshot, reader.now, _RUNS_AT_ONCE)
    group = [run for run in found if run.purged_to == found[0].purged_to]
    if group and (numbers := range(group[0].purged_to, ALL_NUMBERS.stop)):
        ids = [run.id for run in group]
        doomed, covered = scans.decisions_in(
            snapshot, ids, scans.first_range(snapshot, numbers), STEP
        )
        scans.delete(writes, doomed)
        for run in group:
            runs.rewrite(writes, run, purged_to=covered.stop)
    else:
        room = STEP
        for run in group:
            if room > 0:
                room -= runs.delete_some(snapshot, writes, run, room)
    return writes


def _unlink(reader: Reader, found: Sequence[LinkRecord], before: float, secret: bytes) -> Writes:
    """Deletes older links, unless an erasure would need them to find all that names the person."""
    old = {link.ids: orjson.loads(link.ids) for link in found if link.linked_at < before}
    snapshot, users = reader.snapshot, set(chain(*old.values()))
    owners = {key(user, secret): user for user in users for key in (frequency_key, past_key)}
    named = {owners.get(key, key) for key in links.with_rows(snapshot, users, list(owners))}
    if users - named:
        for rule in reader.exclusions.of_users(snapshot):
            named.update(users & (rule.users or {}).keys())
        for record in experiments.with_overrides(snapshot):
            named.update(read_settings(record.settings).overrides or ())
    rows = ((user, text) for text, ids in old.items() if named.isdisjoint(ids) for user in ids)
    return Writes.of(links.DELETE, *sorted(rows))


def _prune(reader: Reader, record: ExperimentRecord, closed_before: float) -> Writes | None:
    """One step toward keeping only coarse sums of the decisions whose window closed before then."""
    before = int(closed_before - read_settings(record.settings).reward.window_seconds)
    if before < record.created_at:
        return None
    aggregates = reader.aggregates(record.run)
    # Minutes go first, so that they never become opening sums. Strategies read a week of hours.
    writes = (
        _drop_minutes(reader, aggregates, before // HOUR * HOUR)
        or _delete_decisions(reader, record, aggregates, before)
        or _drop_opening_sums(reader, aggregates)
        or _drop_hours(reader, record, aggregates, (before // DAY - DAYS_BY_HOUR) * DAY)
    )
    basis = aggregates.basis
    # A rebuild that is waiting needs these decisions.
    if not writes or reader.experiment_of(record).wanted_basis(basis.clips) != basis:
        return None
    # A new revision stops a replica that has just read a doomed decision from adding a refund.
    revise_row(writes, record)
    return writes


def _drop_minutes(reader: Reader, aggregates: Aggregates, end: int) -> Writes | None:
    run = aggregates.run
    first = CURRENT.first_period(reader.snapshot, run.id, BY_SPAN[MINUTE])
    if first is None or first >= end:
        return None
    end = max(run.hourly_to, min(end, (first + STEP * MINUTE) // HOUR * HOUR))
    return _dropping(aggregates, hourly_to=end, first_minute=run.first_minute or first)


def _delete_decisions(
    reader: Reader, record: ExperimentRecord, aggregates: Aggregates, before: int
) -> Writes | None:
    run, basis, snapshot, writes = aggregates.run, aggregates.basis, reader.snapshot, Writes()
    since, stop = max(run.pruned_to // MICROSECONDS - QUARTER, 1), before * MICROSECONDS
    busy = volume.busy_numbers(aggregates.one(Periods(volume.VOLUME, since, before)))
    old = (range(max(span.start, run.pruned_to), min(span.stop, stop)) for span in busy)
    if not (numbers := next(filter(None, old), None)):
        return None
    found, covered = scans.decisions_in(
        snapshot, [run.id], scans.first_range(snapshot, numbers), STEP
    )
    experiment, now = reader.experiment_of(record), reader.now
    sticky, end = experiment.settings.sticky, covered.stop // MICROSECONDS // HOUR * HOUR
    doomed = [old for old in found if not (sticky and old.decision.user_id)]
    emptied_to = run.emptied_to if sticky else max(run.emptied_to, end)
    final = final_periods(basis, replace(run, emptied_to=emptied_to))
    sums = sums_of(Batch([Entry(tallies_of(doomed, experiment.exclusions))], basis, now))
    OPENING.add(snapshot, writes, {run.id: without_expired(sums, basis, now, *final)})
    OPENING.drop(writes, run.id, expired_periods(basis, min(run.compacted_at, now)) + final)
    scans.delete(writes, doomed)
    runs.rewrite(writes, run, pruned_to=covered.stop, emptied_to=emptied_to, compacted_at=now)
    return writes


def _drop_opening_sums(reader: Reader, aggregates: Aggregates) -> Writes | None:
    """Once the log is empty they only repeat the run's sums, which are then compressed."""
    run, basis, snapshot, writes = aggregates.run, aggregates.basis, reader.snapshot, Writes()
    if run.fully_pruned or not run.pruned_to:
        return None
    everything = list(map(Periods, aggregates_of(basis)))
    # The first read spares a run that has decisions left the second, which may be large.
    for wanted in [volume.IN_ALL], everything:
        stored, opening = (table.read(snapshot, run.id, wanted) for table in (CURRENT, OPENING))
        gaps = {name: difference(stored[name], opening[name]) for name in stored}
        if any(without_expired(gaps, basis, reader.now, *final_periods(basis, run)).values()):
            return None
    OPENING.drop(writes, run.id, everything)
    # Compaction drops expired sums, but never comes to an idle run.
    kept = without_expired(stored, basis, min(run.compacted_at, reader.now))
    # These keep rows of their own: later steps drop or coarsen them, and counters copy the totals.
    fine = {name for name, aggregate in aggregates_of(basis).items() if aggregate.span < DAY}
    CURRENT.compress(snapshot, writes, run.id, kept, apart={*fine, volume.VOLUME, TOTALS})
    runs.rewrite(writes, run, fully_pruned=True)
    return writes


def _drop_hours(
    reader: Reader, record: ExperimentRecord, aggregates: Aggregates, end: int
) -> Writes | None:
    """A run with a booking keeps its hours, since deliveries go by the days of any time zone."""
    run, snapshot = aggregates.run, reader.snapshot
    first = CURRENT.first_period(snapshot, run.id, BY_SPAN[HOUR])
    if first is None or first >= end or reader.experiment_of(record).arms.booked():
        return None
    # Stop with the day of the last plays, or a clock that is ahead would cost weeks to come.
    last = max(first, run.pruned_to // MICROSECONDS)
    end = max(run.daily_to, min(end, first + STEP * HOUR, last + DAY) // DAY * DAY)
    pruned = [Periods(volume.VOLUME, max(run.daily_to, 1), end)]
    emptied_to, tables = max(run.emptied_to, end), [CURRENT]
    # Sticky users' decisions stay in quarters of an hour, so only the opening sums become days.
    if read_settings(record.settings).sticky and not run.fully_pruned:
        emptied_to, tables = run.emptied_to, [OPENING, CURRENT]
    writes = _dropping(aggregates, daily_to=end, emptied_to=emptied_to)
    quarters = tables[0].read(snapshot, run.id, pruned)[volume.VOLUME]
    for table in tables:
        table.add(snapshot, writes, {run.id: {volume.VOLUME: quarters.coarsened(DAY) - quarters}})
    return writes


def _dropping(aggregates: Aggregates, **changes: Any) -> Writes:
    """Makes these changes to the run, and deletes the periods that it then no longer keeps."""
    run, writes = aggregates.run, Writes()
    for table, periods in (CURRENT, pruned_periods), (OPENING, final_periods):
        table.drop(writes, run.id, periods(aggregates.basis, replace(run, **changes)))
    runs.rewrite(writes, run, **changes)
    return writes
