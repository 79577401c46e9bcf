"""Narrows reports to the arms with one tag."""

from typing import Any

from manyarms.domain.arm import Arm
from manyarms.domain.experiment import Experiment
from manyarms.store import experiments
from manyarms.writer.reader import Reader


def tagged(reader: Reader, experiment: Experiment, tag: str) -> list[Arm]:
    """In order, and archived ones too: an advertiser is billed for those as well."""
    return [arm for arm in mentioning(reader, experiment, tag) if tag in arm.terms.tags]


def mentioning(reader: Reader, experiment: Experiment, text: str) -> list[Arm]:
    """In order, all listed arms, and the other archived ones whose settings have that text."""
    archived = experiments.archived_mentioning(reader.snapshot, experiment.record.id, text)
    arms = {arm.position: arm for arm in (*map(Arm, archived), *experiment.listed)}
    return [arms[position] for position in sorted(arms) if position < len(experiment.arms)]
