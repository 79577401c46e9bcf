"""What works for whom, kept apart from the effects of slots and of eligibility lists."""

from manyarms.audiences.audiences import Audiences, Draws
from manyarms.audiences.census import MAX_ATTRIBUTES, Context, Name
from manyarms.audiences.report import Favourite
from manyarms.audiences.rows import Rows

__all__ = ["MAX_ATTRIBUTES", "Audiences", "Context", "Draws", "Favourite", "Name", "Rows"]
