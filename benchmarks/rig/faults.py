"""Things that go wrong while traffic runs. Each returns once the service counts rewards again."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from benchmarks.rig.ledger import Traffic
from benchmarks.rig.processes import Server, wait_until
from benchmarks.rig.relay import Cut, Relay


def kill(traffic: Traffic, server: Server) -> None:
    traffic.wait_for()
    server.kill()
    server.start()
    traffic.wait_for()


def restart_in_turn(traffic: Traffic, servers: Sequence[Server]) -> None:
    for server in servers:
        traffic.wait_for()
        server.stop()
        server.start()
    traffic.wait_for()


def cut_commit(traffic: Traffic, relay: Relay, half: Cut) -> None:
    traffic.wait_for()
    relay.cut = half
    wait_until(lambda: relay.cut is None, "a commit to cut")
    traffic.wait_for()


def outage(traffic: Traffic, cause: AbstractContextManager[None], seconds: float = 0) -> None:
    """It lasts until both routes have felt it, and then `seconds` more."""
    traffic.wait_for()
    with cause:
        traffic.wait_for("/choose degraded", 8)
        traffic.wait_for("/reward 503", 8)
        time.sleep(seconds)
    traffic.wait_for()


@contextmanager
def small_disk(megabytes: int) -> Iterator[Path]:
    """A file system in memory. Mounting it takes root."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["-t", "tmpfs", "-o", f"size={megabytes}m"]
        subprocess.run(["mount", *options, "tmpfs", folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", folder], check=True)


@contextmanager
def filled(disk: Path) -> Iterator[None]:
    """For a `small_disk`."""
    with tempfile.TemporaryFile(dir=disk) as ballast:
        with suppress(OSError):
            while True:
                os.write(ballast.fileno(), bytes(1 << 20))
        yield
