"""What is sent with PATCH and PUT: changes to settings, or a whole experiment as it should be."""

from collections.abc import Callable, Collection, Set
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_type_hints

from pydantic import BeforeValidator, Field, create_model, model_validator

from manyarms.client.answers import ArmView, ExperimentView
from manyarms.client.arguments import ArmStatus, Status
from manyarms.model import Model, examples
from manyarms.models.stats.propensities import MAX_COMPARED_ARMS
from manyarms.schemas.fields import MAX_ARMS, Key, NewName, Payload
from manyarms.schemas.metrics import DEFINITION, MAX_METRICS, MetricSettings
from manyarms.schemas.settings import (
    ArmList,
    ArmSettings,
    ArmTerms,
    NewExperiment,
    RewardSettings,
    VerdictSettings,
    arm_from_key,
)


class Change(Model):
    fixed: ClassVar[Collection[str]] = ()
    clear: list[str] = Field(default=[])

    @model_validator(mode="before")
    @classmethod
    def _refuse_fixed_settings(cls, data: Any) -> Any:
        for name in cls.fixed if isinstance(data, dict) else ():
            if data.get(name) is not None:
                cure = "use the routes under /arms" if name == "arms" else "create a new experiment"
                raise ValueError(f"`{name}` cannot be changed here; {cure}")
        return _without({*cls.fixed}, data)


_Change = TypeVar("_Change", bound=type[Change])


def _of(settings: type[Model], *, required: Collection[str] = ()) -> Callable[[_Change], _Change]:
    """Gives a change each setting that is not `fixed`. All but the `required` can be cleared."""

    def with_settings(change: Any) -> Any:
        types = get_type_hints(settings, include_extras=True)
        fields: dict[str, Any] = {
            name: (types[name] | None, Field(None, description=field.description))
            for name, field in settings.model_fields.items()
            if name not in (*change.fixed, *change.model_fields)
        }
        names: Any = Literal[*sorted({*fields, *change.model_fields} - {*required, "clear"})]
        fields["clear"] = list[names], Field([], max_length=16, description="Settings to remove.")
        return create_model(change.__name__, __base__=change, __doc__=change.__doc__, **fields)

    return with_settings


@_of(RewardSettings)
class RewardChange(Change):
    """The reward's other settings are fixed."""

    fixed = sorted(RewardSettings.model_fields.keys() - {"guardrail"})


@_of(MetricSettings, required=("key", "better", *DEFINITION))
class MetricChange(Change):
    """Adds a metric, or changes the one with this key. What it measures cannot change."""

    key: Key


@_of(NewExperiment, required=("status", "winner", "strategy", "time_zone", "reward", "metrics"))
class ExperimentChange(Change):
    """What is left out stays. `key`, `sticky`, `context` and `features` cannot change.

    `tags`, `targeting` and `overrides` are replaced whole.
    """

    model_config = examples({"status": "paused"})
    fixed = "arms", "context", "features", "key", "sticky"

    status: Status | None = None
    winner: Key | None = None
    """The arm that a finished experiment serves."""
    reward: RewardChange | None = None
    verdict: VerdictSettings | None = None
    """Changes the fields that it has."""
    metrics: Annotated[list[MetricChange], Field(max_length=MAX_METRICS)] | None = None
    """Adds or changes these. Those that are left out stay."""


@_of(ArmTerms, required=("status", "weight", "value"))
class ArmChange(Change):
    """What is left out stays as it is. `features`, `targeting` and `tags` are replaced whole."""

    model_config = examples({"status": "paused"})

    payload: Payload = None
    status: ArmStatus | None = None


class ArmUpsert(ArmChange):
    """Adds the arm with this key, or changes it as PATCH does. What is left out stays as it is."""

    model_config = examples({"key": "bags"})

    key: NewName


def _without(names: Set[str], given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    return {name: value for name, value in given.items() if name not in names}


_COUNTERS = ArmView.model_fields.keys() - ArmSettings.model_fields.keys()


def _as_shown(kind: type[Model]) -> BeforeValidator:
    """Takes a bare key, or an arm as GET shows it."""
    return BeforeValidator(
        lambda arm: _without(_COUNTERS, arm_from_key(arm)), json_schema_input_type=kind | Key
    )


class ArmUpserts(Model):
    model_config = examples({"arms": [{"key": "bags", "payload": {"title": "Bags"}}, "boots"]})

    arms: ArmList[Annotated[ArmUpsert, _as_shown(ArmUpsert)]] = Field(max_length=MAX_ARMS)


class Declaration(NewExperiment):
    """A setting that is left out has its default. The figures that GET adds are ignored."""

    key: NewName | None = None  # type: ignore[assignment]
    """If given, it must be the one in the address."""
    # GET also shows some archived arms.
    arms: ArmList[Annotated[ArmSettings, _as_shown(ArmSettings)]] = Field(
        min_length=1, max_length=MAX_ARMS + MAX_COMPARED_ARMS
    )
    """An arm that is left out is archived. One without a `status` stays paused if it is."""
    status: Status | None = None
    """If it is left out, a paused or finished experiment stays so."""
    winner: Key | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_figures(cls, given: Any) -> Any:
        return _without(ExperimentView.model_fields.keys() - cls.model_fields.keys(), given)
