"""A TCP relay in front of PostgreSQL, which can be slow or fail as a network does."""

import re
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, Self

from sqlalchemy import make_url

Cut = Literal["request", "answer"]
"""Which half of a commit is lost: with the answer, the commit has happened all the same."""

_CHUNK = 1 << 20


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, database_url: str, delay_seconds: float = 0) -> None:
        """`url` leads to the same database, and each round trip takes `delay_seconds` longer."""
        super().__init__(("127.0.0.1", 0), _Link)
        target = make_url(database_url)
        self.target_port = int(target.port or 5432)
        self.url = str(target.set(port=self.server_address[1], query={"sslmode": "disable"}))
        self.delay_seconds = delay_seconds
        self.cut: Cut | None = None
        """Set it to lose the connection in the next commit. Then it is None again."""
        self.cut_table = "outcomes"
        """Only a commit that adds to this table is cut. By default, a reward's."""
        self.links: set[_Link] = set()

    def go_silent(self) -> None:
        """The connections that are open now stay open, and never carry anything again."""
        for link in list(self.links):
            link.silent = True

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Link(socketserver.BaseRequestHandler):
    server: Relay
    silent = _doomed = False

    def handle(self) -> None:
        self.server.links.add(self)
        address = "127.0.0.1", self.server.target_port
        with suppress(OSError), socket.create_connection(address) as self._database:
            for each in (self.request, self._database):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._carry_answers, daemon=True)
            answers.start()
            self._carry_requests()
            answers.join()
        self.server.links.remove(self)

    def _carry_requests(self) -> None:
        with _hanging_up(self._database):
            while data := self.request.recv(_CHUNK):
                if self.server.cut and _commits_to(self.server.cut_table, data):
                    cut, self.server.cut, self._doomed = self.server.cut, None, True
                    if cut == "request":
                        return
                if not self.silent:
                    self._database.sendall(data)

    def _carry_answers(self) -> None:
        with _hanging_up(self.request):
            while (data := self._database.recv(_CHUNK)) and not self._doomed:
                time.sleep(self.server.delay_seconds)
                self.request.sendall(data)


def _commits_to(table: str, data: bytes) -> bool:
    """Looks for a Bind message. A prepared statement is named after the tables that it writes."""
    return bool(re.search(rb"B.{4}\0\w*insert_%b_" % table.encode(), data, re.DOTALL))


@contextmanager
def _hanging_up(peer: socket.socket) -> Iterator[None]:
    with suppress(OSError):
        yield
    with suppress(OSError):
        peer.shutdown(socket.SHUT_RDWR)
