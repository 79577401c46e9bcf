"""Sums that fade with age."""

from collections.abc import Iterator

import numpy as np

from manyarms.arrays import Floats, Indices, add_columns

HALF_LIVES_KEPT = 20
"""An older play weighs less than 2⁻²⁰, about a millionth, and may be dropped."""
_HALF_LIVES_IN_A_PERIOD = 4
_PERIODS = HALF_LIVES_KEPT // _HALF_LIVES_IN_A_PERIOD + 1
_SPARE = 2
"""Room for periods that a wrong clock opens."""


class DecayedSums:
    """Columns of four sums, in which a play and its rewards fade by half in each `half_life`."""

    def __init__(self, half_life: float | None, size: int) -> None:
        self._half_life, self._size = half_life or np.inf, size
        self._seconds = _HALF_LIVES_IN_A_PERIOD * self._half_life
        self._by_period: dict[float, Floats] = {} if half_life else {0: np.zeros((4, size))}

    def add(self, times: Floats, columns: Indices, sums: Floats, now: float) -> None:
        """`sums` is shaped (4, len(columns))."""
        by_period = self._by_period
        if self._half_life == np.inf:
            add_columns(by_period[0], columns, sums)
            return
        # Weighing from the period's start spares fading all earlier plays at every call.
        sums = sums * 2 ** (times % self._seconds / self._half_life)
        for period, rows in groups(times // self._seconds):
            if period > now // self._seconds - _PERIODS:
                if period not in by_period:
                    by_period[period] = np.zeros((4, self._size))
                add_columns(by_period[period], columns[rows], sums[:, rows])
        # Periods go in the order of opening, not of date, so one wrong date evicts only one.
        for period in list(by_period)[: -_PERIODS - _SPARE]:
            del by_period[period]

    def grow(self, size: int) -> None:
        more, self._size = np.zeros((4, size - self._size)), size
        self._by_period = {at: np.hstack([sums, more]) for at, sums in self._by_period.items()}

    def at(self, now: float) -> Floats:
        if self._half_life == np.inf:
            sums = self._by_period[0].copy()
        else:
            sums = np.zeros((4, self._size))
            for period, part in self._by_period.items():
                if 0 <= now // self._seconds - period < _PERIODS:
                    sums += part * 2 ** ((period * self._seconds - now) / self._half_life)
            # Rounding can leave a trace of what has faded or been taken back.
            sums[:, sums[0] < 1e-9] = 0
        np.maximum(sums[2:], 0, out=sums[2:])
        return sums


def groups(keys: Floats) -> Iterator[tuple[float, Indices | slice]]:
    """Each distinct key, in ascending order, with the places that hold it."""
    if len(keys) and (keys == keys[0]).all():
        yield keys.item(0), slice(None)
    elif len(keys):
        order = keys.argsort(kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield keys.item(places[0]), places
