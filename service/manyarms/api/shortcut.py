"""What a server may offer the fast lane in place of ASGI's `receive` and `send`."""

from typing import Protocol

SHORTCUT = "manyarms.shortcut"
"""Its key in the scope's state."""


class Shortcut(Protocol):
    def small_body(self) -> bytearray | None:
        """The request's body, if it is small and has arrived whole."""

    def answer(self, headers: bytes, body: bytes) -> bool:
        """Sends a 200 in one system call. False if the answer has to go through `send`."""
