"""What a connection offers the fast lane in place of ASGI's `receive` and `send`."""

from typing import Protocol

SHORTCUT = "manyarms.shortcut"
"""Its key in the scope's state."""


class Shortcut(Protocol):
    """Spares the commonest requests a second system call, a check of each header, and a timer."""

    def small_body(self) -> bytearray | None: ...

    def answer(self, headers: bytes, body: bytes) -> bool: ...
