"""Decision ids.

An id is one AES block that holds the experiment, the arm, whether the decision counts, and its
number. So it cannot be guessed or forged, it does not betray how much traffic there is, and an
uncounted decision needs no row. The numbers behind the ids rise, which keeps the log in order.
"""

import struct
from typing import NamedTuple

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

_LAYOUT = struct.Struct(">IHHQ")


class Ticket(NamedTuple):
    """What an id says. A made-up id says nonsense, and names no experiment that has its arm."""

    experiment_id: int
    arm: int
    counted: bool
    number: int


class DecisionIds:
    """For one thread at a time."""

    def __init__(self, secret: bytes) -> None:
        # Each id is a single block, the one case in which ECB is the right mode.
        cipher = Cipher(algorithms.AES(secret), modes.ECB())
        self._encrypt = cipher.encryptor().update
        self._decrypt = cipher.decryptor().update
        self._last_uncounted = 0

    def issue(self, experiment_id: int, arm: int, number: int) -> str:
        return self._encrypt(_LAYOUT.pack(experiment_id, arm, True, number)).hex()

    def issue_uncounted(self, experiment_id: int, arm: int, earliest: int) -> str:
        """No row hands out its number, so each takes the next one that is free here."""
        self._last_uncounted = number = max(self._last_uncounted + 1, earliest)
        return self._encrypt(_LAYOUT.pack(experiment_id, arm, False, number)).hex()

    def read(self, decision_id: str) -> Ticket | None:
        try:
            block = bytes.fromhex(decision_id)
        except ValueError:
            return None
        if len(block) != _LAYOUT.size:
            return None
        experiment_id, arm, counted, number = _LAYOUT.unpack(self._decrypt(block))
        if counted > 1 or experiment_id >> 31 or number >> 58:
            return None
        return Ticket(experiment_id, arm, counted == 1, number)
