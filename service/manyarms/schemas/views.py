"""What the service tells about experiments."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Status = Literal["running", "paused", "finished"]
ArmStatus = Literal["active", "paused", "archived"]
ArmAction = Literal["add", "change", "archive"]
RewardType = Literal["binary", "real"]
Better = Literal["higher", "lower"]
FinishWhen = Literal["winner", "good_enough"]


class View(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, frozen=True)


class StrategyView(View):
    """The strategy's type, and beside it the settings of that type."""

    model_config = ConfigDict(extra="allow")

    type: str


class RewardView(View):
    type: RewardType
    metric: str
    missing: Literal["zero", "ignore"]
    window_seconds: float
    min: float | None
    max: float | None
    clip: float | None


class MetricView(View):
    key: str
    type: RewardType
    better: Better
    guardrail: float | None
    wait_seconds: float | None
    clip: float | None


class VerdictSettingsView(View):
    wait_seconds: float
    margin: float
    min_duration_seconds: float


class LayerView(View):
    key: str
    start: float = Field(alias="from")
    to: float


class FrequencyCapView(View):
    count: int
    seconds: float


class ArmView(View):
    key: str
    status: ArmStatus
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
    targeting: dict[str, Any] | None
    features: dict[str, Any] | None
    deliver: int | None
    max_per_user: FrequencyCapView | None
    tags: list[str]
    decisions: int
    """How many decisions the arm has had, seen or not. Caps count these, and a reset keeps them.

    A winner with a cap also counts each time it is served after the finish.
    """
    decisions_today: int
    warning: str | None
    """Set if the payload has a `url` that `/click` cannot lead to."""


class SettingsView(View):
    key: str
    status: Status
    winner: str | None
    """The arm that it finished on. It is served while its status, dates and caps allow."""
    description: str
    tags: list[str]
    strategy: StrategyView
    reward: RewardView
    sticky: bool
    context: list[str]
    features: list[str]
    time_zone: str
    ends_at: datetime | None
    finish_when: FinishWhen | None
    verdict: VerdictSettingsView
    traffic: float
    layer: LayerView | None
    targeting: dict[str, Any] | None
    metrics: list[MetricView]
    created_at: datetime
    finished_at: datetime | None
    finished_by: Literal["verdict", "best_guess", "hand"] | None
    """`best_guess` if it reached its `ends_at` without a winner."""


class ExperimentView(SettingsView):
    arms: list[ArmView]
    """Past the first 100, archived arms are left out. `GET …/arms` has them all."""
    archived_count: int


class ArmPage(View):
    arms: list[ArmView]
    next: str | None
    """Pass it as `cursor` for the next page."""


class ArmCounts(View):
    added: int
    changed: int
    archived: int
    unchanged: int
    unknown: list[str]
    """The keys that were to be archived, but that no arm has. They were passed over."""


class ArmPreview(View):
    key: str
    action: ArmAction
    before: dict[str, Any]
    after: dict[str, Any]


class Preview(View):
    """What a PUT would do. `before` and `after` hold the settings that differ."""

    action: Literal["create", "change", "none"]
    before: dict[str, Any]
    after: dict[str, Any]
    arms: list[ArmPreview]
    obstacle: str | None
    """Set if another experiment has to make room in the layer first."""


class ListedExperiment(SettingsView):
    arm_count: int
    """Without the archived ones."""
    n: int
    """The plays of all arms together."""
    q: float
    """Their mean reward."""


class ExperimentPage(View):
    experiments: list[ListedExperiment]
    next: str | None
    """Pass it as `cursor` for the next page."""


class Edit(View):
    time: datetime
    by: str
    """The name of the key that made it, or the setting that did: `guardrail`, for one."""
    action: Literal[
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
    details: dict[str, Any]
    before: dict[str, Any] | None
    """What the changed fields were before."""


class EditPage(View):
    changes: list[Edit]
    next: str | None
    """Pass it as `cursor` for older changes."""
