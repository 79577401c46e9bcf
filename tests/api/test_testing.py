import asyncio
import socket
import threading

import httpx
import pytest

from benchmarks.rig.processes import is_listening
from manyarms.errors import StartupError
from manyarms.testing import Service
from tests.site import Site, ok


def test_one_service_is_behind_the_transport_and_the_port(manyarms_service):
    service = manyarms_service
    options = {"base_url": service.url, "headers": {"authorization": f"Bearer {service.admin_key}"}}

    async def create():
        async with httpx.AsyncClient(transport=service.transport, **options) as http:
            ok(await http.post("/experiments", json={"key": "ad", "arms": ["a"]}), 201)

    asyncio.run(create())
    with httpx.Client(verify=False, **options) as http:
        assert ok(http.get("/experiments/ad"))["key"] == "ad"


def test_the_seed_decides_the_choices():
    def arms(**settings):
        with Site(Service(**settings)) as site:
            site.create()
            return [site.choose()["arm"] for _ in range(30)]

    assert arms() == arms() != arms(seed=1)


def test_the_clock_moves_forward_only(sqlite_site):
    sqlite_site.create([{"key": "old", "ends_at": sqlite_site.time(3600)}, "new"])
    sqlite_site.service.advance(3600)
    assert sqlite_site.tally(20) == {"new": 20}
    with pytest.raises(ValueError, match="forward"):
        sqlite_site.service.advance(-1)


def test_the_environment_cannot_lead_it_to_a_real_database(monkeypatch, tmp_path):
    monkeypatch.setenv("MANYARMS_DATABASE_URL", f"sqlite:///{tmp_path / 'real.db'}")
    with Site(Service()) as site:
        site.create()
    assert list(tmp_path.iterdir()) == []


def test_it_leaves_nothing_behind_even_in_the_middle_of_a_request():
    threads = set(threading.enumerate())
    with socket.socket() as caller, Service() as service:
        port = httpx.URL(service.url).port
        caller.connect(("127.0.0.1", port))
        head = f"POST /choose HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {service.admin_key}\r\n"
        caller.sendall(f"{head}Expect: 100-continue\r\nContent-Length: 9\r\n\r\n".encode())
        assert b"100 Continue" in caller.recv(100)
    assert not is_listening(port)
    assert not service.database.path.parent.exists()
    assert set(threading.enumerate()) <= threads


def test_a_port_that_is_taken_is_an_error_and_not_a_hang(manyarms_service):
    with pytest.raises(StartupError, match="already in use"):
        Service(port=httpx.URL(manyarms_service.url).port).__enter__()
