import inspect
import subprocess
import sys
from typing import get_args

import pytest

import manyarms
import manyarms.client
from manyarms.client import answers, arguments
from manyarms.schemas import (
    declarations,
    exclusions,
    keys,
    metrics,
    plans,
    results,
    settings,
    traffic,
    views,
    webhooks,
)


def test_the_exported_names():
    errors = "ManyarmsError Unavailable Refused AccessDenied NotFound Conflict InvalidRequest"
    names = {"Client", "AsyncClient", "Decision", "Receipt", *errors.split()}
    assert set(manyarms.__all__) == set(manyarms.client.__all__) == names
    assert names <= set(dir(manyarms))
    assert all(
        issubclass(getattr(manyarms, name), manyarms.ManyarmsError) for name in errors.split()
    )
    assert not hasattr(manyarms, "Engine")


def test_the_package_loads_nothing_and_the_client_no_server():
    program = """
import sys, manyarms
assert not {"httpx", "pydantic"} & sys.modules.keys()
manyarms.Client
server = {"fastapi", "starlette", "uvicorn", "sqlalchemy", "numpy", "scipy"}
assert not server & sys.modules.keys()
assert {name.split(".")[1] for name in sys.modules if name.startswith("manyarms.")} == {"client"}
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_methods_look_like_methods():
    assert inspect.iscoroutinefunction(manyarms.AsyncClient.choose)
    assert not inspect.iscoroutinefunction(manyarms.Client.choose)
    assert "fallback" in inspect.signature(manyarms.Client.choose).parameters


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (arguments.ChoiceItem, traffic.ChooseRequest.__annotations__),
        (arguments.RewardItem, traffic.RewardRequest.__annotations__),
        (arguments.TrackItem, traffic.TrackRequest.__annotations__),
        (arguments.MetricSettings, metrics.MetricSettings.model_fields),
        (arguments.MetricChange, metrics.MetricChange.model_fields),
        (arguments.NewArm, settings.ArmSettings.model_fields),
        (arguments.ArmChange, settings.ArmChange.model_fields),
        (arguments.ArmUpsert, declarations.ArmUpsert.model_fields),
        (arguments.RewardSettings, settings.RewardSettings.model_fields),
        (arguments.ExperimentOptions, settings.ExperimentSettings.model_fields),
        (arguments.ExperimentChange, settings.ExperimentChange.model_fields),
        (arguments.Observation, settings.Observation.model_fields),
    ],
)
def test_the_typed_arguments_are_the_fields_of_the_service(ours, theirs):
    assert ours.__annotations__.keys() == theirs.keys()


@pytest.mark.parametrize("name", ["Status", "ArmStatus", "RewardType", "FinishWhen", "Role"])
def test_the_typed_choices_are_those_of_the_service(name):
    theirs = (vars(views) | vars(keys))[name]
    assert set(get_args(getattr(arguments, name))) == set(get_args(theirs))


def test_the_status_of_webhooks_has_every_field_of_the_service():
    for kind in (webhooks.WebhookStatus, webhooks.PendingWebhook):
        assert getattr(answers, kind.__name__).model_fields.keys() == kind.model_fields.keys()


def test_the_answers_have_every_field_of_the_service_and_no_closed_list():
    theirs = {
        "Decision": traffic.Decision.__annotations__,
        "Receipt": traffic.Receipt.__annotations__,
    }
    for name, kind in (
        vars(views) | vars(results) | vars(plans) | vars(keys) | vars(exclusions)
    ).items():
        if inspect.isclass(kind) and views.View in kind.__mro__[1:]:
            theirs[name] = kind.model_fields
    for name, fields in theirs.items():
        ours = getattr(answers, name).model_fields
        assert ours.keys() == fields.keys(), name
        assert not any("Literal" in str(field.annotation) for field in ours.values()), name
