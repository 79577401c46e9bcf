"""A self-hosted REST service for bandit recommendation and A/B testing.

The client's names are loaded at their first use, so that the command and the server start
without them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from manyarms.client import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # The client exports only classes. Python asks here for submodules too.
        if not (name == "__all__" or name[:1].isupper()):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("manyarms.client"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *import_module("manyarms.client").__all__})
