"""Sign-ins to the dashboard. Nothing is stored, so any replica can check one.

A sign-in has two halves, and every request needs both. The cookie is out of reach of scripts, but
a browser also sends it to other ports of the host, and with forms that neighbouring sites submit.
The proof is kept by the page, where no other origin can read it.

The cookie seals the key itself. With only its digest in there, a copy of the database would hold
all that it takes to make a sign-in.
"""

import base64
import hmac
import secrets
from collections.abc import Callable
from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import HTTPConnection
from starlette.types import Scope

from manyarms.auth.keyring import digest
from manyarms.errors import Unauthorized

LIFETIME_SECONDS = 7 * 86_400


class Sessions:
    def __init__(self, secret: bytes, clock: Callable[[], float]) -> None:
        self._fernet = Fernet(base64.urlsafe_b64encode(hmac.digest(secret, b"sessions", "sha256")))
        self._clock = clock
        # Two services on one host would otherwise overwrite each other's cookie.
        self.cookie_name = f"manyarms-{hmac.digest(secret, b'cookie', 'sha256').hex()[:8]}"

    def start(self, key: bytes) -> tuple[str, str]:
        """The cookie and its proof."""
        proof, now = secrets.token_hex(16), int(self._clock())
        sealed = self._fernet.encrypt_at_time(b"%s %s" % (proof.encode(), key), now)
        return sealed.decode(), proof

    def key_digest(self, scope: Scope) -> bytes | None:
        """The digest of the key that signed in, or None if the request claims no sign-in."""
        request = HTTPConnection(scope)
        # A download is a plain link, which cannot have headers.
        claimed = request.headers.get("x-manyarms-proof") or request.query_params.get("proof")
        if not claimed:
            return None
        cookie = request.cookies.get(self.cookie_name, "")
        with suppress(InvalidToken, ValueError):
            content = self._fernet.decrypt_at_time(cookie, LIFETIME_SECONDS, int(self._clock()))
            proof, _, key = content.partition(b" ")
            if hmac.compare_digest(proof, claimed.encode()):
                return digest(key)
        raise Unauthorized("This sign-in has ended. Sign in again.")
