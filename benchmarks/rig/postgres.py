"""A throwaway PostgreSQL cluster, from the binaries on this machine."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Self

import psycopg

from benchmarks.rig.processes import free_port

# PostgreSQL refuses to run as root.
OWNER = "postgres" if os.geteuid() == 0 else None


def find_binaries() -> Path | None:
    """Debian keeps them off the PATH."""
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].resolve().parent if found else None


class Cluster:
    def __init__(self, *settings: str) -> None:
        """`settings` are like `fsync=off`."""
        binaries = find_binaries()
        if binaries is None:
            raise RuntimeError("PostgreSQL's server is not installed")
        self.binaries = binaries
        self.port = free_port()
        self._settings = ("listen_addresses=127.0.0.1", "unix_socket_directories=", *settings)
        self._numbers = itertools.count()

    def url(self, database: str) -> str:
        return f"postgresql://manyarms@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        name = f"db{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self) -> None:
        options = " ".join(f"-c {each}" for each in (f"port={self.port}", *self._settings))
        self._run("pg_ctl", "start", "--wait", "--log", str(self.folder / "log"), "-o", options)

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "--mode", "immediate")

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="manyarms-postgres-"))
        if OWNER:
            shutil.chown(self.folder, OWNER)
        self._run("initdb", "-U", "manyarms", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self.binaries / program), "-D", str(self.folder / "data"), *arguments]
        subprocess.run(command, user=OWNER, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
