"""What a transaction has done to an experiment and has yet to save."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from manyarms.store.audiences import CellChanges
from manyarms.store.records import ArmRecord, EditRecord, Tally


@dataclass(slots=True)
class Changes:
    booked: defaultdict[tuple[int, int, bool], list[Any]] = field(
        default_factory=lambda: defaultdict(lambda: [0, 0.0, 0.0, 0])
    )
    """Sums by second, arm and whether observed, which the counters do not hold yet."""
    tallies: list[Tally] = field(default_factory=list)
    """Sums that the counters hold, and the journal does not."""
    cells: list[CellChanges] = field(default_factory=list)
    counted_arms: set[ArmRecord] = field(default_factory=set)
    edited_arms: set[ArmRecord] = field(default_factory=set)
    edits: list[EditRecord] = field(default_factory=list)
    feedback_changed: bool = False
    """Whether the contest or the statistics of rewards changed."""
    blurred: bool = False
    """Whether a reward was taken back that had swamped the learner's sums."""

    def __bool__(self) -> bool:
        return bool(self.booked or self.counted_arms or self.edits or self.feedback_changed)
