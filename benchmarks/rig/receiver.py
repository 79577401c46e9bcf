"""A receiver of webhooks, on loopback."""

import base64
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from standardwebhooks import Webhook

from benchmarks.rig.processes import wait_until

SECRET = "whsec_" + base64.b64encode(b"the rig's secret for its webhooks").decode()


class Receiver:
    """It notes only what is properly signed. While `answering` is clear, it hangs."""

    def __init__(self) -> None:
        self.status = 204
        self.headers: dict[str, str] = {}
        self.answering = threading.Event()
        self.answering.set()
        self.attempts: list[dict[str, Any]] = []
        """Each body, with its `id` beside the other fields."""

    def events(self, type_: str) -> list[dict[str, Any]]:
        return [each["data"] for each in self.attempts if each["type"] == type_]

    def wait_for(self, type_: str, count: int = 1) -> list[dict[str, Any]]:
        wait_until(lambda: len(self.events(type_)) >= count, type_)
        return self.events(type_)

    def __enter__(self) -> Self:
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"]))
                message, status = Webhook(SECRET).verify(body, dict(self.headers)), receiver.status
                receiver.attempts.append({"id": self.headers["webhook-id"], **message})
                receiver.answering.wait()
                with suppress(ConnectionError):
                    self.send_response(status)
                    for name, value in receiver.headers.items():
                        self.send_header(name, value)
                    self.end_headers()

            def log_message(self, format: str, *args: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"
        self.settings = {"webhook_url": self.url, "webhook_secret": SECRET}
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
