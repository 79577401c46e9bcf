"""Keeps clicks and returns in a file while they wait for the database, so they outlast a crash.

Each process appends to a file of its own, and takes over any others that it finds. Both kinds count
once however often they are applied, so it does no harm if a file's owner is still alive.
"""

import asyncio
import hmac
import logging
import os
import secrets
from base64 import urlsafe_b64encode
from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import orjson
from cryptography.fernet import Fernet, InvalidToken

Entry = tuple[Literal["clicks", "returns"], Any, float]
"""Its kind, key and time."""

logger = logging.getLogger(__name__)


class Spool:
    """Its own thread does all the work on files, in the order in which it was asked for."""

    def __init__(self, folder: Path, secret: bytes) -> None:
        self._folder = folder
        # Services on other databases may use the same folder.
        self._prefix = f"manyarms-clicks-{hmac.digest(secret, b'clicks', 'sha256').hex()[:8]}-"
        # A return names a user, and no erasure reaches the disk of a replica that is down.
        self._cipher = Fernet(urlsafe_b64encode(hmac.digest(secret, b"returns", "sha256")))
        self._thread = ThreadPoolExecutor(1, "manyarms-spool")
        self._unsaved: deque[Entry] = deque()
        self._log_once = cache(logger.error)
        self._path = self._new_path()
        self._older: list[Path] = []

    def append(self, entry: Entry) -> None:
        self._unsaved.append(entry)
        if len(self._unsaved) == 1:
            self._thread.submit(self._save_unsaved)

    async def replace(self, entries: list[Entry]) -> Path | None:
        """Keeps only these. Returns their file, or None if the older files must do."""
        return await asyncio.wrap_future(self._thread.submit(self._replace, entries))

    async def take_over(self) -> list[Entry]:
        """The entries of other processes, whose files go at the next `replace`."""
        return await asyncio.wrap_future(self._thread.submit(self._take_over))

    def close(self) -> None:
        self._thread.shutdown()

    def _save_unsaved(self) -> None:
        while entries := [self._unsaved.popleft() for _ in range(len(self._unsaved))]:
            self._save(entries, sync=False)

    def _replace(self, entries: list[Entry]) -> Path | None:
        self._older.append(self._path)
        self._path = self._new_path()
        if entries and not self._save(entries, sync=True):
            return None
        while self._older:
            with suppress(OSError):
                self._older.pop().unlink()
        return self._path

    def _take_over(self) -> list[Entry]:
        lines: list[str] = []
        for path in set(self._folder.glob(f"{self._prefix}*.txt")) - {self._path, *self._older}:
            # An owner that is alive then starts a new file, which this process will not remove.
            with suppress(OSError):
                path = path.rename(self._new_path())
            try:
                lines += path.read_text(errors="replace").split()
                self._older.append(path)
            except OSError as error:
                self._log_once("Cannot read the clicks in %s: %s", path, error.strerror)
        return list(map(self._read, lines))

    def _save(self, entries: Iterable[Entry], *, sync: bool) -> bool:
        try:
            # The file is opened by name each time, since another process may have taken it over.
            with open(self._path, "a", opener=partial(os.open, mode=0o600)) as file:
                # Starting with the line break ends a line that a full disk has cut short.
                file.writelines(f"\n{self._line(entry)}" for entry in entries)
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:
            self._log_once("Cannot keep clicks in %s: %s", self._folder, error.strerror)
            return False
        return True

    def _line(self, entry: Entry) -> str:
        kind, key, time = entry
        return key if kind == "clicks" else self._cipher.encrypt(orjson.dumps([key, time])).decode()

    def _read(self, line: str) -> Entry:
        """A damaged line is taken for a click, and is dropped when its id proves unreadable."""
        try:
            key, time = orjson.loads(self._cipher.decrypt(line.encode()))
        except InvalidToken:
            return "clicks", line, 0.0
        return "returns", tuple(key), time

    def _new_path(self) -> Path:
        return self._folder / f"{self._prefix}{secrets.token_hex(8)}.txt"
