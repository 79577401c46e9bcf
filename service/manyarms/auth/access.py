"""Who is calling, and whether they may."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from starlette.types import Scope

from manyarms.auth.keyring import Caller, Keyring, digest
from manyarms.auth.sessions import Sessions
from manyarms.auth.visitors import RateLimit
from manyarms.client.arguments import Role
from manyarms.crawlers import user_agent_in
from manyarms.errors import Forbidden, Unauthorized
from manyarms.operations.engine import Engine

ADMINS: frozenset[Role] = frozenset({"admin"})
ANALYSTS: frozenset[Role] = frozenset({"admin", "analyst"})
READERS: frozenset[Role] = frozenset({"admin", "analyst", "read"})
SERVERS: frozenset[Role] = frozenset({"admin", "server"})
SITES: frozenset[Role] = frozenset({"admin", "server", "browser"})


class Scoping(Enum):
    """How a route keeps a scoped key to its experiments."""

    REFUSED = auto()
    BY_PATH = auto()
    """The gate checks the `key` in the path."""
    BY_HANDLER = auto()


@dataclass(slots=True)
class Visitor:
    """The person behind a browser key."""

    address: str
    user_agent: str
    rate_limit: RateLimit


@dataclass(slots=True)
class Admitted:
    """A request that has passed the gate."""

    engine: Engine
    caller: Caller
    visitor: Visitor | None = None

    def charge(self, items: int, kind: str | None = None) -> None:
        """Counts more than the request itself against a visitor's rate limit."""
        if self.visitor:
            self.visitor.rate_limit.charge(self.visitor.address, items, kind)

    def check(self, experiment: str) -> None:
        """Refuses an experiment that the key does not reach."""
        if patterns := self.caller.experiments:
            patterns.check(experiment)


class Gate:
    def __init__(self, engine: Engine, keyring: Keyring, rate_limit: RateLimit) -> None:
        self.engine = engine
        self.keyring = keyring
        self.sessions = Sessions(engine.secret, engine.clock)
        self._rate_limit = rate_limit

    def admit(self, scope: Scope, roles: Collection[Role], scoping: Scoping) -> Admitted:
        headers = dict(scope["headers"])
        caller = self._identify(scope, headers)
        if caller.role not in roles:
            raise Forbidden(
                f"This takes a key with the role {' or '.join(sorted(roles))}, not {caller.role}."
            )
        if caller.experiments and scoping is not Scoping.BY_HANDLER:
            if scoping is Scoping.REFUSED:
                raise Forbidden("This takes a key that is not limited to some `experiments`.")
            caller.experiments.check(scope["path_params"]["key"])
        if caller.role != "browser":
            return Admitted(self.engine, caller)
        origin = headers.get(b"origin", b"").decode("latin-1")
        if origin not in caller.origins:
            raise Forbidden(
                f"The origin {origin[:256]!r} is not among this browser key's `origins`."
            )
        visitor = Visitor(self._rate_limit.visitor(scope), user_agent_in(headers), self._rate_limit)
        self._rate_limit.charge(visitor.address, 1)
        return Admitted(self.engine, caller, visitor)

    def _identify(self, scope: Scope, headers: dict[bytes, bytes]) -> Caller:
        callers = self.keyring.callers
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            caller = callers.get(digest(key.strip()))
        elif key := _key_in(scope["query_string"]):
            caller = callers.get(digest(key))
            # Addresses end up in logs, so only a key that is public anyway may be part of one.
            if caller and caller.role != "browser":
                raise Unauthorized("Only a browser key may be in the URL. Use the header.")
        elif signed_in := self.sessions.key_digest(scope):
            caller = callers.get(signed_in)
        # OFREP's other way to send a key. It comes last, since gateways use the header too.
        elif key := headers.get(b"x-api-key", b""):
            caller = callers.get(digest(key.strip()))
        else:
            raise Unauthorized("Send your key in the header 'Authorization: Bearer KEY'.")
        if caller is None:
            raise Unauthorized("This key is not known. It may be mistyped, or revoked.")
        return caller


def _key_in(query: bytes) -> bytes:
    """Keys have no character that a URL would escape."""
    return next((part[4:] for part in query.split(b"&") if part.startswith(b"key=")), b"")
