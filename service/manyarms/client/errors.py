"""What a client raises, and where it logs the errors that it does not raise."""

import logging

logger = logging.getLogger("manyarms.client")


class ManyarmsError(Exception):
    """The root of the tree. Programs read `code`, and people read `detail`."""

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(code, detail, status)
        self.code = code
        self.detail = detail
        self.status = status
        """None if no answer came."""

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


class Unavailable(ManyarmsError):
    """No usable answer came. A write may or may not have been saved."""


class Refused(ManyarmsError):
    """The service said no, and nothing changed."""


class AccessDenied(Refused):
    """The key is unknown, or its role does not allow this."""


class NotFound(Refused):
    """There is no such experiment, arm, decision or key."""


class Conflict(Refused):
    """The request contradicts what is stored."""


class InvalidRequest(Refused):
    """A value is missing, unknown or out of range."""


_REFUSALS = {
    401: AccessDenied,
    403: AccessDenied,
    404: NotFound,
    409: Conflict,
    413: InvalidRequest,
    422: InvalidRequest,
}


def error_for(code: str, detail: str, status: int) -> ManyarmsError:
    kind = _REFUSALS.get(status, Refused) if status < 500 else Unavailable
    return kind(code, detail, status)
