"""Whether a request takes part in an experiment, and which arms it may get.

Layers and `traffic` go by a hash of the user, so replicas agree and nothing is stored.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from manyarms.crawlers import is_crawler
from manyarms.domain import diagnostics, users
from manyarms.domain.experiment import Experiment
from manyarms.domain.people import Person
from manyarms.errors import NeedsUser
from manyarms.models.learning.requests import ANY_ARM, Eligibility
from manyarms.schemas.settings import ExperimentSettings
from manyarms.schemas.traffic import ChooseRequest, Decision, Reason


class WhyUncounted(NamedTuple):
    reason: Reason
    left_out_by: str | None = None
    """The attribute or setting that keeps the request out, if one does."""
    failed_attributes: Sequence[str] = ()


def as_person(
    experiment: Experiment, request: ChooseRequest, person: Person | None
) -> ChooseRequest:
    """The request as the rules must see it: from the id that places them, with any override."""
    if person:
        request = {**request, "user_id": person.place}
    if experiment.settings.overrides and request.get("force") is None:
        ids = person.ids if person else [request.get("user_id") or ""]
        request = {**request, "force": override_of(experiment, ids)}
    return request


def override_of(experiment: Experiment, ids: Sequence[str]) -> str | None:
    """The arm of a test account. Once that is archived, they are like anyone else."""
    keys = filter(None, map((experiment.settings.overrides or {}).get, ids))
    return next((key for key in keys if not experiment.arm(key).record.archived), None)


def why_uncounted(
    experiment: Experiment, request: ChooseRequest, has_arm: bool = False
) -> WhyUncounted | None:
    """None if the strategy is to decide. `has_arm` is for a sticky user who has been before."""
    if request.get("force") is not None:
        return WhyUncounted("forced")
    status = "finished" if experiment.awaits_rebuild else experiment.record.status
    failed = experiment.targeting.failed_by(request.get("context")) if experiment.targeting else ()
    cause = failed[0] if failed else None
    # A winner is served to all traffic, but only within the targeting that it was tested on.
    if status == "finished":
        return WhyUncounted("not_enrolled" if failed else "finished", cause, failed)
    if not (failed or experiment.is_for_everyone):
        cause = _outside_share(experiment, request, has_arm)
    if status != "running":
        return WhyUncounted(cast(Reason, status), cause)
    if is_from_crawler(request):
        return WhyUncounted("bot", cause)
    return WhyUncounted("not_enrolled", cause, failed) if cause else None


def leaves_some_out(settings: ExperimentSettings, status: str) -> bool:
    """After the finish, only the `targeting` does."""
    return bool(settings.targeting) if status == "finished" else not settings.is_for_everyone


def check_needs_no_user(experiment: Experiment, now: float) -> None:
    """Refuses an experiment whose decisions cannot be made before their visitors are known."""
    capped = [arm.terms for arm in experiment.listed if arm.capped and arm.is_live(now)]
    names = "max_decisions", "max_decisions_per_day"
    caps = (name for name in names for terms in capped if getattr(terms, name) is not None)
    if cause := experiment.user_setting or next(caps, None):
        raise NeedsUser(
            f"Experiment {experiment.record.key!r} has `{cause}`, so it cannot choose ahead. "
            "Call /choose for each visitor."
        )


def is_from_crawler(request: ChooseRequest) -> bool:
    user_agent = request.get("user_agent")
    return bool(user_agent and is_crawler(user_agent))


def _outside_share(experiment: Experiment, request: ChooseRequest, has_arm: bool) -> str | None:
    """A sticky user who `has_arm` keeps it when `traffic` is lowered."""
    layer, traffic = experiment.settings.layer, experiment.settings.traffic
    user = users.user_of(request)
    if layer and not layer.is_whole:
        place = None if user is None else users.place_in_layer(user, layer.key)
        if place is None or not layer.start <= place < layer.to:
            return "layer"
    if has_arm or traffic == 1:
        return None
    is_within = user is not None and users.place_in_traffic(user, experiment.record.key) < traffic
    return None if is_within else "traffic"


def eligibility_of(experiment: Experiment, request: ChooseRequest) -> Eligibility:
    """The arms that the request allows. Dates and caps narrow them further at the draw."""
    allowed, barred = request.get("arms"), request.get("exclude")
    untargeted: list[int] = []
    for conditions, positions in experiment.targeted_arms:
        if conditions.failed_by(request.get("context")):
            untargeted += positions
    if allowed is None and not barred and not untargeted:
        return ANY_ARM
    arm, known = experiment.arm, experiment.arms_by_key
    return Eligibility(
        None if allowed is None else frozenset([arm(key).position for key in allowed]),
        frozenset([known[key].position for key in barred or () if key in known]).union(untargeted),
    )


def is_winding_down(experiment: Experiment, now: float) -> bool:
    """Whether it has finished, and its sticky users' rewards may still be within the window."""
    settings, finished_at = experiment.settings, experiment.record.finished_at
    return bool(settings.sticky) and (
        experiment.awaits_rebuild
        or (finished_at is not None and now - finished_at <= settings.reward.window_seconds)
    )


def is_return_after_finish(
    experiment: Experiment, request: ChooseRequest, reason: Reason | None, now: float
) -> bool:
    """Whether a sticky user is being served the winner, which takes them out of the test.

    What they earn from then on says nothing of their own arm. Those whose arm won leave too, or it
    would go on earning while the others stood still.
    """
    return (
        reason == "finished" and is_winding_down(experiment, now) and not is_from_crawler(request)
    )


def diagnostics_of(
    experiment: Experiment,
    request: ChooseRequest,
    answer: Decision,
    why: WhyUncounted | None,
    now: float,
) -> Iterator[str]:
    """Why the answer was not counted, and how the request fared with the targeting."""
    context, reason = request.get("context") or {}, answer["reason"]
    if why and reason == "not_enrolled":
        yield f"{diagnostics.UNCOUNTED}{reason}/{why.left_out_by}"
    elif not answer["counted"]:
        yield diagnostics.UNCOUNTED + reason
    if reason == "degraded":
        yield diagnostics.dated(diagnostics.DEGRADED, now)
    yield from diagnostics.near_misses(diagnostics.IN_TARGETING, experiment.targeted_names, context)
    if experiment.targeting and (answer["counted"] or reason == "not_enrolled"):
        today = f"{diagnostics.dated(diagnostics.TARGETING, now)}/{experiment.targeting.checksum}"
        failed = why.failed_attributes if why else ()
        yield f"{today}/{'unmet' if failed else 'met'}"
        for name in failed:
            yield f"{today}/failed/{name}"
            if name not in context:
                yield f"{today}/missing/{name}"
