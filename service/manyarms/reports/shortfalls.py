"""What each booking can be expected to come to, and a warning for those that will fall short."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from manyarms.aggregates import volume
from manyarms.aggregates.reading import Aggregates
from manyarms.domain import diagnostics
from manyarms.domain.experiment import Experiment
from manyarms.durations import DAY, HOUR, QUARTER
from manyarms.models.pacing.outlook import expected_delivery, observed_reach
from manyarms.models.pacing.traffic import HISTORY_SECONDS, NEAR_ZERO, OpenTraffic
from manyarms.reports.wording import Notice, local_time
from manyarms.runtime.limits.bookings import Booking, Bookings, current, has_unbooked_arm
from manyarms.store.sums import Periods
from manyarms.writer.reader import Reader

_MET = 0.98
"""A booking counts as met at this share of what was sold, since the forecast is no finer."""
_DAY_OVER_NIGHT = 4.0
"""How much busier a whole day may be than the first hours that are known of it."""
_ENOUGH_TO_JUDGE = 0.05
"""Traffic is forecast once it is known for an hour, or for this share of the time that is left."""
_WEEKEND = 2 * DAY
_MANY_WITHOUT_USER = 0.1
"""Above this share of choices without a `user_id`, the warning names that as a cause."""


class Outlook(NamedTuple):
    expected: int
    cause: str | None
    """Why the booking will fall short, once that is fairly sure."""
    is_starved: bool
    """Whether some of the requests cannot be given this arm."""


def outlooks(
    experiment: Experiment, bookings: Bookings, aggregates: Aggregates, now: float
) -> dict[int, Outlook]:
    """By arm. A booking that needs days on which it may be closed is taken to miss them."""
    seen_rate = _seen_rate(aggregates, now)
    found = _outlooks(experiment, bookings, seen_rate, now, doubted_seconds=0)
    if any(booking.targeted for booking in bookings.by_arm.values()):
        for position, worse in _outlooks(experiment, bookings, seen_rate, now, _WEEKEND).items():
            if worse.cause and not found[position].cause:
                found[position] = worse._replace(
                    cause="To make that up it needs its last days, and has yet to show that its "
                    "`targeting` lets it run on those days of the week."
                )
    return found


def _outlooks(
    experiment: Experiment, bookings: Bookings, usual: float, now: float, doubted_seconds: float
) -> dict[int, Outlook]:
    booked = bookings.by_arm.values()
    seen_rates = np.array([booking.seen_rate_given(prior=usual) for booking in booked])
    progress = bookings.progress()._replace(seen_rate=seen_rates)
    doubted_from = progress.doubted_from(doubted_seconds, bookings.today)
    traffic = OpenTraffic(bookings.traffic(now), bookings.open_hours, doubted_from)
    capacity = 1.0 if has_unbooked_arm(experiment, now) else math.inf
    since, decisions = np.array(
        [(booking.lately, booking.decisions_lately) for booking in booked]
    ).T
    reach = observed_reach(progress, traffic, since, decisions, capacity)
    by_day, in_all = np.array([_limits(booking) for booking in booked]).T
    until = experiment.settings.end if experiment.record.status == "running" else now
    of_a_day = traffic.usual(now, now + DAY) + NEAR_ZERO

    def expected(busier: float) -> list[float]:
        most = np.minimum((reach + NEAR_ZERO) * busier, by_day / of_a_day)
        found = expected_delivery(progress, traffic, most, capacity * busier, until)
        return list(np.minimum(found, progress.delivered + in_all * progress.seen_rate))

    starved = (reach < capacity) | bookings.open_hours.some_closed
    busier = _upper_factor(now - traffic.overall.since, progress.ends.max() - now)
    hoped = expected(busier)
    likely = hoped if math.isinf(busier) else expected(1)
    return {
        booking.arm.position: Outlook(
            round(count),
            _cause(experiment, booking, now, count, seen_rate, is_starved)
            if most < _MET * booking.sold
            else None,
            is_starved,
        )
        for booking, count, most, seen_rate, is_starved in zip(
            booked, likely, hoped, seen_rates, starved, strict=True
        )
    }


def shortfalls(
    reader: Reader, experiment: Experiment, aggregates: Aggregates, tag: str | None
) -> Iterator[Notice]:
    now = reader.now
    # A booking that has just ended may be why the others are behind.
    arms = [arm for arm in current(experiment, now) if now < arm.ends + 2 * DAY]
    if all(arm.ends <= now for arm in arms):
        return
    bookings = Bookings(reader.snapshot, experiment, arms, aggregates, now)
    found = outlooks(experiment, bookings, aggregates, now)
    for position, (expected, cause, is_starved) in found.items():
        booking = bookings.by_arm[position]
        arm, sold = booking.arm, booking.sold
        is_open = now < arm.ends and not arm.record.archived
        if cause and is_open and (tag is None or tag in arm.terms.tags):
            if is_starved and arm.terms.max_per_user:
                cause += _missing_user_ids(aggregates)
            end = local_time(arm.ends, experiment.settings.time_zone)
            forecast = (
                f"is heading for a shortfall of about {sold - expected:,} plays: "
                f"{expected:,} of the {sold:,} that were sold, by {end}"
            )
            if is_starved and booking.targeted and not booking.decisions:
                forecast = (
                    f"has had no play yet, of the {sold:,} that are due by {end}. It is not yet "
                    "known whether hours or days still to come will meet its `targeting`"
                )
            yield Notice("booking_shortfall", f"“{arm.key}” {forecast}. {cause}", subject=arm.key)


def _missing_user_ids(aggregates: Aggregates) -> str:
    """A further sentence, if many choices had no user."""
    count = sum(aggregates.signals[n] for n in (diagnostics.NO_USER, diagnostics.PLACEHOLDER_USER))
    if count <= _MANY_WITHOUT_USER * volume.of_this_run(aggregates.one(volume.IN_ALL)):
        return ""
    return f" {count:,} requests had no `user_id`, and `max_per_user` withholds the arm from those."


def _seen_rate(aggregates: Aggregates, now: float) -> float:
    """The share of all arms' decisions that were seen, in the last day that had any."""
    settled = int(now) - volume.LONGEST_HOLD_SECONDS - QUARTER
    week = Periods(volume.VOLUME, settled - HISTORY_SECONDS, settled)
    periods, _, sums = aggregates.one(week).rows()
    decisions, _, seen, _ = sums[periods > periods.max(initial=0) - DAY].sum(axis=0)
    return float((seen + 1) / (decisions + 1))


def _upper_factor(known: float, ahead: float) -> float:
    """The factor by which traffic may yet exceed a forecast made from `known` seconds of it."""
    if known < min(HOUR, _ENOUGH_TO_JUDGE * ahead):
        return math.inf
    unknown = min(max(1 - known / DAY, 0), max(ahead, 0) / (DAY / 2))
    return 1 + (_DAY_OVER_NIGHT - 1) * unknown


def _limits(booking: Booking) -> tuple[float, float]:
    """The most decisions that its own terms leave it in a day, and in all."""
    terms = booking.arm.terms
    by_day, in_all = (
        math.inf if cap is None else cap
        for cap in (terms.max_decisions_per_day, terms.max_decisions)
    )
    return by_day if terms.status == "active" else 0, max(in_all - booking.decisions, 0)


def _cause(
    experiment: Experiment,
    booking: Booking,
    now: float,
    expected: float,
    seen_rate: float,
    is_starved: bool,
) -> str:
    arm, (by_day, in_all) = booking.arm, _limits(booking)
    if experiment.record.status != "running":
        return f"The experiment is {experiment.record.status}."
    if arm.terms.status != "active":
        return f"The arm is {arm.terms.status}."
    if experiment.settings.end < arm.ends:
        return "The experiment's `ends_at` comes first."
    capped = min(by_day * (arm.ends - max(now, booking.starts)) / DAY, in_all)
    if booking.delivered + _MET * capped * seen_rate <= expected:
        return "Its cap on decisions is too low."
    if is_starved:
        limits = [f"`{name}`" for name in ("targeting", "max_per_user") if getattr(arm.terms, name)]
        own = f"its {' and '.join(limits)}, and at " if limits else ""
        return f"Too few requests can get it: look at {own}the requests' `arms` and `exclude`."
    return "There is too little traffic for what is booked, so the bookings share it in proportion."
