"""What the writer keeps from one transaction to the next."""

import numpy as np

from manyarms.engine.experiment import Experiment
from manyarms.engine.ids import DecisionIds
from manyarms.store import following

Reference = str | int
"""An experiment's key or id."""


class Workspace:
    def __init__(self, *, shared: bool, secret: bytes, seed: int | None) -> None:
        self.shared = shared
        self.ids = DecisionIds(secret)
        self.random = np.random.default_rng(seed)
        # With a seed, no allocation may depend on how quickly the calls come.
        self.max_lag = 1.0 if seed is None else 0.0
        self.experiments: dict[Reference, Experiment] = {}
        """Each is loaded when it is first used, and is listed under its key and its id."""

    def keep(self, experiment: Experiment) -> None:
        record = experiment.record
        self.experiments[record.key] = self.experiments[record.id] = experiment

    def place(self, experiment_id: int) -> following.Place:
        if known := self.experiments.get(experiment_id):
            return following.Place(experiment_id, known.record.run, known.record.version)
        return following.Place(experiment_id)

    def forget(self, experiment_id: int) -> None:
        gone = self.experiments.pop(experiment_id, None)
        if gone and self.experiments.get(gone.record.key) is gone:
            del self.experiments[gone.record.key]
