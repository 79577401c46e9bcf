"""Creating, reading and editing experiments."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Annotated, Any

from fastapi import Path, Query, Response
from fastapi.concurrency import run_in_threadpool

from manyarms.api.access import ADMINS, READERS, Admitted
from manyarms.api.routing import Call, ExperimentKey, allow, new_router
from manyarms.engine import housekeeping, managing, views
from manyarms.engine.transaction import Transaction
from manyarms.errors import (
    ArmExists,
    ExperimentExists,
    InvalidReward,
    Problem,
    RewardConflict,
    UnknownArm,
    UnknownExperiment,
)
from manyarms.schemas.fields import Key
from manyarms.schemas.keys import Role
from manyarms.schemas.settings import (
    ArmChange,
    ArmSettings,
    ExperimentChange,
    NewExperiment,
    Observations,
)
from manyarms.schemas.views import EditPage, ExperimentPage, ExperimentView

router = new_router("experiments")

PageSize = Annotated[int, Query(ge=1, le=1000)]
Text = Annotated[str, Query(max_length=128, pattern=r"^[^\x00]*$")]


def _viewing(roles: Collection[Role], *problems: type[Problem]) -> dict[str, Any]:
    return {**allow(roles, *problems), "response_model": ExperimentView}


def _creating(*problems: type[Problem]) -> dict[str, Any]:
    options = _viewing(ADMINS, *problems)
    options["responses"][200] = {"model": ExperimentView, "description": "It was there already."}
    return {**options, "status_code": 201}


async def _after(call: Admitted, key: str, work: Callable[[Transaction], bool | None]) -> Response:
    """The experiment as `work` leaves it. `work` returns True if it created something."""
    created, snapshot = await call.engine.run(lambda t: (work(t), views.snapshot(t, key)))
    view = await run_in_threadpool(views.experiment_json, snapshot)
    return Response(view, 201 if created else 200, media_type="application/json")


@router.post("/experiments", **_creating(ExperimentExists))
async def create_experiment(call: Call, body: NewExperiment) -> Response:
    """Safe to repeat at every deployment: the same request changes nothing, whatever was edited."""
    draft = await run_in_threadpool(managing.Draft, body)
    work = partial(managing.create, by=call.caller.name, draft=draft)
    return await _after(call, body.key, work)


@router.get("/experiments", **allow(READERS))
async def list_experiments(
    call: Call, cursor: Text = "", search: Text = "", limit: PageSize = 100
) -> ExperimentPage:
    """In the order of their keys. `search` keeps those whose key contains it."""
    while await call.engine.run(housekeeping.finish_overdue):
        pass
    database = call.engine.database
    return await run_in_threadpool(views.list_experiments, database, cursor, search, limit)


@router.get("/experiments/{key}", **_viewing(READERS, UnknownExperiment))
async def read_experiment(call: Call, key: ExperimentKey) -> Response:
    """The settings, and each arm with its counters."""
    return await _after(call, key, lambda _: None)


@router.patch("/experiments/{key}", **_viewing(ADMINS, UnknownExperiment))
async def change_experiment(call: Call, key: ExperimentKey, body: ExperimentChange) -> Response:
    """Changes settings, pauses, resumes or finishes. No counter is lost."""
    return await _after(call, key, lambda t: managing.change(t, call.caller.name, key, body))


@router.delete("/experiments/{key}", status_code=204, **allow(ADMINS, UnknownExperiment))
async def delete_experiment(call: Call, key: ExperimentKey) -> None:
    """Deletes the experiment and all its decisions."""
    await call.engine.run(lambda t: managing.delete(t, key))


@router.post("/experiments/{key}/reset", **_viewing(ADMINS, UnknownExperiment))
async def reset_experiment(call: Call, key: ExperimentKey) -> Response:
    """Discards counters, decisions, the verdict and users' arms. Settings and used caps stay."""
    return await _after(call, key, lambda t: managing.reset(t, call.caller.name, key))


@router.post("/experiments/{key}/arms", **_creating(UnknownExperiment, ArmExists))
async def add_arm(call: Call, key: ExperimentKey, body: ArmSettings) -> Response:
    """Adds an arm to a live experiment."""
    work = partial(managing.add_arm, by=call.caller.name, key=key, request=body)
    return await _after(call, key, work)


@router.patch("/experiments/{key}/arms/{arm}", **_viewing(ADMINS, UnknownExperiment, UnknownArm))
async def change_arm(
    call: Call, key: ExperimentKey, arm: Annotated[Key, Path(examples=["hats"])], body: ArmChange
) -> Response:
    """Changes, pauses or resumes an arm. Rewards for its earlier decisions still count."""
    name = call.caller.name
    return await _after(call, key, lambda t: managing.change_arm(t, name, key, arm, body))


@router.post(
    "/experiments/{key}/observations",
    **_viewing(ADMINS, UnknownExperiment, InvalidReward, RewardConflict),
)
async def add_observations(call: Call, key: ExperimentKey, body: Observations) -> Response:
    """Plays made elsewhere. They count and teach the strategy, and stay out of the verdict."""
    return await _after(call, key, lambda t: managing.observe(t, key, body))


@router.get("/experiments/{key}/changes", **allow(READERS, UnknownExperiment))
async def list_changes(
    call: Call,
    key: ExperimentKey,
    cursor: Annotated[int, Query(ge=0, le=2**53)] = 2**53,
    limit: PageSize = 100,
) -> EditPage:
    """Every change of settings, newest first, with the name of the key that made it."""
    id_ = await call.engine.run(lambda t: t.experiment(key).record.id)
    return await run_in_threadpool(views.list_edits, call.engine.database, id_, cursor, limit)
