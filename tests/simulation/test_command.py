import json
import re

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from manyarms.cli.simulate import simulate
from manyarms.simulation.outcome import Outcome
from manyarms.simulation.report import render_report

app = typer.Typer(rich_markup_mode=None)
app.command()(simulate)


def run(*arguments):
    small = ["--visitors", "1000", "--runs", "20", "--workers", "1"]
    return CliRunner().invoke(app, [*small, *map(str, arguments)])


def test_json_holds_each_strategys_regret_on_a_file(tmp_path):
    data = tmp_path / "tests.csv"
    data.write_text("test_id,arm,impressions,clicks\n1,a,100,10\n1,b,100,30\n")
    result = run("--data", data, "--strategy", "split", "--strategy", "auto", "--json")
    figures = json.loads(result.stdout)["strategies"]
    assert list(figures) == ["split", "auto"]
    assert figures["split"]["regret_mean"] == pytest.approx(100, abs=3)
    assert figures["auto"]["regret_mean"] < figures["auto"]["regret_p99"] < 50


def test_a_platforms_export_gives_the_figures_of_the_clean_file(tmp_path):
    clean, export = tmp_path / "clean.csv", tmp_path / "export.csv"
    clean.write_text("test_id,arm,impressions,clicks\n1,a,100,10\n1,b,100,30\n")
    export.write_text('Ads\nAd,Group,"Views, all",Clicks\n,,200,40\na,G,100,10\nb,G,100,30\n')
    columns = ["--column=arm=Ad", "--column=test_id=group", "--column=impressions=Views, all"]
    result = run("--data", export, *columns, "--strategy", "auto", "--json")
    assert result.stdout == run("--data", clean, "--strategy", "auto", "--json").stdout != ""
    assert "Line 3 is left out as a total" in result.stderr


def test_settings_are_given_as_in_the_api():
    random = '{"type": "epsilon_greedy", "epsilon": 1}'
    result = run("--testbed", "--strategy", random, "--runs", 1, "--json")
    figures = json.loads(result.stdout)["strategies"][random]
    assert figures["best_arm_share"] == pytest.approx(0.1)
    assert figures["regret_se"] is None


def test_the_table_lists_the_best_strategy_first():
    table = run("--rates", "0.1,0.3", "--strategy", "split", "--strategy", "thompson").stdout
    assert table.index("thompson") < table.index("split")
    assert "50.0% ± 0.0%" in table


def test_the_report_draws_two_lines_a_strategy_and_loads_nothing(tmp_path):
    report = tmp_path / "report.html"
    run("--rates", "0.1,0.3", "--strategy", "ucb1", "--report", report)
    page = report.read_text(encoding="utf-8")
    assert page.count("<title>ucb1: ") == page.count("<polyline") == 2
    assert not re.search(r"<script|src=|href=", page)


def test_the_report_puts_each_figure_on_its_axis():
    halfway = Outcome(np.array([500, 1000]), np.array([[15.0, 30.0]]), np.array([[0.5, 1.0]]))
    page = render_report({"<b>": halfway}, "Title")
    assert page.count('380.0,130.0 760.0,0.0"') == 2
    assert re.findall(r'y="4" text-anchor="end">(.*?)<', page) == ["30", "100%"]
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "exactly one of"),
        (["--rates", "0.1,0.2", "--testbed"], "exactly one of"),
        (["--rates", "2,3"], "0.02,0.03"),
        (["--rates", "nan,0.1"], "0.02,0.03"),
        (["--rates", "2%,3%"], "0.02,0.03"),
        (["--data", __file__], "No row names the columns"),
        (["--data", __file__, "--column", "ad=Name"], "one of test_id, arm"),
        (["--testbed", "--column", "arm=Name"], "columns of --data"),
        (["--testbed", "--strategy", "ucb"], "ucb1"),
        (["--testbed", "--strategy", '{"type": "ucb1", "k": 2}'], "k: Extra inputs"),
        (["--testbed", "--strategy", "race"], "clicks only"),
        (["--testbed", "--delay", "60"], "clicks only"),
        (["--testbed", "--report", "no/such/report.html"], "no folder"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    result = run(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
