"""Which amounts an experiment takes, and how they add up."""

from decimal import Decimal

from manyarms.errors import InvalidReward
from manyarms.schemas.settings import RewardSettings


def check_reward(settings: RewardSettings, reward: float) -> None:
    if settings.type == "binary" and reward not in (0, 1):
        raise InvalidReward(
            f"These rewards are binary, 0 or 1, not {reward:g}. For amounts, add a metric with "
            '"type": "real", or create an experiment with "reward": {"type": "real"}.'
        )
    if settings.min is not None and reward < settings.min:
        raise InvalidReward(f"{reward:g} is below this experiment's `min` of {settings.min:g}.")
    if settings.max is not None and reward > settings.max:
        raise InvalidReward(f"{reward:g} is above this experiment's `max` of {settings.max:g}.")


def add(settings: RewardSettings, total: float | None, reward: float) -> float:
    if not total:
        return reward
    if settings.type == "binary":
        return 1.0
    # In decimal, so that a full refund leaves exactly nothing.
    return float(Decimal(repr(total)) + Decimal(repr(reward)))
