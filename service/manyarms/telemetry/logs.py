"""Logs: a line of JSON for each event, or plain text on a terminal."""

import logging
import sys
import traceback
from typing import Any

from pythonjsonlogger.orjson import OrjsonFormatter


class _WithoutMessages(logging.Formatter):
    """An exception's message may quote a key or a user id, so only its type and stack are kept."""

    def formatException(self, ei: Any) -> str:
        error = ei[1]
        lines: list[str] = []
        while error is not None and len(lines) < 200:
            lines += [*traceback.format_tb(error.__traceback__), f"{type(error).__qualname__}\n"]
            error = error.__cause__
        return "".join(lines).rstrip()


class _Json(_WithoutMessages, OrjsonFormatter):
    pass


def set_up_logs() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _WithoutMessages("%(levelname)-8s %(message)s")
        if sys.stderr.isatty()
        else _Json(
            "%(levelname)s %(name)s %(process)d %(message)s",
            rename_fields={"levelname": "level", "name": "logger"},
            timestamp="time",
        )
    )
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("manyarms").setLevel(logging.INFO)
