"""Named counts of what leaves no row in the log, from which the warnings are worked out.

The names are stored, in a run's `signals`.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from itertools import product

from manyarms.domain.users import user_of
from manyarms.durations import DAY
from manyarms.schemas.settings import ExperimentSettings
from manyarms.schemas.traffic import ChooseRequest

APPLIED = "applied"
LATE = "late"
UNKNOWN = "unknown"
PLACEHOLDER_USER = "placeholder_user"
NO_USER = "no_user"
NO_DECISION = "no_decision"
MISNAMED = "misnamed"
"""Counted as `misnamed/<the experiment's attribute>/<the name that was sent>`."""
IN_TARGETING = "misnamed_in_targeting"
IN_TRACK = "misnamed_in_track"
"""Both are counted as `MISNAMED` is, and share its limit."""
NUMERIC = "numeric:"
"""Followed by an attribute in the experiment's `context`."""
AS_TEXT = "as_text:"
"""Followed by one of the experiment's `features`."""
SIMILAR_EVENT = "misnamed_loosely"
"""Like `IN_TRACK`, for an event whose name is less alike, or that another experiment took."""
EVENTS = "events:"
"""Followed by an event's number."""
UNCOUNTED = "uncounted/"
"""Followed by the answer's `reason` and, for `not_enrolled`, by `/<setting or attribute>`."""
ASSIGNED = "assigned/"
"""Followed by how some sticky users got their arms: see `split_hash`."""
DEGRADED = "degraded"
"""Counted as `degraded/<day>`."""
TARGETING = "targeting"
"""Followed by `/<day>/<checksum>/`, and `met`, `unmet`, `failed/<name>` or `missing/<name>`."""

SimilarNames = dict[str, tuple[str, int]]
"""For a wanted name, the one that was most often sent in its place, and how often."""

_MOST_MISNAMED = 32
"""Callers can send any name, so only the commonest are kept: more than a warning would list."""
_QUANTITY = re.compile(r"-?([1-9]\d+|\d+[.,]\d+)")


def dated(kind: str, time: float) -> str:
    return f"{kind}/{int(time // DAY)}"


def recent(counts: Counter[str], kind: str, now: float) -> Counter[str]:
    """Today's and yesterday's together, by what follows the day in their names."""
    return starting_with(counts, dated(kind, now - DAY)) + starting_with(counts, dated(kind, now))


def starting_with(counts: Counter[str], start: str) -> Counter[str]:
    """By the rest of their names."""
    return Counter({name[len(start) :]: n for name, n in counts.items() if name.startswith(start)})


def event_count(counts: Counter[str], settings: ExperimentSettings, metric: int) -> int:
    names = settings.event_names
    return counts[f"{EVENTS}{names.index(names[metric])}"]


def similar_names(counts: Counter[str], kind: str, wanted: Iterable[str]) -> SimilarNames:
    sent = {name: starting_with(counts, f"{kind}/{name}/") for name in wanted}
    return {name: others.most_common(1)[0] for name, others in sent.items() if others}


def worth_keeping(counts: Counter[str], settings: ExperimentSettings, now: float) -> dict[str, int]:
    """Drops past days and rare misspellings, whose names would otherwise pile up without end."""
    misnamed = Counter({name: n for name, n in counts.items() if name.startswith(MISNAMED)})
    days = tuple(dated(kind, day) for kind in (DEGRADED, TARGETING) for day in (now - DAY, now))
    plain = {
        name: n
        for name, n in counts.items()
        if name.startswith(days) or not name.startswith((MISNAMED, DEGRADED, TARGETING))
    }
    if not settings.is_for_everyone:
        # The orders of those left out would look like a fault once everyone takes part.
        plain.pop(NO_DECISION, None)
    return plain | dict(misnamed.most_common(_MOST_MISNAMED))


def in_choice(
    settings: ExperimentSettings, request: ChooseRequest, *, needs_user: bool
) -> Iterator[str]:
    """Likely mistakes in a request's `user_id` and `context`."""
    user = request.get("user_id")
    if user is not None and user_of(request) is None:
        yield PLACEHOLDER_USER
    elif user is None and needs_user:
        yield NO_USER
    if context := request.get("context"):
        for attribute in settings.context:
            if type(context.get(attribute)) in (int, float):
                yield NUMERIC + attribute
        for attribute in settings.features:
            if is_number_as_text(context.get(attribute)):
                yield AS_TEXT + attribute
        yield from near_misses(MISNAMED, settings.attributes, context)


def is_number_as_text(value: object) -> bool:
    """A leading zero marks a code, and single digits are few enough to learn as categories."""
    return type(value) is str and _QUANTITY.fullmatch(value) is not None


def near_misses(kind: str, wanted: Collection[str], sent: Collection[str]) -> Iterator[str]:
    """A diagnostic for each wanted name that is missing, if one like it was sent."""
    for name in wanted:
        if name not in sent:
            for other in sent:
                if other not in wanted and _resembles(other, name):
                    yield f"{kind}/{name}/{other}"
                    break


def similar_metrics(event_names: list[str], sent: str, *, is_lost: bool) -> Iterator[str]:
    """For an event that this experiment does not measure. It `is_lost` if no other one does."""
    for key in dict.fromkeys(event_names):
        if _shares_a_word(sent, key):
            yield f"{IN_TRACK if is_lost and _resembles(sent, key) else SIMILAR_EVENT}/{key}/{sent}"


@lru_cache(maxsize=4096)
def _shares_a_word(sent: str, wanted: str) -> bool:
    """As `checkout_error` or `jsError` does with `errors`."""
    words = [[name, *re.findall(r"[A-Z]?[a-z]{3,}", name)] for name in (sent, wanted)]
    return any(_resembles(*pair) for pair in product(*words))


@lru_cache(maxsize=4096)
def _resembles(sent: str, attribute: str) -> bool:
    return bool(get_close_matches(sent.casefold(), [attribute.casefold()], cutoff=0.8))
