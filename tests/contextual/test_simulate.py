import json

import pytest

from tests.simulation.test_command import run

OPPOSED = """test_id,arm,Country,impressions,clicks
1,a,DE,300,90
1,b,DE,300,30
1,a,FR,100,10
1,b,FR,100,50
"""


def regrets(*arguments):
    result = run(*arguments, "--strategy", "split", "--strategy", "auto", "--json")
    figures = json.loads(result.stdout)["strategies"]
    return figures["split"]["regret_mean"], figures["auto"]["regret_mean"]


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "tests.csv"
    path.write_text(OPPOSED)
    return path


def test_a_files_columns_can_be_the_context(data):
    split, auto = regrets("--data", data, "--context", "country", "--runs", 4)
    assert split == pytest.approx(1000 * (0.75 * 0.2 + 0.25 * 0.4) / 2, rel=0.05)
    assert auto < 1000 * 0.25 * 0.4 / 2


def test_regret_is_in_value_when_arms_have_values():
    split, auto = regrets("--rates", "0.2,0.1", "--values", "1,4")
    assert split == pytest.approx(1000 * (0.4 - 0.2) / 2, rel=0.05)
    assert auto < split / 2


def test_the_made_up_audiences_run():
    assert min(regrets("--audiences", "each", "--runs", 1)) > 0


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--rates", "0.1,0.2", "--values", "1,2,3"], "3 values for 2 arms"),
        (["--rates", "0.1,0.2", "--values", "1,nan"], "above 0"),
        (["--rates", "0.1,0.2", "--context", "country"], "columns of --data"),
        (["--audiences", "pair", "--strategy", "race"], "only without context"),
    ],
)
def test_a_mistake_is_named(arguments, advice):
    assert advice in run(*arguments).output


def test_an_arm_that_an_audience_never_saw_is_named(data):
    data.write_text(OPPOSED + "1,a,JP,10,1\n")
    assert "among JP" in run("--data", data, "--context", "country").output
