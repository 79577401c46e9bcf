"""Experiments as users see them."""

import json
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any

from manyarms.aggregates import rollups, volume
from manyarms.client.answers import Edit, EditPage, ExclusionView
from manyarms.domain.arm import Arm
from manyarms.domain.experiment import Experiment, read_settings
from manyarms.links import link_warning
from manyarms.reports import Row
from manyarms.reports.search import arms_with, tagged
from manyarms.schemas.fields import moment
from manyarms.store import experiments as store
from manyarms.store.records import ExperimentRecord
from manyarms.store.sums import Periods
from manyarms.writer.reader import Reader


def is_due(record: Any, now: float) -> bool:
    """Whether a look at the verdict has to come first, for what is shown to be true."""
    return record.due_at is not None and record.due_at <= now


def experiment_view(reader: Reader, record: ExperimentRecord, *, with_users: bool) -> Row:
    """An `ExperimentView`."""
    experiment = reader.experiment_of(record)
    arms = _arm_views(reader, experiment, experiment.listed)
    archived = len(experiment.arms) - sum(not arm.record.archived for arm in experiment.listed)
    view = {"winner": experiment.winner_key, "arms": arms, "archived_count": archived}
    overrides = experiment.settings.overrides if with_users else None
    return settings_of(record) | view | {"overrides": overrides}


def list_arms(
    reader: Reader,
    key: str,
    statuses: Collection[str],
    tag: str | None,
    search: str,
    start: int,
    limit: int,
) -> Row:
    """An `ArmPage`, from the position `start` on."""
    experiment = reader.experiment(key)
    among: Iterable[Arm]
    if tag is not None:
        among = tagged(reader, experiment, tag)
    elif statuses and "archived" not in statuses:
        among = experiment.listed
    else:
        among = (experiment.arms[position] for position in range(start, len(experiment.arms)))
    found = arms_with(reader.snapshot, experiment.record.id, search) if search else None
    arms = (a for a in among if a.position >= start and (found is None or a.position in found))
    matching = (arm.position for arm in arms if not statuses or arm.terms.status in statuses)
    positions = list(islice(matching, limit + 1))
    records = store.arms_at(reader.snapshot, experiment.record.id, positions[:limit])
    views = _arm_views(reader, experiment, list(map(Arm, records)))
    return {"arms": views, "next": str(positions[limit]) if positions[limit:] else None}


def _arm_views(reader: Reader, experiment: Experiment, arms: Sequence[Arm]) -> list[Row]:
    record, today = experiment.record, experiment.schedule(reader.now).today
    count, positions = len(experiment.arms), [arm.position for arm in arms]
    sums = reader.aggregates(record.run).read(
        rollups.TOTALS, volume.IN_ALL, Periods(volume.VOLUME, today.start, today.stop)
    )
    totals = rollups.by_arm(sums[rollups.TOTALS], count)[:, positions]
    counters = rollups.counters(totals, experiment.settings.strategy.prior)
    in_all, on_the_day = volume.for_caps(sums[volume.VOLUME], count, today)
    return [
        {
            "key": arm.key,
            "payload": arm.payload,
            "n": n,
            "q": q,
            "alpha": alpha,
            "beta": beta,
            **vars(arm.terms),
            "decisions": in_all[arm.position],
            "decisions_today": on_the_day[arm.position],
            "warning": link_warning(arm.record.payload, sticky=bool(experiment.settings.sticky)),
        }
        for arm, (n, _, q, alpha, beta) in zip(arms, counters, strict=True)
    ]


def list_edits(reader: Reader, key: str, before: int, limit: int) -> EditPage:
    records = store.edits_before(reader.snapshot, reader.record(key).id, before, limit + 1)
    edits = [
        Edit.model_validate(
            record._asdict()
            | {
                "time": moment(record.time),
                "details": json.loads(record.details),
                "before": json.loads(record.before or "null"),
            }
        )
        for record in records[:limit]
    ]
    cursor = str(records[limit - 1].revision) if records[limit:] else None
    return EditPage(changes=edits, next=cursor)


def list_exclusions(reader: Reader, key: str) -> list[ExclusionView]:
    experiment = reader.experiment(key)
    aggregates = reader.aggregates(experiment.record.run)
    applied, views = aggregates.basis.exclusions, []
    counts = aggregates.one(volume.EXCLUDED).by_index(len(experiment.exclusions) + 1)[0]
    for exclusion in experiment.exclusions:
        record, is_applied = exclusion.record, exclusion.id in applied
        if is_applied or not record.removed:
            view = {
                "id": exclusion.id,
                "state": "removing" if record.removed else "applied" if is_applied else "applying",
                "from": record.start and moment(record.start),
                "to": record.end and moment(record.end),
                "user_ids": exclusion.sent_users(),
                "reason": record.reason,
                "decisions": round(counts[exclusion.id]) if is_applied else None,
                "created_at": moment(record.created_at),
            }
            views.append(ExclusionView.model_validate(view))
    return views


def settings_of(row: Any) -> Row:
    settings = read_settings(row.settings)
    shown = settings.model_dump(exclude={"overrides"})
    shown["verdict"]["wait_seconds"] = settings.wait_seconds
    for metric in shown["metrics"]:
        metric["event"] = metric["event"] or metric["key"]
    return {
        "key": row.key,
        "status": row.status,
        **shown,
        "created_at": moment(row.created_at),
        "finished_at": row.finished_at and moment(row.finished_at),
        "finished_by": row.finished_by,
    }
