"""Managing experiments, reading what they have shown, and administering the service."""

# mypy: disable-error-code="empty-body"

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

from . import answers, arguments
from .answers import ExperimentView
from .arguments import ArmStatus, ExportFormat, Identifier, Moment, Name, Role, Status
from .base import BaseClient, Transport, operation, reader, route, segment
from .stock import stock_of

_Declaration = ExperimentView | Mapping[str, Any]


class ManagementMethods(BaseClient[Transport]):
    # Experiments

    @route("POST", "/experiments", idempotent=True)
    def create_experiment(
        self,
        key: Name,
        arms: Iterable[Name | arguments.NewArm],
        **settings: Unpack[arguments.ExperimentOptions],
    ) -> ExperimentView:
        """The first arm is the control. The same call again changes nothing."""

    @route("GET", "/experiments")
    def list_experiments(
        self,
        *,
        search: str | None = None,
        status: Status | Sequence[Status] | None = None,
        tag: str | Sequence[str] | None = None,
        cursor: str | None = None,
        limit: int | None = None,
        advice: bool | None = None,
        order: Literal["key", "recent"] | None = None,
    ) -> answers.ExperimentPage:
        """One page, by default in the order of the keys. Its `next` is the next `cursor`."""

    @route("GET", "/experiments/{key}")
    def get_experiment(self, key: Name) -> ExperimentView:
        """The settings, and each arm with its counters."""

    @operation
    async def put_experiment(self, key: Name, experiment: _Declaration) -> ExperimentView:
        """Creates it, or makes it match. Arms that are left out are archived."""
        read, body = ExperimentView.model_validate_json, _declared(experiment)
        return await self._call("PUT", _path(key), read, body, idempotent=True)

    @operation
    async def preview_experiment(self, key: Name, experiment: _Declaration) -> answers.Preview:
        """What `put_experiment` would change."""
        read, body = answers.Preview.model_validate_json, _declared(experiment)
        return await self._call("POST", f"{_path(key)}/preview", read, body, idempotent=True)

    @route("PATCH", "/experiments/{key}")
    def update_experiment(
        self, key: Name, **changes: Unpack[arguments.ExperimentChange]
    ) -> ExperimentView:
        """Changes settings, pauses, resumes or finishes."""

    @route("POST", "/experiments/{key}/reset")
    def reset_experiment(self, key: Name) -> ExperimentView:
        """Discards counters, decisions, the verdict and users' arms."""

    @route("DELETE", "/experiments/{key}")
    def delete_experiment(self, key: Name) -> None:
        """Deletes the experiment and all its decisions."""

    @route("GET", "/experiments/{experiment}/changes")
    def list_changes(
        self, experiment: Name, *, cursor: str | None = None, limit: int | None = None
    ) -> answers.EditPage:
        """One page of the changes to the settings, newest first."""

    # Arms

    @route("POST", "/experiments/{experiment}/arms", idempotent=True)
    def add_arm(
        self, experiment: Name, key: Name, **settings: Unpack[arguments.ArmOptions]
    ) -> ExperimentView:
        """The same call again changes nothing."""

    @route("PUT", "/experiments/{experiment}/arms", idempotent=True)
    def put_arms(
        self, experiment: Name, arms: Iterable[Name | arguments.ArmUpsert]
    ) -> answers.ArmCounts:
        """Adds or changes up to 10,000 arms, all or none."""

    @route("GET", "/experiments/{experiment}/arms")
    def list_arms(
        self,
        experiment: Name,
        *,
        status: ArmStatus | Sequence[ArmStatus] | None = None,
        tag: str | None = None,
        search: str | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> answers.ArmPage:
        """One page of all the arms, archived ones too."""

    @route("PATCH", "/experiments/{experiment}/arms/{key}")
    def update_arm(
        self, experiment: Name, key: Name, **changes: Unpack[arguments.ArmChange]
    ) -> ExperimentView:
        """Changes, pauses, archives or resumes an arm."""

    @route("GET", "/experiments/{experiment}/arms/{arm}/preview")
    def preview_link(self, experiment: Name, arm: Name, url: str) -> answers.PreviewLink:
        """A link to the page at `url`, on which the browser script shows this arm, uncounted."""

    # Adding data, and taking it out

    @operation
    async def add_observations(
        self,
        experiment: Name,
        observations: Iterable[arguments.Observation],
        *,
        event_id: Name | None = None,
    ) -> ExperimentView:
        """Teaches the strategy with plays made elsewhere. An `event_id` allows retries."""
        path, read = f"{_path(experiment)}/observations", ExperimentView.model_validate_json
        body = {"observations": list(observations), "event_id": event_id}
        return await self._call("POST", path, read, body, idempotent=event_id is not None)

    @route("POST", "/experiments/{experiment}/exclusions", idempotent=True)
    def add_exclusion(
        self,
        experiment: Name,
        *,
        start: Moment | None = None,
        end: Moment | None = None,
        user_ids: Collection[Identifier] | None = None,
        reason: str | None = None,
    ) -> answers.ExclusionView:
        """Takes the decisions that match all that is given out of every figure."""

    @route("GET", "/experiments/{experiment}/exclusions", under="exclusions")
    def list_exclusions(self, experiment: Name) -> list[answers.ExclusionView]:
        """Oldest first."""

    @route("DELETE", "/experiments/{experiment}/exclusions/{id}")
    def remove_exclusion(self, experiment: Name, id: int) -> None:
        """Puts its decisions back."""

    # Reports

    @route("GET", "/experiments/{experiment}/results")
    def results(
        self,
        experiment: Name,
        *,
        by: Name | None = None,
        **options: Unpack[arguments.ReportOptions],
    ) -> answers.Results:
        """The verdict, each arm's lift, and any warnings. `by` adds segments of that attribute."""

    @route("GET", "/plan")
    def plan(
        self,
        rate: float,
        lift: float,
        *,
        arms: int = 2,
        visitors_per_day: float | None = None,
        wait_seconds: float | None = None,
    ) -> answers.Plan:
        """The visitors and days that a test needs to find this `lift` on this `rate`."""

    @operation
    async def timeseries(
        self,
        experiment: Name,
        *,
        step: int | None = None,
        arms: Iterable[Name] = (),
        time_zone: str | None = None,
        **options: Unpack[arguments.ReportOptions],
    ) -> answers.Timeseries:
        """The plays and rewards of each arm, or of these `arms`, in periods of `step` seconds."""
        path, read = f"{_path(experiment)}/timeseries", answers.Timeseries.model_validate_json
        query = {"step": step, "arm": list(arms), "time_zone": time_zone, **options}
        return await self._call("GET", path, read, query)

    @route("GET", "/experiments/{experiment}/delivery")
    def delivery(
        self, experiment: Name, **options: Unpack[arguments.ReportOptions]
    ) -> answers.Delivery:
        """Sold, delivered and earned by day, for the booked arms or those with a `tag`.

        `start` and `end` may be dates, such as "2027-01-06". Both days are included.
        """

    @route("GET", "/experiments/{experiment}/export")
    def export(
        self,
        experiment: Name,
        format: ExportFormat = "csv",
        **options: Unpack[arguments.ExportOptions],
    ) -> str:
        """A row for each decision, or with `table="rewards"` for each reward, all in memory."""

    @operation
    async def save_export(
        self,
        experiment: Name,
        file: str | Path,
        format: ExportFormat = "csv",
        **options: Unpack[arguments.ExportOptions],
    ) -> None:
        """Streams an export of any size into a file, which appears only once it is whole."""
        path, query = f"{_path(experiment)}/export", {"format": format, **options}
        await self._call("GET", path, reader(None), query, file=Path(file))

    # The service

    @operation
    async def create_key(
        self,
        name: Name,
        role: Role,
        *,
        origins: Iterable[str] = (),
        experiments: Iterable[str] | None = None,
    ) -> answers.IssuedKey:
        """The result's `key` is never shown again. A browser key needs its `origins`.

        `experiments` limits it to those that match one of these patterns, such as `headline-*`.
        """
        body = {"name": name, "role": role, "origins": list(origins)}
        if experiments is not None:
            # As a list of its letters, "headline-*" would hold "*", which reaches everything.
            body["experiments"] = [experiments] if isinstance(experiments, str) else [*experiments]
        return await self._call("POST", "/keys", answers.IssuedKey.model_validate_json, body)

    @route("GET", "/keys", under="keys")
    def list_keys(self) -> list[answers.KeyView]:
        """All but the admin key that the service was started with."""

    @route("DELETE", "/keys/{name}")
    def revoke_key(self, name: Name) -> None:
        """It stops working within a second on every replica."""

    @route("GET", "/webhooks")
    def webhook_status(self) -> answers.WebhookStatus:
        """Whether webhooks are on, and those that the receiver has yet to accept."""

    @operation
    async def delete_user(self, user_id: Identifier) -> None:
        """Erases this user's id from every experiment."""
        # A sighting that came after the erasure would store the id again.
        await stock_of(self).report(self)
        path = f"/users/{segment(user_id, slashes=True)}"
        await self._call("DELETE", path, reader(None), {}, idempotent=True)

    @route("GET", "/health", under="status", urgent=True)
    def health(self) -> str:
        """`ok`, if the process is alive."""

    @route("GET", "/ready", under="status", urgent=True)
    def ready(self) -> str:
        """`ready`, or `degraded` while the database is away."""

    @route("GET", "/metrics")
    def metrics(self) -> str:
        """In Prometheus's text format."""


def _path(experiment: Name) -> str:
    return f"/experiments/{segment(experiment)}"


def _declared(experiment: _Declaration) -> Mapping[str, Any]:
    if isinstance(experiment, ExperimentView):
        return experiment.model_dump(by_alias=True, exclude_unset=True)
    return experiment
