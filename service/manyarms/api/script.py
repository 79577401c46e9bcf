"""Serves the browser script."""

import gzip
from importlib.resources import files

from fastapi import Request, Response

from manyarms.api.routing import anyone, new_router

router = new_router("script")

_SOURCE = files(__package__).joinpath("manyarms.js").read_bytes()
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
