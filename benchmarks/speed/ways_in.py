"""What each way in costs: the Python clients, the kinds of key, and the test service."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

import manyarms
from benchmarks.rig.load import wrk
from benchmarks.rig.postgres import Cluster
from benchmarks.rig.processes import ADMIN_KEY, Manyarms, wait_until
from benchmarks.speed.cases import CLOSE_TO_PLAIN, PLAIN, Traffic, watching
from benchmarks.speed.throughput import Services
from manyarms.testing import Service

CHOICE = {"experiment": "ad"}


def python(server: Manyarms, pairs: int = 1500) -> None:
    """The clients beside plain httpx. Calls alternate, so both meet the same machine."""

    async def compare(name: str, *calls: Callable[[], object]) -> None:
        seconds = defaultdict(list)
        for call in calls * pairs:
            started = time.perf_counter()
            if isinstance(answer := call(), Awaitable):
                await answer
            seconds[call].append(time.perf_counter() - started)
        plain, ours = (median(seconds[call]) * 1e6 for call in calls)
        print(f"{name}: {ours:.0f} µs, httpx {plain:.0f} µs, {ours / plain - 1:+.1%}")

    async def both(url: str, client: manyarms.Client) -> None:
        headers = {"authorization": f"Bearer {ADMIN_KEY}"}
        with httpx.Client(headers=headers) as http:
            await compare(
                "Client",
                lambda: http.post(f"{url}/choose", json=CHOICE).json(),
                lambda: client.choose("ad"),
            )
        async with (
            httpx.AsyncClient(headers=headers) as plain,
            manyarms.AsyncClient(url, ADMIN_KEY) as ours,
        ):

            async def plainly() -> object:
                return (await plain.post(f"{url}/choose", json=CHOICE)).json()

            await compare("AsyncClient", plainly, lambda: ours.choose("ad"))

    with manyarms.Client(server.url, ADMIN_KEY) as client:
        client.create_experiment("ad", range(10))
        asyncio.run(both(server.url, client))


def beside_plain_choices(server: Manyarms, rounds: int = 9) -> None:
    """Alternates on one service, since these differences are smaller than the machine's drift."""
    with server.client() as http:
        traffic = Traffic(http, PLAIN)
        traffic.warm_up()
        rates = defaultdict(list)
        for case in [PLAIN, *CLOSE_TO_PLAIN] * rounds:
            requests = case.requests(traffic, 30_000)
            with watching(http) if case.watched else nullcontext():
                rates[case.name].append(wrk(server.url, requests, seconds=1).rate)
    for name, each in rates.items():
        share = median(ours / base for ours, base in zip(each, rates[PLAIN.name], strict=True))
        print(f"{name}: {median(each):,.0f} a second, {share:.0%} of plain /choose")


def fixture(times: int = 15) -> None:
    """The test service: its first use in a process, and the median of later ones."""
    spans = defaultdict(list)
    for _ in range(times):
        marks = [time.perf_counter()]
        with Service() as service:
            marks.append(time.perf_counter())
            service.client().post("/experiments", json={"key": "ad", "arms": ["a", "b"]})
            service.client().post("/choose", json=CHOICE).raise_for_status()
            marks.append(time.perf_counter())
        marks.append(time.perf_counter())
        for name, start, end in zip(
            ("start", "create and choose", "stop"), marks, marks[1:], strict=False
        ):
            spans[name].append((end - start) * 1e3)
    for name, (first, *later) in spans.items():
        print(f"{name}: first {first:.0f} ms, later {median(later):.0f} ms")


def revocation(times: int = 8) -> None:
    """How long a revoked key goes on working on another replica."""
    with Cluster() as cluster, TemporaryDirectory() as folder:
        database = cluster.new_database()
        with (
            Manyarms(Path(folder), database_url=database) as one,
            Manyarms(Path(folder), database_url=database) as other,
            manyarms.Client(one.url, ADMIN_KEY) as admin,
            other.client() as http,
        ):

            def seconds_until(status: int, key: str) -> float:
                started, headers = time.perf_counter(), {"authorization": f"Bearer {key}"}
                wait_until(
                    lambda: http.get("/keys", headers=headers).status_code == status, "a key"
                )
                return time.perf_counter() - started

            lags = []
            for number in range(times):
                key = admin.create_key(number, "read").key
                seconds_until(403, key)
                admin.revoke_key(number)
                lags.append(seconds_until(401, key))
    print(f"revocation: at most {max(lags):.2f} s")


def main(services: Services) -> None:
    fixture()
    for database, start in services.items():
        print(f"On {database}:")
        for part in (python, beside_plain_choices):
            with start() as server:
                part(server)
    if "PostgreSQL" in services:
        revocation()
