"""The patterns that limit a scoped key to some experiments."""

import fnmatch
import re
from collections.abc import Sequence

from manyarms.errors import Forbidden


class Patterns:
    """`*` stands for any text. Every other character stands for itself, in its own case."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = list(texts)
        # fnmatch's expressions do not backtrack, however many stars there are.
        globs = (re.sub(r"[?\[]", r"[\g<0>]", text) for text in texts)
        self._match = re.compile("|".join(map(fnmatch.translate, globs))).match

    def __contains__(self, experiment: object) -> bool:
        return isinstance(experiment, str) and self._match(experiment) is not None

    def check(self, experiment: str) -> None:
        """The refusal is the same whether or not the experiment exists, and does not name it."""
        if experiment not in self:
            shown = ", ".join(map(repr, self.texts[:5])) + (" and more" if self.texts[5:] else "")
            raise Forbidden(f"This key is limited to the experiments {shown}.")
