import inspect
import json
import subprocess
import sys
from typing import get_args

import pytest

import manyarms
import manyarms.client
from manyarms.client import answers, arguments
from manyarms.schemas import changes, metrics, settings, traffic


def test_the_exported_names():
    errors = "ManyarmsError Unavailable Refused AccessDenied NotFound Conflict InvalidRequest"
    clients = {"Client", "AsyncClient", "Prefetcher", "AsyncPrefetcher"}
    names = {*clients, "Decision", "Receipt", *errors.split()}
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
        (arguments.MetricChange, changes.MetricChange.model_fields),
        (arguments.NewArm, settings.ArmSettings.model_fields),
        (arguments.ArmChange, changes.ArmChange.model_fields),
        (arguments.ArmUpsert, changes.ArmUpsert.model_fields),
        (arguments.RewardSettings, settings.RewardSettings.model_fields),
        (arguments.ExperimentOptions, settings.ExperimentSettings.model_fields),
        (arguments.ExperimentChange, changes.ExperimentChange.model_fields),
        (arguments.Observation, settings.Observation.model_fields),
    ],
)
def test_the_typed_arguments_are_the_fields_of_the_service(ours, theirs):
    assert ours.__annotations__.keys() == theirs.keys()


@pytest.mark.parametrize("name", ["Decision", "Receipt"])
def test_the_answers_to_traffic_have_every_field_of_the_service(name):
    ours, theirs = getattr(answers, name), getattr(traffic, name)
    assert ours.model_fields.keys() == theirs.__annotations__.keys()


def test_no_answer_has_a_closed_list_of_values():
    for kind in vars(answers).values():
        if inspect.isclass(kind) and issubclass(kind, answers.Answer):
            kind.model_rebuild()
            assert "'type': 'literal'" not in str(kind.__pydantic_core_schema__), kind


def test_unknown_fields_are_kept_from_an_answer_but_never_sent_from_a_row():
    row = {"name": "a", "role": "new", "origins": [], "created_at": 0, "hash": "secret"}
    assert answers.KeyView.model_validate_json(json.dumps(row)).hash == "secret"
    assert "secret" not in answers.KeyView.model_validate(row).model_dump_json()


def test_what_the_client_tolerates_is_not_documented():
    schema = answers.KeyView.model_json_schema()
    assert schema["required"] == list(answers.KeyView.model_fields)
    assert schema["properties"]["role"]["enum"] == list(get_args(arguments.Role))
    assert "additionalProperties" not in schema
    assert "default" not in schema["properties"]["experiments"]
