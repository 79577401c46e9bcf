"""Who takes part. It rests on a hash of the user, so replicas agree and nothing is stored."""

from hashlib import blake2b

from manyarms.engine import signals
from manyarms.engine.experiments.experiment import Experiment
from manyarms.schemas.traffic import ChooseRequest


def place_of(user: str, scope: str) -> float:
    """From 0 up to 1, and independent between scopes."""
    digest = blake2b(f"{scope}/{user}".encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def is_targeted(experiment: Experiment, request: ChooseRequest) -> bool:
    return experiment.targeting is None or experiment.targeting.hold(request.get("context"))


def is_in_layer(experiment: Experiment, request: ChooseRequest) -> bool:
    layer = experiment.settings.layer
    if layer is None or (layer.start, layer.to) == (0, 1):
        return True
    user = signals.user_of(request)
    return user is not None and layer.start <= place_of(user, f"layer/{layer.key}") < layer.to


def is_in_traffic(experiment: Experiment, request: ChooseRequest) -> bool:
    if (share := experiment.settings.traffic) == 1:
        return True
    user = signals.user_of(request)
    return user is not None and place_of(user, f"traffic/{experiment.record.key}") < share
