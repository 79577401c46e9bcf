"""Taking bad data out, and putting it back."""

from collections.abc import Collection

from .answers import ExclusionList, ExclusionView
from .arguments import Identifier, Moment, Name
from .call import Call, nothing
from .experiments import path_of
from .operation import operation


class Exclusions:
    @operation
    def add_exclusion(
        self,
        experiment: Name,
        *,
        start: Moment | None = None,
        end: Moment | None = None,
        user_ids: Collection[Identifier] | None = None,
        reason: str | None = None,
    ) -> Call[ExclusionView]:
        """Takes the decisions that match all that is given out of every figure."""
        body = {"from": start, "to": end, "user_ids": user_ids, "reason": reason}
        read = ExclusionView.model_validate_json
        return Call("POST", _path(experiment), read, body, idempotent=True)

    @operation
    def list_exclusions(self, experiment: Name) -> Call[list[ExclusionView]]:
        """Oldest first."""
        return Call("GET", _path(experiment), _read_list)

    @operation
    def remove_exclusion(self, experiment: Name, id: int) -> Call[None]:
        """Puts its decisions back."""
        return Call("DELETE", f"{_path(experiment)}/{id:d}", nothing)


def _path(experiment: Name) -> str:
    return f"{path_of(experiment)}/exclusions"


def _read_list(content: bytes) -> list[ExclusionView]:
    return ExclusionList.model_validate_json(content).exclusions
