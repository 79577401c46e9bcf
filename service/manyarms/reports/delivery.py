"""An advertiser's report: what was sold, delivered and earned, by the experiment's own days."""

import math
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from manyarms.aggregates import rollups, volume
from manyarms.aggregates.reading import Aggregates
from manyarms.arrays import Floats
from manyarms.domain.arm import Arm
from manyarms.durations import DAY
from manyarms.errors import InvalidRequest
from manyarms.reports import Row
from manyarms.reports.formats import Page
from manyarms.reports.search import mentioning, tagged
from manyarms.reports.shortfalls import outlooks
from manyarms.reports.timeseries import MAX_POINTS, local_edges, rollup_between
from manyarms.runtime.limits.bookings import Booking, Bookings
from manyarms.store.sums import Periods
from manyarms.sums import ALL_TIME, Sums
from manyarms.writer.reader import Reader

_YEAR = 366 * DAY
_MOST_DAYS = 4_000


def delivery(
    reader: Reader, key: str, tag: str | None, start: date | None, end: date | None
) -> Row:
    """A `Delivery`, of the arms with that `tag` or else of the booked ones, archived or not."""
    experiment, now = reader.experiment(key), reader.now
    zone = ZoneInfo(experiment.settings.time_zone)
    earliest = _instant(start, zone) if start else now - _YEAR
    latest = _instant(end, zone, days_later=1) if end else now + _YEAR
    if start and end and (earliest > latest if isinstance(end, datetime) else earliest >= latest):
        raise InvalidRequest("`from` is after `to`.")
    booked = [arm for arm in experiment.listed if arm.booked]
    if tag is None:
        # There may be very many archived ones, so those that ended before the range are left out.
        known = mentioning(reader, experiment, "deliver")
        arms = [arm for arm in known if arm.booked and (arm.is_listed or arm.ends > earliest)]
    else:
        arms = tagged(reader, experiment, tag)
    report: Row = {"time_zone": zone.key, "arms": []}
    if not arms:
        return report
    aggregates, by_arm, expected = reader.aggregates(experiment.record.run), {}, {}
    # The outlook needs the other advertisers' bookings too.
    if booked := [*booked, *(arm for arm in arms if arm.booked and not arm.is_listed)]:
        bookings = Bookings(reader.snapshot, experiment, booked, aggregates, now, every_day=True)
        by_arm = bookings.by_arm
        found = outlooks(experiment, bookings, aggregates, now)
        expected = {at: outlook.expected for at, outlook in found.items()}

    created_at = experiment.record.created_at
    spans = [_span(arm, by_arm.get(arm.position), created_at, now) for arm in arms]
    # An arm's dates can be changed, and what it had outside the present ones was delivered too.
    whole_days = max(int(earliest) - 2 * DAY, ALL_TIME + 1), int(latest) + 2 * DAY
    by_quarter = aggregates.one(Periods(volume.VOLUME, *whole_days))
    periods, places, plays = volume.delivered(by_quarter)
    busy = periods[np.isin(places, [arm.position for arm in arms]) & (plays[:, 0] > 0)]
    times = np.concatenate([np.ravel(spans), busy, busy + 1])
    first, last = math.floor(max(times.min(), earliest)), math.ceil(min(times.max(), latest))
    if (days := (last - first) / DAY) > _MOST_DAYS or days * len(arms) > MAX_POINTS:
        raise InvalidRequest(
            f"That could be more than {_MOST_DAYS} days or {MAX_POINTS} rows. "
            "Take a shorter range with `from` and `to`, or fewer arms with `tag`."
        )
    midnights = local_edges(first, last, DAY, zone) if first < last else [first]
    dates = [datetime.fromtimestamp(midnight, zone).date().isoformat() for midnight in midnights]
    counts = _counts(aggregates, by_quarter, arms, by_arm, midnights)
    for arm, (begins, ends), own in zip(arms, spans, counts, strict=True):
        booking = by_arm.get(arm.position)
        seconds = np.diff(np.clip(midnights, begins, ends))
        (shown,) = np.nonzero((seconds > 0) | own.any(axis=1))
        per_second = booking.sold / max(ends - begins, 1) if booking else 0
        report["arms"].append(
            {
                "key": arm.key,
                "tags": arm.terms.tags,
                "sold": arm.terms.deliver,
                "expected": expected.get(arm.position),
                **_figures(own.sum(axis=0)),
                "days": [
                    {
                        "date": dates[day],
                        "planned": round(per_second * seconds.item(day), 2)
                        if booking and seconds[day]
                        else None,
                        **_figures(own[day]),
                    }
                    for day in shown.tolist()
                ],
            }
        )
    return report


def delivery_pages(report: Row) -> Iterator[Page]:
    """A row for each arm and day, for the export."""
    names = "arm", "date", "sold", "planned", "delivered", "reward_sum", "q", "earlier"
    yield dict.fromkeys(names, ())
    for arm in report["arms"]:
        rows = [
            {"arm": arm["key"], "sold": None if day["planned"] is None else arm["sold"], **day}
            for day in arm["days"]
        ]
        yield {name: [row[name] for row in rows] for name in names}


def _instant(limit: date, zone: ZoneInfo, days_later: int = 0) -> float:
    """A plain date stands for a midnight in that zone."""
    if isinstance(limit, datetime):
        return limit.timestamp()
    return datetime.combine(limit + timedelta(days_later), time(), zone).timestamp()


def _span(arm: Arm, booking: Booking | None, created_at: float, now: float) -> tuple[float, float]:
    if booking:
        return min(booking.starts, arm.ends), arm.ends
    return min(max(arm.starts, created_at), now), min(arm.ends, now + 1)


def _counts(
    aggregates: Aggregates,
    by_quarter: Sums,
    arms: Sequence[Arm],
    by_arm: dict[int, Booking],
    midnights: list[int],
) -> Floats:
    """By arm and day: the decisions that were seen, this run's plays, and their rewards.

    A fourth column has the seen decisions that came before the arm's present booking.
    """
    first, last = midnights[0], midnights[-1]
    counts = np.zeros((len(arms), len(midnights) - 1, 4))
    begins = np.array([by_arm[arm.position].counts_from if arm.booked else 0 for arm in arms])
    positions = np.array([arm.position for arm in arms])
    played = rollups.rows_of(
        rollup_between(aggregates, midnights, first, last), rollups.Kind.PLAYED
    )
    seen = volume.delivered(by_quarter.between(first, last))
    for (periods, places, sums), into, until in (
        (seen, counts[..., :1], np.full(len(arms), last)),
        (played, counts[..., 1:3], np.full(len(arms), last)),
        (seen, counts[..., 3:], begins),
    ):
        rows = np.minimum(positions.searchsorted(places), len(arms) - 1)
        wanted = (positions[rows] == places) & (periods < until[rows])
        days = np.searchsorted(midnights, periods, "right") - 1
        np.add.at(into, (rows[wanted], days[wanted]), sums[wanted, : into.shape[-1]])
    return counts


def _figures(counts: Floats) -> Row:
    seen, plays, total, earlier = counts.tolist()
    q = total / plays if plays else None
    return {"delivered": round(seen), "reward_sum": total, "q": q, "earlier": round(earlier)}
