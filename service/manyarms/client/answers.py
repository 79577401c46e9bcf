"""The results of choosing and rewarding."""

from typing import Any, Literal

from manyarms.schemas.views import View

FALLBACK_ID = "fallback"
"""The id of every decision that a client makes up. It needs no state, so any client knows it."""


class Decision(View):
    decision_id: str
    experiment: str
    arm: str
    payload: Any
    probability: float
    """The chance that this arm had in this very draw."""
    counted: bool
    reason: str
    """One of the service's reasons, or `fallback` if the client served the caller's own arm."""


class Receipt(View):
    """What became of a reward, or of marking a decision as seen."""

    status: Literal["applied", "duplicate", "ignored"]
    decision_id: str | None
    arm: str | None
    reason: str | None = None
    """Why it was ignored."""


FALLBACK_RECEIPT = Receipt(status="ignored", decision_id=FALLBACK_ID, arm=None, reason="uncounted")
