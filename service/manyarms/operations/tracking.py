"""An event whose sender does not know the experiments becomes a reward in each that measures it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from manyarms.domain import diagnostics
from manyarms.domain.events import RewardEvent
from manyarms.domain.experiment import read_settings
from manyarms.operations import past_events
from manyarms.store import log
from manyarms.writer.transaction import Transaction


class _Found(NamedTuple):
    key: str
    event_names: list[str]
    is_finished: bool


class Spread(NamedTuple):
    rewards: list[RewardEvent]
    near_misses: list[tuple[str, str]]
    """A key and a diagnostic for each of its user's experiments that has only a similar metric."""


def spread(transaction: Transaction, events: Sequence[RewardEvent]) -> list[Spread]:
    """It goes by the users' own decisions, so other experiments cost nothing and stay unloaded."""
    people = transaction.people
    ids = people.all_ids({event.user_id for event in events if event.user_id})
    known: dict[str, _Found] = {}
    theirs: defaultdict[str | None, dict[str, _Found]] = defaultdict(dict)
    rows = log.experiments_of_users(transaction.session, ids)
    for user, key, text, status, _ in sorted(rows, key=itemgetter(1)):
        if key not in known:
            known[key] = _Found(key, read_settings(text).event_names, status == "finished")
        for one in people.ids_of(user):
            theirs[one][key] = known[key]
    in_use = {name for _, names, is_finished in known.values() if not is_finished for name in names}
    past_events.remember(transaction, events, in_use)
    return [_spread_over(theirs[event.user_id].values(), event) for event in events]


def _spread_over(theirs: Collection[_Found], event: RewardEvent) -> Spread:
    metric = event.metric_key or ""
    in_reach = [found for found in theirs if found.key in event.within] if event.within else theirs
    rewards = [replace(event, experiment=key) for key, names, _ in in_reach if metric in names]
    near_misses = [
        (key, name)
        for key, names, is_finished in in_reach
        if metric not in names
        for name in diagnostics.similar_metrics(names, metric, is_lost=not rewards)
        # Old experiments pile up, and a loose likeness is not worth loading them for.
        if not is_finished or name.startswith(diagnostics.IN_TRACK)
    ]
    return Spread(rewards, near_misses)
