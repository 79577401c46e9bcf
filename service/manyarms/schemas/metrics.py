"""What an experiment measures beside the reward that its strategy learns from."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    GetPydanticSchema,
    ValidationInfo,
    field_validator,
    model_validator,
)

from manyarms.client.arguments import Better, MetricType
from manyarms.model import Model
from manyarms.schemas.fields import MAX_REWARD, MAX_SECONDS, Amount, Key

MAX_METRICS = 20
DEFINITION = "event", "type", "value", "per", "from_seconds", "to_seconds"
"""The settings that say what a metric measures. They cannot change."""

Tolerance = Annotated[float, Field(ge=0, le=1_000, strict=True)]
Wait = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
Clip = Annotated[float, Field(gt=0, le=MAX_REWARD)]


class ValueRange(Model):
    min: Amount | None = None
    max: Amount | None = None

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError('Should have a `min` or a `max`, such as {"min": 500}')
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` ({self.min:g}) is above `max` ({self.max:g})")
        return self


class PerMetric(Model):
    metric: Key


_ONE_ERROR: dict[str, Any] = {
    "custom_error_type": "per",
    "custom_error_message": 'Should be "play", "event" or another metric, as {"metric": "members"}',
}
Per = Annotated[
    Literal["play", "event"] | PerMetric,
    GetPydanticSchema(lambda source, handler: handler(source) | _ONE_ERROR),
]


class Guarded(Model):
    """What the reward and the metrics have in common."""

    better: Better = "higher"
    guardrail: Tolerance | None = None
    """The largest harm that is tolerated, relative to the control: 0.1 is 10% worse.

    An arm that is shown to do more is paused.
    """

    @field_validator("guardrail")
    @classmethod
    def _check_reachable(cls, guardrail: float, info: ValidationInfo) -> float:
        if info.data.get("better") == "higher" and guardrail >= 1:
            raise ValueError(
                "Should be below 1, as a share: 0.1 is 10% worse. For a metric that must not "
                'rise, add "better": "lower"'
            )
        return guardrail


class MetricSettings(Guarded):
    key: Key
    event: Key | None = None
    """The name that its events are sent under, as `metric`. By default it is the `key`."""
    type: MetricType = "binary"
    """A play's total: whether it had an event, the sum of their values, or their `count`."""
    value: ValueRange | None = None
    """Only events with such a value count."""
    per: Per = "play"
    """What the total is divided by: plays, events of that name, or another metric's total."""
    from_seconds: Wait | None = None
    """Only events at least this long after the decision was first seen count."""
    to_seconds: Annotated[Wait, Field(gt=0)] | None = None
    """Only events up to then count, and a decision enters the metric once it is that old."""
    wait_seconds: Wait | None = None
    """How long a decision has to earn before this metric judges it. By default, the verdict's wait.

    Without this setting, a guardrail acts at once where lower is better, or on a harm above a half.
    """
    clip: Clip | None = None
    """The most that one decision's total counts for. By default it is worked out from the data."""

    @property
    def event_name(self) -> str:
        return self.event or self.key

    @property
    def selects_events(self) -> bool:
        return bool(self.value or self.from_seconds or self.to_seconds)

    @property
    def takes_repeats(self) -> bool:
        """Whether it needs every event, even one that has no id and may be a retry."""
        return self.type == "count" or self.per != "play" or self.selects_events

    @field_validator("event")
    @classmethod
    def _drop_default(cls, event: str, info: ValidationInfo) -> str | None:
        """GET spells the default out, and sending that back should change nothing."""
        return None if event == info.data.get("key") else event

    @field_validator("to_seconds")
    @classmethod
    def _check_order(cls, end: float, info: ValidationInfo) -> float:
        if end <= (info.data.get("from_seconds") or 0):
            raise ValueError("Should be above `from_seconds`")
        return end

    @field_validator("per")
    @classmethod
    def _check_divisible(cls, per: Per, info: ValidationInfo) -> Per:
        kind = info.data.get("type")
        if per == "event" and kind != "real" and not (kind == "count" and info.data.get("value")):
            raise ValueError(
                'For the average of the events, add "type": "real". For the share of them that '
                'have some `value`, add that and "type": "count"'
            )
        return per

    @field_validator("clip")
    @classmethod
    def _check_real(cls, clip: float, info: ValidationInfo) -> float:
        if info.data.get("type") == "binary":
            raise ValueError('Needs "type": "real" or "count"')
        return clip
