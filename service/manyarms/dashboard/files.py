"""Serves the page, its scripts and its styles."""

from fastapi import Request, Response
from fastapi.staticfiles import StaticFiles

from manyarms.api.routing import anyone, new_router

router = new_router("dashboard")

_FILES = StaticFiles(packages=[("manyarms.dashboard", "static")])
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses to read any string as markup.
    "require-trusted-types-for 'script'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    # Each load asks whether a file has changed, so an upgrade never mixes old and new modules.
    "cache-control": "no-cache",
}


@router.get("/", include_in_schema=False, **anyone())
async def dashboard(request: Request) -> Response:
    return await dashboard_file(request, "index.html")


@router.get("/dashboard/{name:path}", include_in_schema=False, **anyone())
async def dashboard_file(request: Request, name: str) -> Response:
    response = await _FILES.get_response(name, request.scope)
    response.headers.update(_HEADERS)
    return response
