"""The users who keep their arm in a split although `traffic` has been lowered past them.

In an outage, only memory can tell them from newcomers, who must get no arm under test. None are
added while the share stays as it is, so each replica reads them once. Each takes 8 bytes.
"""

from array import array
from collections.abc import Iterator, Mapping

import numpy as np

from manyarms.arrays import Floats
from manyarms.domain import split_hash
from manyarms.domain.experiment import Experiment
from manyarms.domain.users import place_in_traffic
from manyarms.durations import DAY
from manyarms.store import links, scans
from manyarms.store.records import ALL_NUMBERS, MICROSECONDS
from manyarms.writer.dispatcher import Dispatcher

_SHARE_WHEN_BUSY = 0.1


class KeptUsers:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._places: dict[tuple[int, int, float], Floats] = {}
        """By experiment, run and `traffic`, the users' places in the traffic, sorted."""

    def has(self, experiment: Experiment, user: str | None) -> bool:
        if user is None or (places := self._places.get(_share_of(experiment))) is None:
            return False
        place = place_in_traffic(user, experiment.record.key)
        return bool(places.searchsorted(place) < places.searchsorted(place, "right"))

    async def step(self, _now: float) -> bool:
        """Reads the users of the experiments in memory, and drops those that are out of date."""
        dispatcher = self._dispatcher
        for share in list(self._places):
            known = dispatcher.last_known(share[0])
            if known is None or _share_of(known) != share:
                del self._places[share]
        lowered = filter(split_hash.was_lowered, dispatcher.state.cache.by_run.copy().values())
        if due := {one.record.run: one for one in lowered if _share_of(one) not in self._places}:
            async for _ in dispatcher.in_background(self._read(due), _SHARE_WHEN_BUSY):
                pass
        return False

    def _read(self, due: Mapping[int, Experiment]) -> Iterator[None]:
        """One pass serves all these runs, since reading any of them passes over the whole log."""
        # A day early, in case the clock that dated the experiment was ahead.
        first = min(
            max(one.record.first_number, int((one.record.created_at - DAY) * MICROSECONDS))
            for one in due.values()
        )
        numbers, kept = range(first, ALL_NUMBERS.stop), {run: array("d") for run in due}
        while numbers:
            with self._dispatcher.database.read() as snapshot:
                some = scans.first_range(snapshot, numbers)
                for run, user in links.places_assigned(snapshot, due.keys(), some):
                    place = place_in_traffic(user, due[run].record.key)
                    if place >= due[run].settings.traffic:
                        kept[run].append(place)
            numbers = range(some.stop, numbers.stop)
            yield
        self._places |= {_share_of(due[run]): np.sort(kept[run]) for run in due}


def _share_of(experiment: Experiment) -> tuple[int, int, float]:
    return experiment.record.id, experiment.record.run, experiment.settings.traffic
