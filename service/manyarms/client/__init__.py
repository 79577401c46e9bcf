"""The Python client. It loads nothing of the server."""

from manyarms.client.answers import Decision, Receipt
from manyarms.client.clients import AsyncClient, Client
from manyarms.client.errors import (
    AccessDenied,
    Conflict,
    InvalidRequest,
    ManyarmsError,
    NotFound,
    Refused,
    Unavailable,
)

__all__ = [
    "AccessDenied",
    "AsyncClient",
    "Client",
    "Conflict",
    "Decision",
    "InvalidRequest",
    "ManyarmsError",
    "NotFound",
    "Receipt",
    "Refused",
    "Unavailable",
]
