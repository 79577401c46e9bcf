"""Slow and idle clients."""

import re
import socket
from contextlib import ExitStack, suppress

import httpx
import pytest

from manyarms.server import protocol as connections
from manyarms.server.running import UVICORN_OPTIONS
from manyarms.testing import Service
from tests.site import Site, ok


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


def choice(site, experiment, *headers):
    body = f'{{"experiment": "{experiment}"}}'
    key = f"Authorization: Bearer {site.service.admin_key}"
    head = ["POST /choose HTTP/1.1", key, f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*head, "", body]).encode()


def test_requests_sent_ahead_are_answered_in_turn(sqlite_site):
    for key in "xyz":
        sqlite_site.create(key=key)
    with connect(sqlite_site) as client:
        client.sendall(choice(sqlite_site, "x") + choice(sqlite_site, "y"))
        client.sendall(choice(sqlite_site, "z", "Connection: close"))
        answers = read_to_the_end(client)
    assert re.findall(rb'"experiment":"(.)"', answers) == [b"x", b"y", b"z"]
    assert answers.count(b"HTTP/1.1 200 OK") == 3


def test_a_choice_has_the_same_headers_whether_or_not_its_connection_stays(sqlite_site):
    sqlite_site.create("a")
    admin = {"authorization": f"Bearer {sqlite_site.service.admin_key}"}
    with httpx.Client(base_url=sqlite_site.service.url, headers=admin, verify=False) as http:
        kept, closed = (
            http.post("/choose", json={"experiment": "ad"}, headers={"connection": wish}).headers
            for wish in ("keep-alive", "close")
        )
    assert "date" in kept
    assert {**kept, "date": "", "connection": "close"} == {**closed, "date": ""}


def test_a_connection_left_idle_after_a_choice_is_closed(monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.3)
    monkeypatch.setitem(UVICORN_OPTIONS, "timeout_keep_alive", 0.1)
    with Site(Service()) as site:
        site.create()
        with connect(site) as client:
            client.sendall(choice(site, "ad"))
            assert read_to_the_end(client).startswith(b"HTTP/1.1 200 OK")


def test_an_offer_to_upgrade_is_declined_and_the_body_is_read(sqlite_site):
    sqlite_site.create()
    offer = choice(sqlite_site, "ad", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c")
    with connect(sqlite_site) as client:
        client.sendall(offer + offer + choice(sqlite_site, "ad", "Connection: close"))
        assert read_to_the_end(client).count(b'"counted":true') == 3


def test_a_tunnel_is_refused(sqlite_site):
    with connect(sqlite_site) as client:
        client.sendall(b"CONNECT 127.0.0.1:1 HTTP/1.1\r\n\r\n")
        assert read_to_the_end(client).startswith(b"HTTP/1.1 400")
