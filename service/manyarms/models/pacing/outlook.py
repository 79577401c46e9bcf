"""What the bookings will come to, if things go on as they have."""

from itertools import pairwise

import numpy as np

from manyarms.arrays import Floats
from manyarms.models.pacing.plan import BookingState
from manyarms.models.pacing.traffic import NEAR_ZERO, OpenTraffic

_STEPS = 50
_STARVED = 0.85
"""A booking that gets under this share of its due, though its price has risen, can get no more."""


def observed_reach(
    bookings: BookingState, traffic: OpenTraffic, since: Floats, decisions: Floats, capacity: float
) -> Floats:
    """The share of the traffic that each booking has been held to, or else `capacity`.

    Its `decisions` are those `since` that time. Targeting, frequency caps and the requests' lists
    all show here. Sharing oversold traffic does not, since that ends when the other bookings do.
    """
    is_on = (bookings.starts <= traffic.now) & (traffic.now < bookings.ends)
    left = np.maximum(bookings.sold - bookings.delivered, 0) / bookings.seen_rate + decisions
    needed = is_on * left / (traffic.usual(since, bookings.ends) + NEAR_ZERO)
    made = traffic.made_since(since)
    has_ended_since = (since[:, None] < bookings.ends) & (bookings.ends <= traffic.now)
    free = np.maximum(made - has_ended_since @ decisions, 0)
    due = needed * min(capacity / (needed.sum() + NEAR_ZERO), 1) * free
    # A day's plan follows that day's traffic, and so takes a smaller share of a busy one.
    due = np.minimum(due, needed * traffic.usual(since, traffic.now))
    is_starved = decisions < _STARVED * due - 3 * np.sqrt(due)
    return np.where(is_starved, decisions / np.maximum(made, 1), capacity)


def expected_delivery(
    bookings: BookingState, traffic: OpenTraffic, reach: Floats, capacity: float, until: float
) -> Floats:
    """Plays the plans forward, with the traffic shared in proportion wherever they need more.

    `reach` is the most that each booking can get in its open hours, and `capacity` the most that
    all can get together, both in shares of the usual traffic. Nothing is delivered after `until`.
    """
    starts, ends, now = bookings.starts, bookings.ends, traffic.now
    last = max(min(ends.max(), until), now)
    times = np.unique(np.clip([*np.linspace(now, last, _STEPS), *starts, *ends], now, last))
    left = np.maximum(bookings.sold - bookings.delivered, 0)
    for start, stop in pairwise(times):
        coming, open_share = traffic.overall.usual(start, stop), traffic.open_share(start, stop)
        is_on = open_share * ((starts <= start) & (start < ends))
        decisions = is_on * left / bookings.seen_rate
        needed = decisions / np.maximum(traffic.usual(start, ends), NEAR_ZERO)
        most = np.where(open_share > 0, reach, 0) * open_share
        shares = np.minimum(needed, most)
        if shares.sum() > capacity:
            shares = _shared(needed, most, capacity)
        left = np.maximum(left - shares * coming * bookings.seen_rate, 0)
    return np.maximum(bookings.sold - left, bookings.delivered)


def _shared(needed: Floats, reach: Floats, capacity: float) -> Floats:
    """In proportion to need. What a booking cannot reach goes to the others."""
    is_held = np.zeros(len(needed), np.bool_)
    while True:
        scale = (capacity - reach[is_held].sum()) / (needed[~is_held].sum() + NEAR_ZERO)
        if not (newly := ~is_held & (needed * scale > reach)).any():
            return np.where(is_held, reach, needed * scale)
        is_held |= newly
