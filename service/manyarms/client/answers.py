"""What the service answers. Whatever is undefined is null.

The service builds and documents its answers with the `View`s here, and the client reads them with
the same classes. An application keeps its client while the service is upgraded, and the other way
round. So mark a list of values as `Open`, and give a new field a default.
"""

from datetime import date, datetime
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import CoreSchema

from .arguments import ArmStatus, Better, FinishWhen, MetricType, RewardType, Role, Status

ArmAction = Literal["add", "change", "archive"]

_UNSENT: Any = None
"""The default of a field that is never null, but that an older service leaves out."""


def _any_text(literal: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    documented = WithJsonSchema({"type": "string", "enum": list(get_args(literal))})
    return handler.generate_schema(Annotated[str, documented])


_Values = TypeVar("_Values")
Open = Annotated[_Values, GetPydanticSchema(_any_text)]
"""A `Literal` to type checkers and in OpenAPI, which also takes the values of a newer service."""


def _as_sent_today(schema: dict[str, Any]) -> None:
    """Defaults and unknown fields are for other versions. This one sends exactly these fields."""
    del schema["additionalProperties"]
    schema["required"] = list(schema["properties"])
    for field in schema["properties"].values():
        field.pop("default", None)


class Answer(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)


class View(Answer):
    model_config = ConfigDict(use_attribute_docstrings=True, json_schema_extra=_as_sent_today)

    @model_validator(mode="before")
    @classmethod
    def _drop_unknown_unless_json(cls, given: Any, info: ValidationInfo) -> Any:
        """The client reads JSON, and keeps a newer service's fields as attributes.

        The service builds views from stored rows, whose other columns must not be sent.
        """
        if info.mode == "json" or not isinstance(given, dict):
            return given
        names = [field.alias or name for name, field in cls.model_fields.items()]
        return {name: given[name] for name in names if name in given}


# The service builds the answers to traffic as the typed dicts of `schemas.traffic`, for speed.
class Decision(Answer):
    decision_id: str
    experiment: str
    arm: str
    payload: Any
    probability: float
    """The chance that this arm had in this very draw."""
    counted: bool
    reason: str
    """One of the service's reasons, or `fallback` if the client served the caller's own arm."""


class Receipt(Answer):
    """What became of a reward, or of marking a decision as seen."""

    status: str
    """`applied`, `duplicate` or `ignored`."""
    decision_id: str | None
    arm: str | None
    reason: str | None = None
    """Why it was ignored."""


class TrackReceipt(Receipt):
    """What became of a tracked event in one experiment. Its `status` may also be `refused`."""

    experiment: str
    decision_id: str | None = None
    arm: str | None = None
    error: dict[str, Any] | None = None
    """The `code` and `detail` of a refusal."""


class Identified(Answer):
    status: str
    """`linked`, `duplicate` or `ignored`."""
    reason: str | None = None
    """Why it was ignored."""


class Tracked(Answer):
    results: list[TrackReceipt]


class StrategyView(Answer):
    """The strategy's type, and beside it the settings of that type."""

    type: str


class RewardView(View):
    type: Open[RewardType]
    metric: str = "reward"
    missing: Open[Literal["zero", "ignore"]]
    window_seconds: float
    min: float | None
    max: float | None
    clip: float | None = None
    better: Open[Better] = "higher"
    guardrail: float | None = None


class MetricDefinition(View):
    key: str
    event: str = _UNSENT
    type: Open[MetricType]
    value: dict[str, float | None] | None = None
    per: str | dict[str, str] = "play"
    """`play`, `event`, or another metric as `{"metric": key}`."""
    from_seconds: float | None = None
    to_seconds: float | None = None
    better: Open[Better]
    guardrail: float | None


class MetricView(MetricDefinition):
    wait_seconds: float | None
    clip: float | None


class VerdictSettingsView(View):
    wait_seconds: float
    margin: float
    min_duration_seconds: float
    planned_visitors: int | None = None


class LayerView(View):
    key: str
    start: float = Field(alias="from")
    to: float


class FrequencyCapView(View):
    count: int
    seconds: float


class ArmView(View):
    key: str
    status: Open[ArmStatus]
    payload: Any
    n: int
    """The number of plays."""
    q: float
    """Their mean reward; 0 before the first."""
    alpha: float
    """The prior plus the plays that earned more than 0."""
    beta: float
    """The prior plus the other plays."""
    weight: float
    value: float
    starts_at: datetime | None
    ends_at: datetime | None
    max_decisions: int | None
    max_decisions_per_day: int | None
    targeting: dict[str, Any] | None = None
    features: dict[str, Any] | None = None
    deliver: int | None = None
    max_per_user: FrequencyCapView | None = None
    tags: list[str] = []
    decisions: int
    """How many decisions the arm has had, seen or not. Caps count these, and a reset keeps them.

    A winner with a cap also counts each time it is served after the finish.
    """
    decisions_today: int
    warning: str | None = None
    """Set if the payload has a `url` that `/click` cannot lead to."""


class SettingsView(View):
    key: str
    status: Open[Status]
    winner: str | None
    """The arm that it finished on. It is served while its status, dates and caps allow."""
    description: str = ""
    tags: list[str] = []
    strategy: StrategyView
    reward: RewardView
    sticky: bool
    context: list[str]
    features: list[str] = []
    time_zone: str
    ends_at: datetime | None
    finish_when: Open[FinishWhen] | None
    verdict: VerdictSettingsView = _UNSENT
    traffic: float = 1
    layer: LayerView | None = None
    targeting: dict[str, Any] | None = None
    metrics: list[MetricView] = []
    created_at: datetime
    finished_at: datetime | None = None
    finished_by: Open[Literal["verdict", "best_guess", "hand"]] | None = None
    """`best_guess` if it reached its `ends_at` without a winner."""


class ExperimentView(SettingsView):
    arms: list[ArmView]
    """Past the first 100, archived arms are left out. `GET …/arms` has them all."""
    archived_count: int = 0
    overrides: dict[str, str] | None = None
    """They name users, so only an admin key is shown them."""


class ArmPage(View):
    arms: list[ArmView]
    next: str | None
    """Pass it as `cursor` for the next page."""


class ArmCounts(View):
    added: int
    changed: int
    archived: int
    unchanged: int
    unknown: list[str] = []
    """The keys that were to be archived, but that no arm has. They were passed over."""


class ArmPreview(View):
    key: str
    action: Open[ArmAction]
    before: dict[str, Any]
    after: dict[str, Any]


class Preview(View):
    """What a PUT would do. `before` and `after` hold the settings that differ."""

    action: Open[Literal["create", "change", "none"]]
    before: dict[str, Any]
    after: dict[str, Any]
    arms: list[ArmPreview]
    obstacle: str | None
    """Set if another experiment has to make room in the layer first."""


class BestView(View):
    """The arm that looks best for all visitors now. Unlike a verdict, it proves nothing."""

    arm: str
    chance: float
    """That it is the best."""
    lift: float | None
    """Expected over the control, and shrunk so as not to be overstated: 0.1 is 10% better."""


class TopArm(View):
    """The arm that was finished on, or else the verdict's, the leader or the best."""

    key: str
    payload: Any
    share: float
    state: str
    """`leader`, or the verdict's state. It is `collecting` if the verdict is for another arm."""


class ListedExperiment(SettingsView):
    arm_count: int
    """Without the archived ones."""
    n: int
    """The plays of all arms together."""
    q: float
    """Their mean reward."""
    best: BestView | None = None
    top_arm: TopArm | None = None
    next_step: str | None = None
    """This, `best` and `top_arm` are given only with `advice=true`."""


class ExperimentPage(View):
    experiments: list[ListedExperiment]
    next: str | None
    """Pass it as `cursor` for the next page."""


class Edit(View):
    time: datetime
    by: str
    """The name of the key that made it, or the setting that did: `guardrail`, for one."""
    action: Open[
        Literal[
            "create",
            "change",
            "add_arm",
            "change_arm",
            "put",
            "reset",
            "repair",
            "add_exclusion",
            "remove_exclusion",
        ]
    ]
    details: dict[str, Any]
    before: dict[str, Any] | None = None
    """What the changed fields were before."""


class EditPage(View):
    changes: list[Edit]
    next: str | None
    """Pass it as `cursor` for older changes."""


class VerdictView(View):
    state: Open[Literal["collecting", "good_enough", "inconclusive", "winner"]]
    arm: str | None
    leader: str | None = None
    """The arm that the rewards so far show to be ahead of all others. It can change."""
    rival: str | None = None
    """The arm that the leader is least far ahead of."""
    least_lift: float | None = None
    """The leader is ahead of its rival by at least this much: 0.1 is 10%."""
    confidence: float = _UNSENT
    """Of the leader, the verdict and the intervals, however often they are looked at."""
    confirmable_at: datetime | None = None
    """About when the leader can be the winner, if its lead holds."""
    suggested_wait_seconds: float | None = None
    """A shorter wait, within which nearly all rewards have come."""
    summary: str
    next_step: str = ""
    """One sentence on what to do now."""


class ArmTotals(View):
    key: str
    n: int
    q: float
    reward_sum: float = _UNSENT


class ArmFigures(ArmTotals):
    lift: float | None
    """Over the control, on all rewards so far: 0.1 is 10% higher, whichever way is better."""
    lift_interval: tuple[float, float | None] | None
    """Its upper end is null while it has none."""


class ArmResult(ArmFigures):
    status: Open[ArmStatus]
    value: float
    share: float
    """Its share of the traffic now; of rankings, its chance of the top slot."""
    linked: int | None = None
    """How many of its users have signed in, over the whole run. Null unless it is sticky."""
    beaten: bool
    chance_best: float | None = None
    """That it is the best arm. Null while `best` is, and 0 for an arm that cannot be `best`."""
    guardrail: Open[Literal["safe", "breached", "open"]] | None = None
    """Of `reward.guardrail`. Null for the control, and without one."""
    paused_at: datetime | None = None
    """When that guardrail last paused the arm."""


class Unlisted(View):
    """The archived arms that `arms` leaves out, together."""

    arm_count: int = 0
    n: int = 0
    q: float = 0.0
    reward_sum: float = 0.0


class MetricFigures(ArmFigures):
    q: float | None  # type: ignore[assignment]
    """The total over `denominator`, or else over `n`. Null if the denominator is 0."""
    denominator: float | None = None
    """Of a ratio: the events, or the other metric's total."""


class MetricArmResult(MetricFigures):
    shown: Open[Literal["better", "worse"]] | None
    """Than the control, by the decisions that have matured as well."""
    guardrail: Open[Literal["safe", "breached", "open"]] | None
    """Null for the control, and for a metric without a guardrail."""
    paused_at: datetime | None
    """When this guardrail last paused the arm."""


class MetricResult(MetricDefinition):
    variance_reduction: float = 0.0
    events: int = 0
    """All of that name, whatever their value, the range and the exclusions. Refunds are none."""
    obstacle: str | None = None
    """Why some arm cannot be compared on it."""
    arms: list[MetricArmResult]
    """Empty while the sums of a metric that has just been added are worked out."""


class Gain(View):
    """In units of reward, times the arms' values. Where lower is better, what was avoided."""

    estimate: float
    interval: tuple[float, float]


class EarningsView(View):
    over_even_split: Gain | None
    over_control: Gain | None


class SegmentMetric(View):
    key: str
    arms: list[MetricFigures]


class SegmentResult(View):
    value: str | None
    """Null stands for the values that are missing or rare."""
    arms: list[ArmFigures]
    metrics: list[SegmentMetric]


class AudienceArm(ArmTotals):
    q_interval: tuple[float, float] | None


class AudienceResult(View):
    context: dict[str, str | None]
    """Null stands for the values that are missing or rare."""
    share: float
    """Its share of all plays."""
    arm: str
    """The arm that looks best for it. This is an estimate, not a verdict."""
    n: int = _UNSENT
    """That arm's plays in this audience."""
    q: float
    """Their mean reward."""
    q_interval: tuple[float, float] | None = None
    """At 95%, for one look."""
    arms: list[AudienceArm] = []
    """That arm, and then those that this audience has been shown most: five at most."""


class FeatureResult(View):
    name: str
    of: Open[Literal["request", "arm"]]
    affects: Open[Literal["choice", "reward", "nothing"]]
    """`choice`: which arm suits a visitor. `reward`: only how much is earned. `nothing`: so far."""
    effect: float
    """How far it typically moves the mean reward, up or down. This is an estimate."""
    summary: str


class WarningView(View):
    code: Open[
        Literal[
            "no_rewards",
            "late_rewards",
            "unknown_rewards",
            "skewed_counts",
            "rates_changed",
            "placeholder_user_ids",
            "missing_user_ids",
            "misnamed_context",
            "misnamed_metric",
            "numeric_context",
            "numbers_as_text",
            "no_eligible_arm",
            "idle_guardrails",
            "degraded_answers",
            "slow_rewards",
            "outlying_reward",
            "keen_visitors",
            "booking_shortfall",
            "nobody_enrolled",
            "silent_metric",
            "failing_arm",
        ]
    ]
    message: str


class Note(View):
    """Nothing is wrong, but it helps in reading the results."""

    code: Open[Literal["rebuilding", "excluding", "shorter_wait", "clipped_rewards"]]
    message: str


class Uncounted(View):
    """The answers that were not counted, by their `reason`. A crash can lose the last second's."""

    forced: int = 0
    paused: int = 0
    finished: int = 0
    bot: int = 0
    unavailable: int = 0
    degraded: int = 0
    not_enrolled: dict[str, int] = {}
    """By what left them out: `traffic`, `layer`, or the first attribute that failed."""


class Results(View):
    experiment: str
    status: Open[Status]
    verdict: VerdictView
    best: BestView | None = None
    """Null before the first play, and if every arm is paused, ended, booked or breached."""
    ranked_by: Open[Literal["reward", "value"]]
    """`value` if arms are compared by their value times their mean reward."""
    clip: float | None = None
    """The most that one decision's total counts for in the verdict, the lifts and `auto`."""
    arms: list[ArmResult]
    unlisted: Unlisted = Unlisted()
    uncounted: Uncounted = Uncounted()
    variance_reduction: float = 0.0
    """The share of the variance that users' earlier events take out of the verdict and lifts."""
    saw_two_arms: int | None = None
    """The people whose devices were shown different arms before they were linked."""
    metrics: list[MetricResult] = []
    segments: list[SegmentResult] = []
    """For each value of `by`, the largest first."""
    exploratory: bool = False
    """True with `from`, `to` or `by`: among many slices, some will differ by chance."""
    earnings: EarningsView
    audiences: list[AudienceResult]
    """The largest audiences first. Empty without `context`."""
    features: list[FeatureResult] = []
    """Those of requests and of arms, the largest effect first."""
    slot_effects: list[float]
    """How each slot of a ranking does beside the top one, with the same arm in both."""
    warnings: list[WarningView]
    notes: list[Note] = []


class Point(View):
    time: datetime
    """The start of the period."""
    arm: str
    n: int
    reward_sum: float
    q: float
    share: float
    """Of the period's plays."""


class Timeseries(View):
    step: int
    """The length of a period, in seconds."""
    points: list[Point]
    """By time, then arm. An arm has no point in a period in which it had no plays."""


class DeliveryDay(View):
    date: date
    planned: float | None
    """Its even share of what was sold. Null outside the present booking."""
    delivered: int
    """The decisions that were seen, but for excluded ones. A reset keeps them."""
    reward_sum: float
    """What they earned, such as clicks."""
    q: float | None
    """Their mean reward, such as the click rate."""
    earlier: int
    """Of `delivered`, those from before the present booking. They do not count toward `sold`."""


class ArmDelivery(View):
    key: str
    tags: list[str]
    sold: int | None
    expected: int | None
    """What the whole booking will come to, if the traffic goes on as it has."""
    delivered: int
    """On the days shown, as are `reward_sum`, `q` and `earlier`."""
    reward_sum: float
    q: float | None
    earlier: int
    days: list[DeliveryDay]


class Delivery(View):
    time_zone: str
    arms: list[ArmDelivery]


class Duration(View):
    visitors: int
    """Of all arms together, until the better one is the leader."""
    days: float | None
    """Until it is the winner, with the wait. Null without `visitors_per_day`."""


class Plan(Duration):
    """What half of such tests need, with an even split and no planned end."""

    planned_visitors: int = _UNSENT
    """With this as `verdict.planned_visitors`, four in five find the winner by the end."""
    planned_days: float | None = None
    """Until that end, with the wait. Null without `visitors_per_day`."""
    four_in_five: Duration
    """What four in five need."""


class ExclusionView(View):
    id: int
    state: Open[Literal["applying", "applied", "removing"]]
    """The figures change all at once, when it turns `applied` or leaves the list."""
    start: datetime | None = Field(alias="from")
    to: datetime | None
    user_ids: list[str] | None
    reason: str | None
    decisions: int | None = None
    """How many it has taken out, once applied. Another exclusion may match some of them too."""
    created_at: datetime


class ExclusionList(View):
    exclusions: list[ExclusionView]


class PendingWebhook(View):
    id: str
    """Its `webhook-id` header."""
    type: str
    experiment: str
    created_at: datetime
    attempts: int
    failure: str | None
    """What went wrong at the last attempt."""
    next_attempt_at: datetime


class WebhookStatus(View):
    enabled: bool
    pending: int
    """How many the receiver has yet to accept."""
    oldest: list[PendingWebhook]
    """Up to 20 of those."""


class KeyView(View):
    name: str
    role: Open[Role]
    origins: list[str]
    experiments: list[str] | None = None
    """Null if it reaches all."""
    created_at: datetime


class PreviewLink(View):
    url: str


class IssuedKey(KeyView):
    key: str
    """Shown this once; only its hash is stored."""


class KeyList(View):
    keys: list[KeyView]
