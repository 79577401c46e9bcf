"""Creating, reading and editing experiments."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Path, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from manyarms.api.routing import Call, ExperimentKey, allow, json_answer, new_router
from manyarms.auth.access import ADMINS, READERS, Admitted
from manyarms.client.answers import (
    ArmCounts,
    ArmPage,
    EditPage,
    ExperimentPage,
    ExperimentView,
    Preview,
)
from manyarms.client.arguments import ArmStatus, Role, Status
from manyarms.errors import (
    ArmExists,
    ExperimentExists,
    InvalidReward,
    LayerOverlap,
    Problem,
    RewardConflict,
    StateConflict,
    UnknownArm,
    UnknownExperiment,
)
from manyarms.operations import create, edit
from manyarms.operations.observations import CheckedObservations
from manyarms.reports import Row, listing, views
from manyarms.schemas.changes import ArmChange, ArmUpserts, Declaration, ExperimentChange
from manyarms.schemas.fields import MAX_TAGS, Key, NewName
from manyarms.schemas.settings import ArmSettings, NewExperiment, Observations
from manyarms.writer.reader import Reader

router = new_router("experiments")

PageSize = Annotated[int, Query(ge=1, le=1000)]
Text = Annotated[str, Query(max_length=128, pattern=r"^[^\x00]*$")]
Cursor = Annotated[int, Query(ge=0, le=2**53)]
NewKey = Annotated[NewName, Path(examples=["home-ad"])]
_TagFilter = Annotated[str, Field(max_length=128, pattern=r"^[^\x00]*$")]


def _viewing(roles: Collection[Role], *problems: type[Problem], **options: bool) -> dict[str, Any]:
    return {**allow(roles, *problems, **options), "response_model": ExperimentView}


def _creating(*problems: type[Problem], scopes_itself: bool = False) -> dict[str, Any]:
    options = _viewing(ADMINS, *problems, scopes_itself=scopes_itself)
    options["responses"][200] = {"model": ExperimentView, "description": "It was there already."}
    return {**options, "status_code": 201}


async def _view(call: Admitted, key: str, *, created: bool = False) -> Response:
    def view(reader: Reader, *, has_looked: bool = False) -> Row:
        record = reader.record(key)
        if views.is_due(record, reader.now) and not has_looked:
            return {}
        return views.experiment_view(reader, record, with_users=call.caller.role in ADMINS)

    if not (found := await call.engine.read(view)):
        await call.engine.look(key)
        found = await call.engine.read(partial(view, has_looked=True))
    return json_answer(found, 201 if created else 200)


@router.post("/experiments", **_creating(ExperimentExists, LayerOverlap, scopes_itself=True))
async def create_experiment(call: Call, body: NewExperiment) -> Response:
    """Safe to repeat at every deployment: the same request changes nothing, whatever was edited."""
    call.check(body.key)
    created = await create.create(call.engine, call.caller.name, body)
    return await _view(call, body.key, created=created)


@router.get("/experiments", response_model=ExperimentPage, **allow(READERS, scopes_itself=True))
async def list_experiments(
    call: Call,
    status: Annotated[list[Status], Query(default_factory=list, max_length=3)],
    tag: Annotated[list[_TagFilter], Query(default_factory=list, max_length=MAX_TAGS)],
    cursor: Annotated[str, Query(max_length=512, pattern=r"^[^\x00]*$")] = "",
    search: Text = "",
    order: Literal["key", "recent"] = "key",
    limit: PageSize = 100,
    advice: bool = False,
) -> Response:
    """In the order of their keys, or with `recent` the running ones first, and the newest first.

    `search` keeps those with all its words, whatever the case and accents, in their key,
    description and tags, or in the keys, payloads and tags of their arms, archived ones too.
    `status` and `tag` may be repeated, for any of the statuses and all of the tags.
    `advice` adds the results' `best` and `next_step`, and `top_arm`, which may be a minute old.
    """
    within = call.caller.experiments
    asked = listing.Listing(within, cursor, search, status, tag, order == "recent", limit)
    return json_answer(await listing.list_experiments(call.engine, asked, with_advice=advice))


@router.get("/experiments/{key}", **_viewing(READERS, UnknownExperiment))
async def read_experiment(call: Call, key: ExperimentKey) -> Response:
    """The settings, and each arm with its counters."""
    return await _view(call, key)


@router.put("/experiments/{key}", **_creating(ExperimentExists, StateConflict, LayerOverlap))
async def put_experiment(call: Call, key: NewKey, body: Declaration) -> Response:
    """Creates the experiment, or makes it match the body. No counter is lost.

    What GET answers can be sent back as it is.
    """
    created = await edit.put(call.engine, call.caller.name, key, body)
    return await _view(call, key, created=created)


@router.post("/experiments/{key}/preview", **allow(ADMINS, ExperimentExists, StateConflict))
async def preview_experiment(call: Call, key: NewKey, body: Declaration) -> Preview:
    """What a PUT of this body would change, or why it would be refused. It changes nothing."""
    with suppress(UnknownExperiment):
        await call.engine.look(key)
    within = call.caller.experiments
    return await call.engine.read(lambda reader: edit.preview(reader, key, body, within))


@router.patch("/experiments/{key}", **_viewing(ADMINS, UnknownExperiment, LayerOverlap))
async def change_experiment(call: Call, key: ExperimentKey, body: ExperimentChange) -> Response:
    """Changes settings, pauses, resumes or finishes. No counter is lost."""
    may_resume = body.status in ("running", "paused")
    verdict = (await call.engine.look(key)).verdict.state if may_resume else None
    await edit.apply(
        call.engine, call.caller.name, key, "change", partial(edit.change, body, verdict)
    )
    return await _view(call, key)


@router.delete("/experiments/{key}", status_code=204, **allow(ADMINS, UnknownExperiment))
async def delete_experiment(call: Call, key: ExperimentKey) -> None:
    """Deletes the experiment and all its decisions."""
    await call.engine.run(lambda t: edit.delete(t, key))


@router.post("/experiments/{key}/reset", **_viewing(ADMINS, UnknownExperiment))
async def reset_experiment(call: Call, key: ExperimentKey) -> Response:
    """Discards counters, decisions, the verdict and users' arms. Settings and used caps stay."""
    # The counts that wait in memory belong to the run that ends.
    await call.engine.backlog.flush()
    await call.engine.run(lambda t: edit.reset(t, call.caller.name, key))
    return await _view(call, key)


@router.get("/experiments/{key}/arms", response_model=ArmPage, **allow(READERS, UnknownExperiment))
async def list_arms(
    call: Call,
    key: ExperimentKey,
    status: Annotated[list[ArmStatus], Query(default_factory=list, max_length=3)],
    tag: Annotated[_TagFilter | None, Query()] = None,
    search: Text = "",
    cursor: Cursor = 0,
    limit: PageSize = 100,
) -> Response:
    """All arms, archived ones too, in the order in which they were added."""
    page = call.engine.read(lambda r: views.list_arms(r, key, status, tag, search, cursor, limit))
    return json_answer(await page)


@router.put("/experiments/{key}/arms", **allow(ADMINS, UnknownExperiment, StateConflict))
async def put_arms(call: Call, key: ExperimentKey, body: ArmUpserts) -> ArmCounts:
    """Adds or changes these arms, all or none. An archived one that has no `status` comes back."""
    draft = await edit.apply_list(
        call.engine, call.caller.name, key, partial(edit.upsert_arms, body)
    )
    counts, unknown = draft.arm_counts(), [arm.key for arm in body.arms if not draft.arm(arm.key)]
    return ArmCounts(
        added=counts["add"],
        changed=counts["change"],
        archived=counts["archive"],
        unchanged=len(body.arms) - counts.total() - len(unknown),
        unknown=unknown,
    )


@router.post("/experiments/{key}/arms", **_creating(UnknownExperiment, ArmExists))
async def add_arm(call: Call, key: ExperimentKey, body: ArmSettings) -> Response:
    """Adds an arm to a live experiment."""
    propose = partial(edit.add_arm, body)
    draft = await edit.apply(call.engine, call.caller.name, key, "add_arm", propose)
    return await _view(call, key, created=bool(draft.arm_edits))


@router.patch("/experiments/{key}/arms/{arm}", **_viewing(ADMINS, UnknownExperiment, UnknownArm))
async def change_arm(
    call: Call, key: ExperimentKey, arm: Annotated[Key, Path(examples=["hats"])], body: ArmChange
) -> Response:
    """Changes, pauses, archives or resumes an arm. Its earlier decisions can still earn."""
    propose = partial(edit.change_arm, arm, body)
    await edit.apply(call.engine, call.caller.name, key, "change_arm", propose)
    return await _view(call, key)


@router.post(
    "/experiments/{key}/observations",
    **_viewing(ADMINS, UnknownExperiment, InvalidReward, RewardConflict),
)
async def add_observations(call: Call, key: ExperimentKey, body: Observations) -> Response:
    """Plays made elsewhere. They count and teach the strategy, and stay out of the verdict."""
    experiment = await call.engine.read(lambda reader: reader.experiment(key))
    await call.engine.run((await run_in_threadpool(CheckedObservations, experiment, body)).add)
    return await _view(call, key)


@router.get("/experiments/{key}/changes", **allow(READERS, UnknownExperiment))
async def list_changes(
    call: Call, key: ExperimentKey, cursor: Cursor = 2**53, limit: PageSize = 100
) -> EditPage:
    """Every change of settings, newest first, with the name of the key that made it."""
    return await call.engine.read(lambda reader: views.list_edits(reader, key, cursor, limit))
