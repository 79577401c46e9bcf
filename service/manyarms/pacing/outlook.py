"""What the bookings will come to, if things go on as they have."""

import numpy as np

from manyarms.pacing.plan import Progress
from manyarms.pacing.traffic import Traffic
from manyarms.strategies.arrays import Floats

_STEPS = 50


def expected_delivery(
    progress: Progress, traffic: Traffic, reach: Floats, until: float, capacity: float = 1.0
) -> Floats:
    """Plays the plans forward, with the traffic shared in proportion wherever they need more.

    `reach` is the most of the decisions that each booking can get, and `capacity` the most that all
    can get together, both in shares of the usual traffic. Nothing is delivered after `until`.
    """
    starts, ends, now = progress.starts, progress.ends, traffic.now
    last = max(min(ends.max(), until), now)
    times = np.unique(np.clip([*np.linspace(now, last, _STEPS), *starts, *ends], now, last))
    left = np.maximum(progress.sold - progress.delivered, 0)
    for start, coming in zip(times, traffic.usual(times[:-1], times[1:]), strict=False):
        is_on = (starts <= start) & (start < ends)
        needed = is_on * left / progress.seen_rate / np.maximum(traffic.usual(start, ends), 1e-9)
        shares = np.minimum(needed, reach)
        if shares.sum() > capacity:
            shares *= capacity / shares.sum()
        left = np.maximum(left - shares * coming * progress.seen_rate, 0)
    return np.maximum(progress.sold - left, progress.delivered)
