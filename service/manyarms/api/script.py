"""Serves the browser script."""

import gzip
from importlib.resources import files

from fastapi import Request, Response

from manyarms.api.routing import anyone, new_router

router = new_router("script")

# The files of manyarms/browser, in the order in which they run.
_PARTS = (
    *("settings", "storage", "requests", "decisions", "content"),
    *("viewability", "slots", "plays", "goals", "consent", "start"),
)


def _join_parts() -> bytes:
    """One function, without the comments and indentation that every visitor would download."""
    folder = files("manyarms") / "browser"
    text = "".join((folder / f"{part}.js").read_text(encoding="utf-8") for part in _PARTS)
    lines = (line.strip() for line in text.splitlines())
    code = "\n".join(line for line in lines if line and not line.startswith("//"))
    return f'(() => {{\n"use strict";\n{code}\n}})();\n'.encode()


_SOURCE = _join_parts()
_ZIPPED = gzip.compress(_SOURCE, mtime=0)
_HEADERS = {
    # A returning visitor has the script at once, however the service is doing.
    "cache-control": "public, max-age=3600, stale-while-revalidate=604800",
    "vary": "accept-encoding",
    # For pages that check its integrity, or that are cross-origin isolated.
    "access-control-allow-origin": "*",
    "cross-origin-resource-policy": "cross-origin",
}


class Script(Response):
    media_type = "text/javascript"


@router.get("/manyarms.js", response_class=Script, **anyone())
async def script(request: Request) -> Script:
    """Runs experiments in a web page, with a browser key."""
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Script(_ZIPPED, headers={**_HEADERS, "content-encoding": "gzip"})
    return Script(_SOURCE, headers=_HEADERS)
