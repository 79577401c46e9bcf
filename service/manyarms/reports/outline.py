"""The little that every report needs of an experiment. Choices wait while it is copied."""

from copy import copy
from typing import NamedTuple, Self

from manyarms.engine.transaction import Transaction
from manyarms.schemas.settings import ExperimentSettings
from manyarms.store.records import ArmRecord, ExperimentRecord


class Outline(NamedTuple):
    record: ExperimentRecord
    settings: ExperimentSettings
    arm_keys: list[str]
    arms: list[ArmRecord]
    """Not copies: read only what never changes."""

    @classmethod
    def of(cls, transaction: Transaction, key: str) -> Self:
        """The experiment as this transaction leaves it."""
        experiment = transaction.experiment(key)
        transaction.save()
        arm_keys = [arm.key for arm in experiment.arms]
        arms = [arm.record for arm in experiment.arms]
        return cls(copy(experiment.record), experiment.settings, arm_keys, arms)
