"""Slow and idle clients."""

import socket
from contextlib import ExitStack, suppress

import httpx
import pytest

from manyarms import connections
from tests.site import ok


def connect(site):
    return socket.create_connection(("127.0.0.1", httpx.URL(site.service.url).port), timeout=30)


def read_to_the_end(client):
    received = b""
    with suppress(ConnectionResetError):
        while chunk := client.recv(65536):
            received += chunk
    return received


@pytest.mark.parametrize("sent", ["", "POST /choose HTTP/1.1\r\nHost:", "{head}{{"])
def test_a_request_that_stalls_is_hung_up_on(sqlite_site, monkeypatch, sent):
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.1)
    key = sqlite_site.service.admin_key
    head = f"POST /choose HTTP/1.1\r\nAuthorization: Bearer {key}\r\nContent-Length: 99\r\n\r\n"
    with connect(sqlite_site) as client:
        client.sendall(sent.format(head=head).encode())
        assert read_to_the_end(client) == b""


def test_endless_headers_are_refused(sqlite_site):
    with connect(sqlite_site) as client:
        client.sendall(b"GET /health HTTP/1.1\r\nX: " + b"x" * (connections.MAX_HEAD_BYTES + 1))
        assert b"headers may take" in read_to_the_end(client)


def test_idle_connections_make_way_for_a_real_one(sqlite_site, monkeypatch):
    monkeypatch.setattr(connections, "connection_limit", lambda: 10)
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(sqlite_site)) for _ in range(30)]
        ok(httpx.get(f"{sqlite_site.service.url}/health", verify=False))
        assert read_to_the_end(idle[0]) == b""


def test_an_answer_without_a_body_is_not_held_back(sqlite_site):
    with httpx.Client(base_url=sqlite_site.service.url, verify=False) as http:
        assert http.head("/docs/assets/swagger-ui.css").status_code == 200
