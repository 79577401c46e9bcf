"""Which amounts an experiment takes, and how they add up."""

import math
from collections.abc import Sequence
from decimal import Decimal

from manyarms.errors import InvalidReward
from manyarms.schemas.settings import RewardSettings
from manyarms.store.records import OutcomeRecord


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


def check_refund(refund: float, order: float, outcomes: Sequence[OutcomeRecord]) -> None:
    """The log does not say which order each earlier refund was for, so they count together."""
    left = min(order, math.fsum(e.amount or 0 for e in outcomes if e.event_id is not None))
    if refund > left and not math.isclose(refund, left):
        raise InvalidReward(
            f"A refund of {refund:g} is more than the {max(left, 0):g} that is left of its order."
        )
