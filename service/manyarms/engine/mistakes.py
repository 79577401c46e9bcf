"""Requests that can be answered, but suggest that the caller is wired wrongly."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache

from manyarms.schemas.fields import PLACEHOLDER_IDS
from manyarms.schemas.settings import ExperimentSettings
from manyarms.schemas.traffic import ChooseRequest

PLACEHOLDER_USER = "placeholder_user"
NO_USER = "no_user"
NO_DECISION = "no_decision"
MISNAMED = "misnamed"
"""Counted as `misnamed/<the experiment's attribute>/<the name that was sent>`."""


def user_of(request: ChooseRequest) -> str | None:
    user = request.get("user_id")
    return None if user in PLACEHOLDER_IDS else user


def in_choice(settings: ExperimentSettings, request: ChooseRequest) -> Iterator[str]:
    user = request.get("user_id")
    if user in PLACEHOLDER_IDS:
        yield PLACEHOLDER_USER
    elif user is None and settings.sticky:
        yield NO_USER
    if context := request.get("context"):
        for attribute in settings.context:
            if attribute not in context:
                for sent in context:
                    if sent not in settings.context and _resembles(sent, attribute):
                        yield f"{MISNAMED}/{attribute}/{sent}"
                        break


@lru_cache(maxsize=4096)
def _resembles(sent: str, attribute: str) -> bool:
    return bool(get_close_matches(sent.casefold(), [attribute.casefold()], cutoff=0.8))
