"""Finds the visitor behind reverse proxies.

This runs for every request with a browser key, and most addresses are new. So it works on packed
addresses: `ipaddress` would take a tenth of the whole request's time to parse one.
"""

from bisect import bisect
from functools import lru_cache
from ipaddress import ip_network
from socket import AF_INET, AF_INET6, inet_pton

from starlette.types import Scope

from manyarms.errors import StartupError

_IPV4_PREFIX = bytes(10) + b"\xff\xff"


class Proxies:
    def __init__(self, networks: str) -> None:
        """`networks` are separated by commas, as in "10.0.0.0/8, ::1"."""
        ranges = [_range_of(network) for network in networks.replace(",", " ").split()]
        self._starts = sorted(start for start, _ in ranges)
        self._ends = sorted(end for _, end in ranges)

    def visitor(self, scope: Scope) -> str:
        """The nearest address that is not one of our proxies'. An IPv6 visitor has a whole /64."""
        address = _packed_peer(scope["client"][0] if scope.get("client") else "")
        hops = []
        for name, value in scope["headers"]:
            if name == b"x-forwarded-for":
                hops += value.decode("latin-1").split(",")
        # An address lies in a network if more of them have started before it than have ended.
        while hops and bisect(self._starts, address) > bisect(self._ends, address):
            address = _packed(hops.pop().strip())
        return (address if address.startswith(_IPV4_PREFIX) else address[:8]).hex()


def _packed(address: str) -> bytes:
    """As 16 bytes of IPv6, less any port. What is no address gives no bytes, and is not trusted."""
    try:
        if address.count(":") < 2:
            return _IPV4_PREFIX + inet_pton(AF_INET, address.partition(":")[0])
        return inet_pton(AF_INET6, address.removeprefix("[").partition("]")[0])
    except (OSError, ValueError):
        return b""


# Behind a proxy, the peer is nearly always the same.
_packed_peer = lru_cache(maxsize=64)(_packed)


def _range_of(text: str) -> tuple[bytes, bytes]:
    """The network's first address, and something that sorts just after its last."""
    try:
        network = ip_network(text, strict=False)
    except ValueError:
        raise StartupError(
            f"MANYARMS_TRUSTED_PROXIES: {text!r} is not an address, or a network like 10.0.0.0/8."
        ) from None
    return _packed(str(network[0])), _packed(str(network[-1])) + b"\0"
