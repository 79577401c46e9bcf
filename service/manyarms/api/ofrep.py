"""OpenFeature's Remote Evaluation Protocol, which reads an experiment as a flag."""

from collections.abc import Mapping
from itertools import islice
from typing import Any, Literal, NotRequired

import orjson
from fastapi import Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError, with_config
from starlette.types import Scope
from typing_extensions import TypedDict

from manyarms.api.fast_lane import JsonLane
from manyarms.api.flag_types import FlagType, flag_type
from manyarms.api.problems import invalid
from manyarms.api.routing import Call, ExperimentKey, allow, new_router
from manyarms.auth.access import SERVERS, Gate
from manyarms.errors import InvalidRequest, NoEligibleArm, Problem, UnknownExperiment, only
from manyarms.operations.engine import Engine
from manyarms.schemas.fields import MAX_CONTEXT, Context, Identifier, Key
from manyarms.schemas.traffic import ChooseRequest, Reason, UserAgent

router = new_router("openfeature")

_check_key = TypeAdapter(Key).validator.validate_python
_check_context = TypeAdapter(Context).validator.validate_python


@with_config(extra="allow", use_attribute_docstrings=True)
class EvaluationContext(TypedDict, total=False):
    """Other attributes become the choice's `context`, as far as that takes them."""

    targetingKey: Identifier | Literal[""] | None
    """The `user_id`."""
    user_agent: UserAgent | None
    """The visitor's User-Agent. Crawlers get the fallback."""


@with_config(json_schema_extra={"examples": [{"context": {"targetingKey": "u1"}}]})
class EvaluationRequest(TypedDict):
    context: NotRequired[EvaluationContext | None]


class FlagMetadata(TypedDict):
    decision_id: str
    probability: float
    counted: bool
    reason: Reason


class Evaluation(TypedDict):
    key: str
    reason: Literal["SPLIT", "STATIC"]
    variant: str
    value: NotRequired[Any]
    metadata: FlagMetadata


class EvaluationFailure(TypedDict):
    key: str
    errorCode: Literal["FLAG_NOT_FOUND", "PARSE_ERROR", "INVALID_CONTEXT", "GENERAL"]
    errorDetails: str


def _documented() -> dict[str, Any]:
    options = allow(SERVERS)
    options["openapi_extra"]["security"].append({"api_key": []})
    for status, meaning in ((400, "The flag cannot be evaluated."), (404, "No such experiment.")):
        options["responses"][status] = {"model": EvaluationFailure, "description": meaning}
    return options


@router.post("/ofrep/v1/evaluate/flags/{key}", **_documented())
async def evaluate_flag(call: Call, body: EvaluationRequest, key: ExperimentKey) -> Evaluation:
    """Makes a choice. `variant` is the arm, and `value` its payload.

    An arm without a payload gives its key in a string flag. In any other it gives no `value`, and
    the SDK uses the default in the code.
    """
    choice = _choice(key, body.get("context") or {})
    await _check_type(call.engine, key)
    decision = only(await call.engine.choose([choice]))[0]
    evaluation: Evaluation = {
        "key": key,
        # Not DISABLED for a paused experiment, which some providers take to mean "no value".
        "reason": "SPLIT" if decision["counted"] else "STATIC",
        "variant": decision["arm"],
        "metadata": {
            "decision_id": decision["decision_id"],
            "probability": decision["probability"],
            "counted": decision["counted"],
            "reason": decision["reason"],
        },
    }
    experiment = call.engine.last_known(key)
    flag = flag_type(experiment) if experiment else FlagType([])
    if (value := flag.value(decision["arm"], decision["payload"])) is not None:
        evaluation["value"] = value
    return evaluation


async def _check_type(engine: Engine, key: str) -> None:
    """Refuses before a play is counted."""
    if not engine.last_known(key) or _mismatch(engine, key):
        # It is not loaded yet, or another replica may have put it right.
        await engine.refresh(key)
        if mismatch := _mismatch(engine, key):
            raise InvalidRequest(mismatch)


def _mismatch(engine: Engine, key: str) -> str | None:
    experiment = engine.last_known(key)
    if experiment and experiment.record.status == "running":
        return flag_type(experiment).mismatch
    return None


def _choice(key: str, context: EvaluationContext) -> ChooseRequest:
    try:
        _check_key(key)
    except ValidationError:
        raise UnknownExperiment("No experiment can have this key.") from None
    return {
        "experiment": key,
        "user_id": context.pop("targetingKey", None) or None,
        "user_agent": context.pop("user_agent", None),
        "context": _usable(context),
    }


def _usable(attributes: Mapping[str, object]) -> Any:
    """An application sends one context for all its flags, so what does not fit is left out."""
    attributes = dict(islice(attributes.items(), MAX_CONTEXT))
    try:
        return _check_context(attributes)
    except ValidationError as error:
        unfit = {fault["loc"][0] for fault in error.errors() if fault["loc"]}
        return _check_context({name: attributes[name] for name in attributes.keys() - unfit})


class FlagLane(JsonLane):
    """Answers evaluations, with the errors that the protocol lays down."""

    def __init__(self, route: APIRoute, gate: Gate) -> None:
        super().__init__(route, gate)
        parse = self._parse
        self._parse = lambda body: parse(body or b"{}")

    def refusal(self, error: Exception, scope: Scope) -> Response:
        match error:
            case UnknownExperiment():
                return self._failure(scope, 404, "FLAG_NOT_FOUND", error)
            case NoEligibleArm() | InvalidRequest():
                return self._failure(scope, 400, "GENERAL", error)
            case ValidationError() if error.errors()[0]["type"] == "json_invalid":
                return self._failure(scope, 400, "PARSE_ERROR", invalid(error))
            case ValidationError():
                return self._failure(scope, 400, "INVALID_CONTEXT", invalid(error))
        return super().refusal(error, scope)

    def _failure(self, scope: Scope, status: int, code: str, problem: Problem) -> Response:
        self.engine.metrics.errors.labels(problem.code).inc()
        key = scope["path_params"]["key"]
        body = orjson.dumps({"key": key, "errorCode": code, "errorDetails": problem.detail})
        return Response(body, status, {"cache-control": "no-store"}, "application/json")
