"""A sticky split draws from a keyed hash of the user, so an outage need not change their arm.

The stored decision remains the truth. The hash stands in for it only where the two must agree, so
a run remembers the shares that it has drawn from, and which users got some other arm, as through a
cap or a request's `arms`. Those are remembered by group, to keep the memory small.
"""

from functools import lru_cache

from manyarms.domain import diagnostics, users
from manyarms.domain.experiment import Experiment

_GROUPS = 256
"""Once a user gets another arm than the hash's, their group (0.4% of users) cannot rely on it."""
_SHARES, _GROUP = f"{diagnostics.ASSIGNED}shares/", f"{diagnostics.ASSIGNED}group/"


def uniform_of(experiment: Experiment, user: str) -> float | None:
    """The random number for the user's top slot. None where the generator gives it."""
    record, settings = experiment.record, experiment.settings
    if record.salt and settings.sticky and settings.strategy.uses_weights:
        return users.place_in_split(user, record.key, record.salt)
    return None


def diagnostic_for(experiment: Experiment, user: str, arm: int, now: float) -> str | None:
    """What the run must remember of giving this user their first arm, if that is news."""
    if (uniform := uniform_of(experiment, user)) is None:
        name = f"{_SHARES}none"
    elif (split := experiment.schedule(now).split).arm_at(uniform) == arm:
        name = f"{_SHARES}{split.digest}/{experiment.settings.traffic}"
    else:
        name = _group_of(uniform)
    # Once the shares have changed, the hash is of no use for the rest of the run.
    is_news = name not in experiment.assignments and len(_shares_used(experiment.assignments)) < 2
    return name if is_news else None


def known_arm(experiment: Experiment, user: str | None, now: float) -> int | None:
    """The arm that the user has or would get, if memory alone can tell."""
    if user is None or (uniform := uniform_of(experiment, user)) is None:
        return None
    split, known = experiment.schedule(now).split, experiment.assignments
    is_unsure = _group_of(uniform) in known or _shares_used(known).keys() - {split.digest}
    return None if is_unsure else split.arm_at(uniform)


def was_lowered(experiment: Experiment) -> bool:
    """Whether a running split has drawn users from the hash at a higher `traffic`."""
    traffic = experiment.settings.traffic
    if traffic == 1 or experiment.record.status != "running":
        return False
    used = _shares_used(experiment.assignments)
    return any(highest > traffic for digest, highest in used.items() if digest != "none")


@lru_cache(maxsize=1024)
def _shares_used(assignments: frozenset[str]) -> dict[str, float]:
    """By their digest, the highest `traffic` at which they were used."""
    used: dict[str, float] = {}
    for name in assignments:
        if name.startswith(_SHARES):
            digest, _, traffic = name.removeprefix(_SHARES).partition("/")
            used[digest] = max(used.get(digest, 0), float(traffic or 1))
    return used


def _group_of(uniform: float) -> str:
    """By the last bits, which do not bear on the arm."""
    return f"{_GROUP}{int(uniform * users.PLACES) % _GROUPS}"
