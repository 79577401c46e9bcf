"""Reading a request's body, within a limit."""

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from manyarms.errors import TooLarge

MEBIBYTE = 2**20
MAX_VISITOR_BODY = MEBIBYTE // 4
MAX_TRAFFIC_BODY = 4 * MEBIBYTE
MAX_ADMIN_BODY = 32 * MEBIBYTE


async def read_body(receive: Receive, limit: int) -> bytes:
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > limit:
            raise TooLarge(f"This body may take {limit / MEBIBYTE:g} MiB at most.")
        if not message.get("more_body"):
            return b"".join(chunks)
