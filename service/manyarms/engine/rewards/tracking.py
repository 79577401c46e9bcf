"""An event whose sender does not know the experiments becomes a reward in each that measures it."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from manyarms.engine.experiments.experiment import read_settings
from manyarms.engine.rewards.events import RewardEvent
from manyarms.engine.writer.transaction import Transaction
from manyarms.schemas.settings import ExperimentSettings
from manyarms.store import log


def spread(transaction: Transaction, events: Sequence[RewardEvent]) -> list[list[RewardEvent]]:
    """It goes by the users' own decisions, so other experiments cost nothing and stay unloaded."""
    theirs: defaultdict[str | None, list[tuple[str, ExperimentSettings]]] = defaultdict(list)
    users = {each.user_id for each in events if each.user_id}
    for user, key, settings in sorted(
        map(tuple, log.experiments_of_users(transaction.session, users))
    ):
        theirs[user].append((key, read_settings(settings)))
    return [
        [
            reward
            for key, settings in theirs[event.user_id]
            if (reward := _as_reward(event, key, settings))
        ]
        for event in events
    ]


def _as_reward(event: RewardEvent, key: str, settings: ExperimentSettings) -> RewardEvent | None:
    keys, value = settings.metric_keys, event.reward or 0.0
    if event.metric_key not in keys or (event.within and key not in event.within):
        return None
    if settings.rewards_of(keys.index(event.metric_key)).type == "real":
        return replace(event, experiment=key)
    # A conversion stays one when its order is refunded.
    return None if value < 0 else replace(event, experiment=key, reward=float(value > 0))
