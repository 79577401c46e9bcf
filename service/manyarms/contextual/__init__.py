"""What works for whom, kept apart from the effects of slots and of eligibility lists."""

from manyarms.contextual.cells import CellSums
from manyarms.contextual.context_model import ContextModel, View
from manyarms.contextual.credit import cell_sums
from manyarms.contextual.favourites import Favourite
from manyarms.contextual.segments import MAX_ATTRIBUTES, Context, Segment

__all__ = [
    "MAX_ATTRIBUTES",
    "CellSums",
    "Context",
    "ContextModel",
    "Favourite",
    "Segment",
    "View",
    "cell_sums",
]
