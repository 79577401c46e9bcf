"""Sums over any range of time: from the coarsest periods that fit, and its ends from the log."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from manyarms.aggregates.batch import Batch
from manyarms.aggregates.breakdowns import MINUTES_LIFETIME
from manyarms.aggregates.reading import Aggregates
from manyarms.aggregates.registry import aggregates_of, finest_span
from manyarms.domain.experiment import Experiment
from manyarms.domain.history import tallies_of
from manyarms.domain.tallies import Entry
from manyarms.durations import DAY, HOUR, MINUTE
from manyarms.reports.figures import Figures
from manyarms.store import scans
from manyarms.store.records import MICROSECONDS, RunRecord
from manyarms.store.sums import Periods
from manyarms.sums import END_OF_TIME, Sums
from manyarms.writer.reader import Reader

_LAST_DAY = END_OF_TIME // DAY * DAY


def periods_in(start: int, end: int, by_span: Mapping[int, str]) -> Iterator[Periods]:
    """The fewest days, hours and minutes that make up the range. `by_span` names their sums."""
    inner = None
    for span in sorted(by_span, reverse=True):
        first, stop = -(-start // span) * span, end // span * span
        pieces = [(first, inner[0]), (inner[1], stop)] if inner else [(first, stop)]
        yield from (Periods(by_span[span], a, b) for a, b in pieces if a < b)
        inner = (first, stop) if first < stop else None


def batches_in(
    reader: Reader, experiment: Experiment, aggregates: Aggregates, numbers: range
) -> Iterator[Batch]:
    while numbers:
        some = scans.first_range(reader.snapshot, numbers)
        found, _ = scans.decisions_in(reader.snapshot, [aggregates.run.id], some)
        yield Batch([Entry(tallies_of(found, experiment.exclusions))], aggregates.basis, reader.now)
        numbers = range(some.stop, numbers.stop)


def sums_between(
    figures: Figures,
    start: datetime | None,
    end: datetime | None,
    wanted: Sequence[Mapping[int, str]],
    age: float,
) -> dict[str, Sums]:
    """Each `wanted` aggregate is given as its name for each span, and found under the daily one.

    A period that the range cuts is taken whole if its decisions have been pruned. Metrics that
    a decision enters at some `age` leave younger ones out, and keep their minutes that much longer.
    """
    reader, aggregates = figures.reader, figures.aggregates
    first, stop = _number(start, DAY), _number(end, _LAST_DAY)
    if age:
        stop = min(stop, round(max(reader.now - age, DAY) * MICROSECONDS))
    first_span, last_span = (
        _finest_span(aggregates.run, at / MICROSECONDS, reader.now - age) for at in (first, stop)
    )
    if first < aggregates.run.pruned_to:
        first -= first % first_span
    if stop - stop % last_span < aggregates.run.pruned_to:
        stop += -stop % last_span
    inner_first = min(first + -first % first_span, stop)
    inner_stop = max(stop - stop % last_span, inner_first)
    inner = inner_first // MICROSECONDS, inner_stop // MICROSECONDS
    found = [list(aggregates.read(*periods_in(*inner, names)).values()) for names in wanted]
    table = aggregates_of(aggregates.basis)
    for numbers in range(first, inner_first), range(inner_stop, stop):
        for batch in batches_in(reader, figures.look.experiment, aggregates, numbers):
            for parts, names in zip(found, wanted, strict=True):
                parts.append(table[names[HOUR]].sums(batch))
    return {names[DAY]: Sums.total(parts) for names, parts in zip(wanted, found, strict=True)}


def _number(time: datetime | None, default: int) -> int:
    """The number of a decision made at that time."""
    return round(min(max(time.timestamp() if time else default, DAY), _LAST_DAY) * MICROSECONDS)


def _finest_span(run: RunRecord, time: float, now: float) -> int:
    """The length, in microseconds, of the shortest periods still kept around that time."""
    is_recent = time - HOUR >= now - MINUTES_LIFETIME
    return max(MINUTE if is_recent else HOUR, finest_span(run, time)) * MICROSECONDS
