"""Where each booking should be by now, and how far it is from there."""

from typing import NamedTuple

import numpy as np

from manyarms.arrays import Flags, Floats, Indices
from manyarms.durations import DAY, HOUR
from manyarms.models.pacing.traffic import NEAR_ZERO, Forecast, OpenHours, OpenTraffic

_MARGIN = 0.1
"""A plan aims this share of a day's plays past what was sold, in case its last hours are quiet."""
_TOLERANCE = 0.02
"""Being behind by this share of the day's plays multiplies a booking's odds by e."""
_MOST_BEHIND = 8.0
"""Backlogs are capped at so many tolerances, so that oversold bookings share in proportion."""
_MOST_AHEAD = 0.06
"""The share of the day's plays by which a booking may lead its plan before it must wait."""
_DOUBTED_SECONDS = 3 * DAY
"""A targeted booking does not count on untried days this near its end, such as a long weekend."""
_CLOSED_WEIGHT = 0.005
"""A closed hour keeps a little of the plan, so that the booking finds out if it has opened."""


class BookingState(NamedTuple):
    """An entry for each booking. Times are epoch seconds, and counts are of plays."""

    arms: Indices
    sold: Floats
    starts: Floats
    ends: Floats
    delivered: Floats
    before_today: Floats
    replanned: Floats
    """The time from which the rest of today's plays are spread, such as the end of a pause."""
    before_replanned: Floats
    held: Floats
    """Deferred decisions that may be about to be seen."""
    seen_rate: Floats
    """The share of its decisions that get seen."""
    targeted: Floats
    """1 if a `targeting` may keep it from whole hours or days, and otherwise 0."""

    def doubted_from(self, seconds: float, today: range) -> Floats:
        """When a targeted booking's last `seconds` begin, but not before halfway or tomorrow."""
        doubted = self.targeted * np.minimum(seconds, (self.ends - self.starts) / 2)
        return np.where(doubted > 0, np.maximum(self.ends - doubted, today.stop), np.inf)


class Pace(NamedTuple):
    """An entry for each booking."""

    arms: Indices
    shares: Floats
    """The share of the decisions that it needs to keep to today's plan."""
    behind: Floats
    """In tolerances; negative if it is ahead."""
    must_wait: Flags
    """Whether it is too far ahead to be served at all."""
    allowance: Floats
    """This pace is out of date once the booking has had so many more decisions."""
    stride: int
    """It is also out of date once the whole experiment has made so many more decisions."""


def pace(
    bookings: BookingState, overall: Forecast, hours: OpenHours, today: range, *, by_clock: bool
) -> Pace:
    """A day gets an even share of what was left at its start, spread over its open hours' traffic.

    If requests go unanswered while the bookings wait, the decisions show the pace rather than the
    traffic. Then a day has to be spread `by_clock`.
    """
    starts, ends, now = bookings.starts, bookings.ends, overall.now
    never_served, hours = hours.never_served, hours.at_least(_CLOSED_WEIGHT)
    traffic = OpenTraffic(overall, hours, bookings.doubted_from(_DOUBTED_SECONDS, today))
    morning, night = np.maximum(starts, today.start), np.minimum(ends, today.stop)
    margin = _MARGIN * bookings.sold * DAY / np.maximum(ends - starts, DAY)
    left = np.maximum(bookings.sold + margin - bookings.before_today, NEAR_ZERO)
    open_today, open_in_all = traffic.usual(morning, night), traffic.usual(morning, ends)
    quota = left * open_today / (open_in_all + NEAR_ZERO) + NEAR_ZERO
    rest = np.maximum(quota - (bookings.before_replanned - bookings.before_today), NEAR_ZERO)

    made = traffic.made_since(bookings.replanned)
    in_all = made + traffic.to_come(bookings.replanned, night) + 1
    past = made / in_all
    if by_clock:
        # The last open hour may be open for only its first minutes.
        ahead = np.minimum(now + HOUR * hours.some_closed, night)
        in_the_day = hours.seconds(bookings.replanned, night) + NEAR_ZERO
        past = hours.seconds(bookings.replanned, ahead) / in_the_day
    done = bookings.delivered - bookings.before_replanned + bookings.held * bookings.seen_rate
    # After whole days without a request that it can have, a booking takes those that come.
    backlog = rest * np.where(never_served, 1, past) - done
    # A count scatters by about its square root, so a small quota needs a wider tolerance.
    tolerance = np.maximum(_TOLERANCE * quota, np.sqrt(quota) / 4)
    room = backlog + np.maximum(_MOST_AHEAD * quota, 1)
    of_day = overall.made_since(bookings.replanned) + overall.level * overall.usual(now, night)
    return Pace(
        bookings.arms,
        shares=rest / bookings.seen_rate / in_all,
        behind=np.clip(backlog / tolerance, -_MOST_BEHIND, _MOST_BEHIND),
        must_wait=room <= 0,
        allowance=np.minimum(tolerance / 2, room) / bookings.seen_rate,
        stride=int(np.min(_TOLERANCE * of_day[(starts <= now) & (now < ends)], initial=1e9)) + 16,
    )
