"""The service's time, which a system clock that is wrong for a moment does not disturb.

Time does things that cannot be undone: it finishes experiments, expires sums and prunes the log.
So, as in NTP, a step of the clock in either direction is believed only once it has lasted.
"""

import sys
import time
from functools import partial

_STEP_SECONDS = 5.0
"""A greater change is a step. Time servers make far smaller corrections."""
_STEPOUT_SECONDS = 60.0
"""Shorter than NTP's, since a clock that has been put right is disbelieved for as long."""

# `time.monotonic` stands still while these systems sleep, which would make waking look like a step.
if sys.platform == "linux":
    _uptime = partial(time.clock_gettime, time.CLOCK_BOOTTIME)
elif sys.platform == "darwin":
    _uptime = partial(time.clock_gettime, time.CLOCK_MONOTONIC)
else:
    _uptime = time.monotonic


class SteadyClock:
    """Gives epoch seconds, to any thread."""

    def __init__(self) -> None:
        self._believed = time.time(), _uptime()

    def __call__(self) -> float:
        then, uptime_then = self._believed
        now, uptime = time.time(), _uptime()
        elapsed = uptime - uptime_then
        if abs(now - then - elapsed) > _STEP_SECONDS and elapsed < _STEPOUT_SECONDS:
            return then + elapsed
        self._believed = now, uptime
        return now
