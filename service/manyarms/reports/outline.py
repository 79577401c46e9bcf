"""The little that every report needs of an experiment. Choices wait while it is copied."""

from copy import copy
from typing import NamedTuple, Self

from manyarms.engine.transaction import Transaction
from manyarms.schemas.settings import ExperimentSettings
from manyarms.store.records import ExperimentRecord


class Outline(NamedTuple):
    record: ExperimentRecord
    settings: ExperimentSettings
    arm_keys: list[str]

    @classmethod
    def of(cls, transaction: Transaction, key: str) -> Self:
        """The experiment as this transaction leaves it."""
        experiment = transaction.experiment(key)
        transaction.save()
        arm_keys = [arm.key for arm in experiment.arms]
        return cls(copy(experiment.record), experiment.settings, arm_keys)
