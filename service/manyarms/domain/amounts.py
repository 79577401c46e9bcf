"""Which amounts an experiment takes, and how they add up."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal

from manyarms.domain.events import RewardEvent
from manyarms.domain.metrics import Readers
from manyarms.errors import Forbidden, InvalidReward, RewardConflict
from manyarms.schemas.settings import RewardSettings
from manyarms.store.records import OutcomeRecord

_MOST_EVENTS_OF_A_BROWSER = 1_000
"""For one decision, since each of its events costs more than the one before."""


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


def check_event(readers: Readers, event: RewardEvent, value: float, logged: int) -> None:
    """`logged` is how many outcomes its decision has."""
    if event.public and (readers.any_real or value < 0):
        raise Forbidden("A browser key cannot send real rewards. Send them from your server.")
    # The value is logged, and a `real` metric that is added later would add it up.
    if event.public and readers.read_values and not readers.any_range and value not in (0, 1):
        raise Forbidden("A browser key can send only 0 or 1, unless the metric has a `value`.")
    if event.public and event.event_id and not readers.take_repeats:
        raise Forbidden("A browser key can send an `event_id` only for a metric that counts.")
    if event.public and event.event_id and logged >= _MOST_EVENTS_OF_A_BROWSER:
        raise Forbidden(f"A browser key can count {_MOST_EVENTS_OF_A_BROWSER:,} events a decision.")
    if readers.first.type == "binary":
        if not (event.is_tracked or readers.read_values):
            check_reward(readers.first, value)
    # A refund may be below the minimum, as long as the decision's total is not.
    elif not (event.is_refund or readers.are_several):
        check_reward(readers.first, value)


def as_read(readers: Readers, value: float) -> float:
    """The same for two values that no reader tells apart."""
    return value if readers.read_values else float(value > 0)


def is_retry(
    readers: Readers, event: RewardEvent, value: float, earlier: Sequence[OutcomeRecord]
) -> bool:
    """For an event without an id. A decision takes one, unless a metric needs each of a user's."""
    if not earlier or (readers.take_repeats and event.attribution == "user"):
        return False
    logged = [old for old in earlier if old.amount is not None]
    values = [as_read(readers, old.sent) for old in logged if old.event_id is None]
    # A 0 says that nothing was earned. That is news only if the decision has no total yet.
    if not as_read(readers, value):
        return bool(logged) and (logged[-1].total is not None or value in values or value < 0)
    if as_read(readers, value) in values:
        return True
    if first := next(filter(None, values), None):
        raise RewardConflict(
            f"This decision already has the reward {first:g}. "
            "To add to it, or to take a refund off it, send an `event_id`."
        )
    return False


def taken(
    readers: Readers,
    event: RewardEvent,
    value: float,
    earlier: Sequence[OutcomeRecord],
    order: OutcomeRecord | None,
) -> float | None:
    """What the event's first reader takes of it. None if it is logged only for the others."""
    settings = readers.first
    if settings.type == "binary":
        # A conversion stays one when its order is refunded.
        return None if value < 0 else float(value > 0)
    low, high = settings.min, settings.max
    if not event.is_refund:
        is_outside = (low is not None and value < low) or (high is not None and value > high)
        is_repeat = event.event_id is None and any(
            old.amount == value and old.event_id is None for old in earlier
        )
        return None if is_outside or is_repeat else value
    if order and not order.amount:
        return None
    total = add(settings, earlier[-1].total if earlier else None, value)
    if low is None or total >= low:
        return value
    if readers.are_several:
        return None
    raise InvalidReward(f"This refund would leave {total:g}, below the `min`.")


def add(settings: RewardSettings, total: float | None, reward: float) -> float:
    if not total:
        return reward
    if settings.type == "binary":
        return 1.0
    return exact_sum((total, reward))


def can_be_negative(settings: RewardSettings) -> bool:
    """If so, a negative amount is an ordinary reward unless it names an order."""
    return settings.min is not None and settings.min < 0


def left_of_order(
    settings: RewardSettings, event_id: str, value: float, earlier: Sequence[OutcomeRecord]
) -> float:
    left = exact_sum([value, *(old.sent for old in earlier if old.refunds == event_id)])
    if can_be_negative(settings):
        return left
    # A refund that named no order may have been for any of the decision's.
    return min(left, exact_sum(old.sent for old in earlier if old.event_id is not None))


def check_refund(refund: float, left: float) -> None:
    if refund and refund > left and not math.isclose(refund, left):
        raise InvalidReward(
            f"A refund of {refund:g} is more than the {max(left, 0):g} that is left of its order."
        )


def exact_sum(amounts: Iterable[float | None]) -> float:
    """In decimal, so that a full refund leaves exactly nothing."""
    return float(sum(Decimal(repr(amount or 0)) for amount in amounts))
