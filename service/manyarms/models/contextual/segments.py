"""Which values, and which combinations of them, get a cell of their own."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

# The limits in this file bound memory and time. They are judgements, and were not tuned.
MAX_ATTRIBUTES = 5
MAX_VALUES = 256
"""Of one attribute."""
MAX_CELLS = 4096
MAX_ROWS = 65_536
"""Cells times arms."""

_FREE_SHARE = 0.25
_DOUBLINGS = 12
_MAX_WAITING = 8192

Context = Mapping[str, Any]
"""The attributes that are learned from here must be text."""
Segment = tuple[str | None, ...]
"""A value for each attribute. None stands for a value that is missing or rare."""


class SegmentIndex:
    """Numbers segments as they turn up. A number is final once it has been stored.

    The first places are free, so that results by value miss no play. After those, the fewer are
    left, the more sightings the next one costs. So rare values cannot use up the places, and a
    frequent value that comes late still gets one.
    """

    def __init__(self, attributes: Sequence[str]) -> None:
        self.attributes = tuple(attributes)
        self.segments: list[Segment] = []
        self._cells: dict[Segment, int] = {}
        self._values: list[set[str | None]] = [{None} for _ in attributes]
        self._sightings: Counter[Hashable] = Counter()

    def extend(self, segments: Iterable[Sequence[str | None]]) -> None:
        for segment in map(tuple, segments):
            self._cells[segment] = len(self.segments)
            self.segments.append(segment)
            for values, value in zip(self._values, segment, strict=True):
                values.add(value)

    def take_back(self, kept: int) -> list[Segment]:
        removed, self.segments = self.segments[kept:], self.segments[:kept]
        for segment in removed:
            del self._cells[segment]
        return removed

    def segment_of(self, context: Context | None) -> Segment:
        return tuple(map((context or {}).get, self.attributes))

    def cell_of(self, segment: Segment, arm_count: int) -> int:
        """Counts a visitor, and finds the narrowest cell that holds them."""
        limit = cell_limit(arm_count)
        if (cell := self._cells.get(segment, limit)) < limit:
            return cell
        if not self.segments:
            self.extend([(None,) * len(segment)])
        kept = [self._kept(attribute, value) for attribute, value in enumerate(segment)]
        for most_varied in sorted(range(len(segment)), key=lambda at: -len(self._values[at])):
            segment = tuple(kept)
            if segment not in self._cells and self._admits(segment, len(self.segments) / limit):
                self.extend([segment])
            if (cell := self._cells.get(segment, limit)) < limit:
                return cell
            kept[most_varied] = None
        return 0

    def _kept(self, attribute: int, value: str | None) -> str | None:
        values = self._values[attribute]
        if value in values or self._admits((attribute, value), len(values) / MAX_VALUES):
            values.add(value)
            return value
        return None

    def _admits(self, candidate: Hashable, fullness: float) -> bool:
        if not _FREE_SHARE <= fullness < 1:
            return fullness < 1
        if len(self._sightings) >= _MAX_WAITING:
            self._forget_the_rarest()
        self._sightings[candidate] += 1
        return self._sightings[candidate] >= 1 << int(_DOUBLINGS * fullness)

    def _forget_the_rarest(self) -> None:
        """Misra and Gries's summary, in bulk: a frequent candidate keeps most of its count."""
        median = sorted(self._sightings.values())[_MAX_WAITING // 2]
        self._sightings = Counter(
            {key: count - median for key, count in self._sightings.items() if count > median}
        )


def cell_limit(arm_count: int) -> int:
    return max(min(MAX_CELLS, MAX_ROWS // arm_count), 1)
