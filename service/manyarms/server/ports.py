"""The socket on which the service listens."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import suppress

from manyarms.errors import StartupError

_CURES = {
    errno.EADDRINUSE: "Stop the program that has the port, or choose another with --port.",
    errno.EACCES: "Choose a --port above 1023.",
}
_OTHER_CURE = "Give --host an address of this machine, or 0.0.0.0 for all."


def bind(host: str, port: int) -> socket.socket:
    """It does not listen yet, so a proxy goes elsewhere until there is a server to answer."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    # On Windows, this option would take a port that is in use.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        cure = _CURES.get(error.errno or 0, _OTHER_CURE)
        raise StartupError(f"Cannot listen on {host}:{port}: {error.strerror}. {cure}") from None
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def waiting_at(listener: socket.socket) -> Iterator[socket.socket]:
    """Accepts the connections that have come in, from a listener that does not block."""
    with suppress(OSError):
        while True:
            yield listener.accept()[0]
