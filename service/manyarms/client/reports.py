"""What an experiment has shown."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from manyarms.client.arguments import Moment, Name
from manyarms.client.call import Call, nothing
from manyarms.client.experiments import path_of
from manyarms.client.operation import operation
from manyarms.schemas.results import Results, Timeseries


class Reports:
    @operation
    def results(self, experiment: Name) -> Call[Results]:
        """The verdict, each arm's lift, and any warnings."""
        return Call("GET", f"{path_of(experiment)}/results", Results.model_validate_json)

    @operation
    def timeseries(
        self,
        experiment: Name,
        *,
        start: Moment | None = None,
        end: Moment | None = None,
        step: int | None = None,
        arms: Iterable[Name] = (),
    ) -> Call[Timeseries]:
        """The plays and rewards of each arm, or of these `arms`, in periods of `step` seconds."""
        path = f"{path_of(experiment)}/timeseries"
        query = {"from": start, "to": end, "step": step, "arm": list(arms)}
        return Call("GET", path, Timeseries.model_validate_json, query=query)

    @operation
    def export(
        self,
        experiment: Name,
        format: Literal["csv", "ndjson"] = "csv",
        *,
        start: Moment | None = None,
        end: Moment | None = None,
    ) -> Call[str]:
        """A row for each decision, all in memory."""
        query = {"format": format, "from": start, "to": end}
        return Call("GET", f"{path_of(experiment)}/export", bytes.decode, query=query)

    @operation
    def save_export(
        self,
        experiment: Name,
        file: str | Path,
        format: Literal["csv", "ndjson"] = "csv",
        *,
        start: Moment | None = None,
        end: Moment | None = None,
    ) -> Call[None]:
        """Streams an export of any size into a file, which appears only once it is whole."""
        path, query = f"{path_of(experiment)}/export", {"format": format, "from": start, "to": end}
        return Call("GET", path, nothing, query=query, saves_to=Path(file))
