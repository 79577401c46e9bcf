"""The users who keep their arm in a split although `traffic` has been lowered past them.

In an outage, only memory can tell them from newcomers, who must get no arm under test. None are
added while the share stays as it is, so each replica reads them once. Each takes 8 bytes.
"""

import asyncio
from collections.abc import Iterator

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
        """Their places in the traffic, sorted."""

    def has(self, experiment: Experiment, user: str | None) -> bool:
        if user is None or (places := self._places.get(_share_of(experiment))) is None:
            return False
        place = place_in_traffic(user, experiment.record.key)
        return bool(places.searchsorted(place) < places.searchsorted(place, "right"))

    async def step(self, _now: float) -> bool:
        """Follows the experiments that are in memory."""
        dispatcher = self._dispatcher
        for share in list(self._places):
            known = dispatcher.last_known(share[0])
            if known is None or _share_of(known) != share:
                del self._places[share]
        for experiment in dispatcher.state.cache.by_run.copy().values():
            if _share_of(experiment) not in self._places and split_hash.was_lowered(experiment):
                pages = dispatcher.in_background(self._read(experiment), _SHARE_WHEN_BUSY)
                places = np.concatenate([page async for page in pages])
                self._places[_share_of(experiment)] = await asyncio.to_thread(np.sort, places)
        return False

    def _read(self, experiment: Experiment) -> Iterator[Floats]:
        record = experiment.record
        # A day early, in case the clock that dated the experiment was ahead.
        first = max(record.first_number, int((record.created_at - DAY) * MICROSECONDS))
        numbers = range(first, ALL_NUMBERS.stop)
        while numbers:
            with self._dispatcher.database.read() as snapshot:
                some = scans.first_range(snapshot, numbers)
                users = links.places_assigned(snapshot, record.run, some)
            places = np.array([place_in_traffic(user, record.key) for user in users])
            yield places[places >= experiment.settings.traffic]
            numbers = range(some.stop, numbers.stop)


def _share_of(experiment: Experiment) -> tuple[int, int, float]:
    return experiment.record.id, experiment.record.run, experiment.settings.traffic
