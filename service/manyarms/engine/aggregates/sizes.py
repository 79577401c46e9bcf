"""A histogram of the sizes of decisions' totals, from which the default clip is worked out."""

from manyarms.engine.aggregates.batch import Batch
from manyarms.sums import Sums

SIZES = "sizes"


def count_sizes(batch: Batch) -> Sums:
    return Sums()


def default_clip(sizes: Sums, current: float | None) -> float | None:
    return current
