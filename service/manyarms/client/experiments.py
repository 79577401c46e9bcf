"""Creating, reading and editing experiments."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from .answers import ArmCounts, ArmPage, EditPage, ExperimentPage, ExperimentView, Preview
from .arguments import (
    ArmChange,
    ArmOptions,
    ArmStatus,
    ArmUpsert,
    ExperimentChange,
    ExperimentOptions,
    Name,
    NewArm,
    Observation,
    Status,
)
from .call import Call, nothing, segment
from .operation import operation


def path_of(experiment: Name) -> str:
    return f"/experiments/{segment(experiment)}"


def _experiment(
    method: str, path: str, body: Mapping[str, Any] | None = None, *, idempotent: bool = False
) -> Call[ExperimentView]:
    return Call(method, path, ExperimentView.model_validate_json, body, idempotent=idempotent)


def _declared(experiment: ExperimentView | Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(experiment, ExperimentView):
        return experiment.model_dump(by_alias=True, exclude_unset=True)
    return experiment


class Experiments:
    @operation
    def create_experiment(
        self, key: Name, arms: Iterable[Name | NewArm], **settings: Unpack[ExperimentOptions]
    ) -> Call[ExperimentView]:
        """The first arm is the control. The same call again changes nothing."""
        body = {"key": key, "arms": list(arms), **settings}
        return _experiment("POST", "/experiments", body, idempotent=True)

    @operation
    def list_experiments(
        self,
        *,
        search: str | None = None,
        status: Status | Sequence[Status] | None = None,
        tag: str | Sequence[str] | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Call[ExperimentPage]:
        """One page, in the order of the keys. Its `next` is the `cursor` of the following one."""
        query = {"search": search, "status": status, "tag": tag, "cursor": cursor, "limit": limit}
        return Call("GET", "/experiments", ExperimentPage.model_validate_json, query=query)

    @operation
    def get_experiment(self, key: Name) -> Call[ExperimentView]:
        """The settings, and each arm with its counters."""
        return _experiment("GET", path_of(key))

    @operation
    def put_experiment(
        self, key: Name, experiment: ExperimentView | Mapping[str, Any]
    ) -> Call[ExperimentView]:
        """Creates it, or makes it match. Arms that are left out are archived."""
        return _experiment("PUT", path_of(key), _declared(experiment), idempotent=True)

    @operation
    def preview_experiment(
        self, key: Name, experiment: ExperimentView | Mapping[str, Any]
    ) -> Call[Preview]:
        """What `put_experiment` would change."""
        path, body = f"{path_of(key)}/preview", _declared(experiment)
        return Call("POST", path, Preview.model_validate_json, body, idempotent=True)

    @operation
    def update_experiment(
        self, key: Name, **changes: Unpack[ExperimentChange]
    ) -> Call[ExperimentView]:
        """Changes settings, pauses, resumes or finishes."""
        return _experiment("PATCH", path_of(key), changes)

    @operation
    def reset_experiment(self, key: Name) -> Call[ExperimentView]:
        """Discards counters, decisions, the verdict and users' arms."""
        return _experiment("POST", f"{path_of(key)}/reset")

    @operation
    def delete_experiment(self, key: Name) -> Call[None]:
        """Deletes the experiment and all its decisions."""
        return Call("DELETE", path_of(key), nothing)

    @operation
    def add_arm(
        self, experiment: Name, key: Name, **settings: Unpack[ArmOptions]
    ) -> Call[ExperimentView]:
        """The same call again changes nothing."""
        body = {"key": key, **settings}
        return _experiment("POST", f"{path_of(experiment)}/arms", body, idempotent=True)

    @operation
    def put_arms(self, experiment: Name, arms: Iterable[Name | ArmUpsert]) -> Call[ArmCounts]:
        """Adds or changes up to 10,000 arms, all or none."""
        path, body = f"{path_of(experiment)}/arms", {"arms": list(arms)}
        return Call("PUT", path, ArmCounts.model_validate_json, body, idempotent=True)

    @operation
    def list_arms(
        self,
        experiment: Name,
        *,
        status: ArmStatus | Sequence[ArmStatus] | None = None,
        tag: str | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Call[ArmPage]:
        """One page of all the arms, archived ones too."""
        query = {"status": status, "tag": tag, "cursor": cursor, "limit": limit}
        return Call("GET", f"{path_of(experiment)}/arms", ArmPage.model_validate_json, query=query)

    @operation
    def update_arm(
        self, experiment: Name, key: Name, **changes: Unpack[ArmChange]
    ) -> Call[ExperimentView]:
        """Changes, pauses, archives or resumes an arm."""
        return _experiment("PATCH", f"{path_of(experiment)}/arms/{segment(key)}", changes)

    @operation
    def add_observations(
        self, experiment: Name, observations: Iterable[Observation], *, event_id: Name | None = None
    ) -> Call[ExperimentView]:
        """Teaches the strategy with plays made elsewhere. An `event_id` allows retries."""
        body = {"observations": list(observations), "event_id": event_id}
        path = f"{path_of(experiment)}/observations"
        return _experiment("POST", path, body, idempotent=event_id is not None)

    @operation
    def list_changes(
        self, experiment: Name, *, cursor: str | None = None, limit: int | None = None
    ) -> Call[EditPage]:
        """One page of the changes to the settings, newest first."""
        path, query = f"{path_of(experiment)}/changes", {"cursor": cursor, "limit": limit}
        return Call("GET", path, EditPage.model_validate_json, query=query)
