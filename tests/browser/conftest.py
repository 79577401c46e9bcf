import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Website(ThreadingHTTPServer):
    """Serves `home` at /, on an origin other than the service's."""

    home = ""

    @property
    def origin(self):
        return f"http://localhost:{self.server_port}"


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write((self.server.home if self.path == "/" else "Another page").encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def website():
    with Website(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
