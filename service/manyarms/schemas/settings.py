"""What an admin writes: experiments, arms and observations."""

import math
from collections import Counter
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from manyarms.client.arguments import ArmStatus, FinishWhen, RewardType
from manyarms.durations import DAY, WEEK
from manyarms.model import Model, examples
from manyarms.models.contextual.segments import MAX_ATTRIBUTES
from manyarms.models.strategies.base import LearningStrategy
from manyarms.models.strategies.registry import STRATEGIES, AnyStrategy
from manyarms.schemas.enrolment import Layer, Overrides, Share, Targeting
from manyarms.schemas.fields import (
    MAX_ARMS,
    MAX_CONTEXT,
    MAX_SECONDS,
    Amount,
    ArmFeatures,
    Identifier,
    Key,
    Moment,
    NewName,
    Payload,
    RewardValue,
    Tags,
    TimeZone,
)
from manyarms.schemas.metrics import (
    DEFINITION,
    MAX_METRICS,
    Clip,
    Guarded,
    MetricSettings,
    PerMetric,
    Wait,
)

_THIRTY_DAYS = 30 * DAY

Weight = Annotated[float, Field(ge=0, le=1e9)]
Value = Annotated[float, Field(ge=1e-9, le=1e9)]
Cap = Annotated[int, Field(ge=0, le=10**15)]
Description = Annotated[str, Field(max_length=2_000, pattern=r"^[^\x00]*$")]


class RewardSettings(Guarded):
    type: RewardType = "binary"
    """`binary` takes 0 and 1; `real` takes any amount."""
    metric: Key = "reward"
    """Its name among the experiment's metrics, by which `/track` reaches it."""
    missing: Literal["zero", "ignore"] = "zero"
    """Whether a decision without a reward is a play that earned 0, or no play at all."""
    window_seconds: Annotated[float, Field(gt=0, le=MAX_SECONDS)] = _THIRTY_DAYS
    """A reward that comes later than this after its decision is ignored."""
    min: Amount | None = None
    max: Amount | None = None
    clip: Clip | None = None
    """The most that one decision's total counts for in the verdict and in `auto`.

    By default it is worked out from the data.
    """

    @model_validator(mode="before")
    @classmethod
    def _refuse_a_bare_type(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError('Should be an object, such as {"type": "real"}')
        return given

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.type == "binary" and (self.min, self.max, self.clip) != (None, None, None):
            raise ValueError('`min`, `max` and `clip` need "type": "real"')
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` ({self.min:g}) is above `max` ({self.max:g})")
        return self


_UNBOUNDED = {"binary": RewardSettings()} | dict.fromkeys(
    ("real", "count"), RewardSettings(type="real")
)


class VerdictSettings(Model):
    wait_seconds: Wait | None = None
    """How long a decision has to earn before it is judged; with 0, all rewards are judged at once.

    By default it is the reward window, and a week at most.
    """
    margin: Annotated[float, Field(gt=0, lt=1)] = 0.02
    """An arm is `good_enough` if no other can be better by more than this share."""
    min_duration_seconds: Annotated[float, Field(ge=0, le=MAX_SECONDS)] = 0
    """There is no `winner` or `good_enough` until this long after the first play."""
    planned_visitors: Annotated[int, Field(ge=2, le=10**15)] | None = None
    """For `split`: the plays, in all arms together, at which the test is meant to end.

    `GET /plan` works it out. It is fixed from the first play until a reset.
    """


class FrequencyCap(Model):
    count: Annotated[int, Field(ge=1, le=1_000)]
    seconds: Annotated[float, Field(gt=0, le=MAX_SECONDS)]
    """No user is shown the arm more than `count` times in any period of this length."""


class ArmTerms(Model):
    """When an arm may be served, and what it counts for."""

    status: ArmStatus = "active"
    weight: Weight = 1
    """The arm's part of the traffic under `split`."""
    value: Value = 1
    """What one unit of this arm's reward is worth."""
    starts_at: Moment | None = None
    ends_at: Moment | None = None
    max_decisions: Cap | None = None
    max_decisions_per_day: Cap | None = None
    """Days are those of the experiment's `time_zone`."""
    targeting: Targeting | None = None
    """Conditions on the request's `context`, all of which must hold for the arm to be served."""
    features: ArmFeatures | None = None
    """What the arm is like. A number is a quantity, text a category, and a list several."""
    deliver: Cap | None = None
    """Plays that were sold, spread evenly from `starts_at` to `ends_at`. It gets no more."""
    max_per_user: FrequencyCap | None = None
    """A request without a `user_id` does not get the arm."""
    tags: Tags = ()
    """Such as an advertiser. Reports and exports take a `tag`."""

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        if self.starts_at and self.ends_at and self.starts_at >= self.ends_at:
            raise ValueError("`starts_at` should be before `ends_at`")
        if self.deliver is not None and not self.ends_at:
            raise ValueError("`deliver` needs the arm's `ends_at`, to spread its plays until then")
        return self


class ArmSettings(ArmTerms):
    model_config = examples({"key": "bags", "payload": {"title": "Bags"}})

    key: NewName
    payload: Payload = None
    """Any JSON; it comes back with each decision. `/click` goes to its `url`."""


def arm_from_key(arm: Any) -> Any:
    return {"key": arm} if isinstance(arm, str | int) else arm


NewArm = Annotated[
    ArmSettings, BeforeValidator(arm_from_key, json_schema_input_type=ArmSettings | Key)
]


def _without_repeats(items: Any) -> Any:
    """Of names, or of things with a `key`."""
    for key, count in Counter(getattr(item, "key", item) for item in items).most_common(1):
        if count > 1:
            raise ValueError(f"{key!r} is listed {count} times")
    return items


_Arm = TypeVar("_Arm")
ArmList = Annotated[list[_Arm], Field(fail_fast=True), AfterValidator(_without_repeats)]
_Attributes = Annotated[tuple[Key, ...], AfterValidator(_without_repeats)]


class ExperimentSettings(Model):
    description: Description = ""
    """For people: what is being tested, and why."""
    tags: Tags = ()
    """Such as a team or a site. The list of experiments can be filtered by them."""
    strategy: AnyStrategy = STRATEGIES["auto"].model_validate({})
    reward: RewardSettings = RewardSettings()
    sticky: StrictBool | None = None
    """Whether users keep their first arm. By default they do under `split` and `race`."""
    context: _Attributes = Field((), max_length=MAX_ATTRIBUTES)
    """The attributes of visitors that `auto` and `thompson` learn from, and results can be `by`."""
    features: _Attributes = Field((), max_length=MAX_CONTEXT)
    """The attributes of the request's `context` that `auto` learns from by regression.

    A number is a quantity, text is a category, and a list of texts is several.
    """
    time_zone: TimeZone = "UTC"
    ends_at: Moment | None = None
    """At this time the experiment finishes on its best arm."""
    finish_when: FinishWhen | None = None
    """The experiment finishes when its verdict gets this far."""
    verdict: VerdictSettings = VerdictSettings()
    traffic: Share = 1
    """The share of users who take part. Raising it adds users and moves nobody."""
    layer: Layer | None = None
    """Keeps its users apart from those of the other experiments in that layer."""
    targeting: Targeting | None = None
    """Conditions on the request's `context`, all of which must hold for a user to take part."""
    overrides: Overrides | None = None
    """Test accounts: each user id gets that arm as `forced`, whatever the other settings say."""
    metrics: Annotated[tuple[MetricSettings, ...], Field(max_length=MAX_METRICS)] = ()
    """What is measured beside the reward. The strategy does not learn from these."""

    @model_validator(mode="after")
    def _check_metrics(self) -> Self:
        keys = self.metric_keys
        for index, metric in enumerate(self.metrics):
            if metric.key in keys[: index + 1]:
                other = "the reward's `metric`" if metric.key == keys[0] else "an earlier metric"
                raise ValueError(f"metrics.{index}.key: {metric.key!r} is the name of {other}")
            window = self.reward.window_seconds
            if (metric.to_seconds or 0) > window or (metric.from_seconds or 0) >= window:
                raise ValueError(
                    f"metrics.{index}.{'to' if metric.to_seconds else 'from'}_seconds: Passes the "
                    f"reward's `window_seconds` of {window:,.0f}, after which events are ignored"
                )
            if fault := self._fault_in_ratio(metric):
                raise ValueError(f"metrics.{index}.per: {fault}")
        return self

    def _fault_in_ratio(self, metric: MetricSettings) -> str | None:
        if not isinstance(metric.per, PerMetric):
            return None
        reward = MetricSettings(key=self.reward.metric, type=self.reward.type)
        name = metric.per.metric
        if not (other := next((m for m in (reward, *self.metrics) if m.key == name), None)):
            return f"There is no metric {name!r} to divide by"
        names = {"event_name", *DEFINITION} - {"event", "per"}
        if all(getattr(metric, name) == getattr(other, name) for name in names):
            return f"Divided by {name!r} it is a ratio of itself, which is always 1"
        return None if other.per == "play" else f"{name!r} is a ratio too. Divide by a total"

    @model_validator(mode="after")
    def _check_comparison(self) -> Self:
        for number, metric in enumerate((self.reward, *self.metrics)):
            if metric.guardrail is not None and not self.strategy.overlaps:
                place = f"metrics.{number - 1}" if number else "reward"
                raise ValueError(
                    f"{place}.guardrail: Needs a `strategy` that chooses at random, "
                    "so that the arms meet the same visitors"
                )
        if self.verdict.planned_visitors and not self.strategy.uses_weights:
            raise ValueError('verdict.planned_visitors: Needs the `strategy` "split"')
        if self.lower_is_better and isinstance(self.strategy, LearningStrategy):
            raise ValueError('reward.better: "lower" needs the `strategy` "split" or "race"')
        compares = self.verdict.planned_visitors or self.lower_is_better
        if self.reward.missing == "ignore" and (compares or self.reward.guardrail is not None):
            raise ValueError(
                'reward.missing: With "ignore" the arms are not compared, which '
                '`planned_visitors`, `reward.guardrail` and "better": "lower" need'
            )
        return self

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        for name in self.features:
            if name in self.context:
                raise ValueError(f"{name!r} is in both `context` and `features`; keep it in one")
        return self

    @property
    def attributes(self) -> tuple[str, ...]:
        """The names in a request's `context` that are learned from, and logged."""
        return self.context + self.features

    @property
    def is_for_everyone(self) -> bool:
        has_whole_layer = self.layer is None or self.layer.is_whole
        return self.traffic == 1 and has_whole_layer and not self.targeting

    @property
    def is_tailored(self) -> bool:
        """Whether the arms' probabilities depend on the request's attributes."""
        by_context = self.context and self.strategy.uses_context
        return bool(by_context or (self.features and self.strategy.uses_features))

    @property
    def metric_keys(self) -> list[str]:
        """Indexed by the metric's number. The reward is metric 0."""
        return [self.reward.metric, *(metric.key for metric in self.metrics)]

    @property
    def event_names(self) -> list[str]:
        """The event that each metric reads. In the log, it has the number of its first reader."""
        return [self.reward.metric, *(metric.event_name for metric in self.metrics)]

    def rewards_of(self, metric: int) -> RewardSettings:
        """Which amounts that metric takes."""
        return _UNBOUNDED[self.metrics[metric - 1].type] if metric else self.reward

    @property
    def lower_is_better(self) -> bool:
        return self.reward.better == "lower"

    @property
    def guardrail_count(self) -> int:
        return sum(metric.guardrail is not None for metric in (self.reward, *self.metrics))

    def why_not_judged(self, metric: MetricSettings) -> str | None:
        """A plain total takes a missing value for 0. That is right for errors, not for ratings."""
        if self.reward.missing == "zero" or metric.better == "lower" or metric.takes_repeats:
            return None
        return (
            f'Under "missing": "ignore", {metric.key!r} cannot tell an arm that is rated less '
            "often from one that is rated lower, so no finding or guardrail can rest on it. Use a "
            '"real" metric with "per": "event" or, if no event does mean 0, a "count" or a `value`.'
        )

    def of_metric(self, metric: int) -> MetricSettings:
        if metric:
            return self.metrics[metric - 1]
        shared = self.reward.model_dump(include=set(MetricSettings.model_fields))
        return MetricSettings.model_construct(key=self.reward.metric, **shared)

    @property
    def end(self) -> float:
        """In epoch seconds."""
        return self.ends_at.timestamp() if self.ends_at else math.inf

    @property
    def wait_seconds(self) -> float:
        given = self.verdict.wait_seconds
        return min(self.reward.window_seconds, float(WEEK)) if given is None else given


class NewExperiment(ExperimentSettings):
    model_config = examples(
        {
            "key": "home-ad",
            "arms": [
                "shoes",
                {"key": "hats", "payload": {"url": "https://shop.example/hats"}},
            ],
        }
    )

    key: NewName
    arms: ArmList[NewArm] = Field(min_length=1, max_length=MAX_ARMS)
    """Keys or full settings. The first arm is the control."""

    def settings(self) -> ExperimentSettings:
        """Stickiness is fixed here, so that a later change of strategy cannot alter it."""
        fields = {name: getattr(self, name) for name in ExperimentSettings.model_fields}
        if self.sticky is None:
            fields["sticky"] = self.strategy.sticky_by_default
        return ExperimentSettings(**fields)


class Observation(Model):
    arm: Key
    reward: RewardValue
    count: Annotated[int, Field(ge=1, le=10**9)] = 1
    """How many plays earned this reward."""


class Observations(Model):
    model_config = examples(
        {
            "observations": [
                {"arm": "hats", "reward": 1, "count": 30},
                {"arm": "hats", "reward": 0, "count": 970},
            ]
        }
    )

    observations: Annotated[list[Observation], Field(max_length=10 * MAX_ARMS, fail_fast=True)]
    event_id: Identifier | None = None
    """Makes a retry count once. The same id with other observations is a 409."""
