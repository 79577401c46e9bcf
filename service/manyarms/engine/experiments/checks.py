"""Rules for new settings. What is stored already need not meet them."""

from collections.abc import Iterable

from manyarms.engine.experiments.experiment import Experiment
from manyarms.errors import InvalidRequest, UnknownArm
from manyarms.schemas.fields import check_unpadded
from manyarms.schemas.settings import ExperimentSettings


def check_names(names: Iterable[str]) -> None:
    try:
        for name in names:
            check_unpadded(name)
    except ValueError as error:
        raise InvalidRequest(f"{error}.") from None


def check_weights(settings: ExperimentSettings, weights: Iterable[float]) -> None:
    if settings.strategy.uses_weights and not any(weights):
        raise InvalidRequest("Every arm's `weight` would be 0. Give at least one arm more.")


def check_end(settings: ExperimentSettings, now: float) -> None:
    if settings.ends_at and settings.ends_at.timestamp() <= now:
        raise InvalidRequest(
            f"`ends_at` is in the past: {settings.ends_at.isoformat()}. "
            'To finish now, send "status": "finished" and a `winner`.'
        )


def named_arm(experiment: Experiment, key: str) -> int:
    """For a key in a body, where an unknown one is a 422 rather than a 404."""
    try:
        return experiment.arm(key).position
    except UnknownArm as error:
        raise InvalidRequest(error.detail) from None
