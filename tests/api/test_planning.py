"""How long a test will take."""

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.verdict import planning, worlds
from manyarms.cli import app
from manyarms.reports.plans import plan
from manyarms.schemas.plans import PlanRequest
from tests.site import ok, refused


@pytest.mark.parametrize(("rate", "lift", "arms"), [(0.03, 0.1, 2), (0.2, 0.3, 4), (0.8, 0.05, 2)])
def test_visitors_agree_with_runs_of_the_verdict(rate, lift, arms):
    planned = plan(PlanRequest(rate=rate, lift=lift, arms=arms))
    found = planning.visitors_to_leader(rate, lift, arms, 400, np.random.default_rng(15))
    assert [planned.visitors, planned.four_in_five.visitors] == pytest.approx(found, rel=0.15)


def test_days_agree_with_runs_in_which_rewards_come_late():
    planned = plan(PlanRequest(rate=0.03, lift=0.15, visitors_per_day=6000))
    late, random = [worlds.delays(12)] * 2, np.random.default_rng(15)
    _, won, _ = worlds.four_weeks(lambda _: [0.03, 0.0345], late, 42_000, 400, random, race=False)
    found = np.quantile(won[:, 1], [0.5, 0.8], method="higher")
    assert [planned.days, planned.four_in_five.days] == pytest.approx(found, rel=0.15)


def test_the_route_and_the_command_agree(sqlite_site):
    query = {"rate": 0.1, "lift": 0.5, "visitors_per_day": 100, "wait_seconds": 86_400}
    answer = ok(sqlite_site.http.get("/plan", params=query))
    assert answer["days"] == pytest.approx(answer["visitors"] / 100 + 1, abs=0.05)
    assert ok(sqlite_site.http.get("/plan?rate=0.1&lift=0.5"))["days"] is None
    options = [f"--{name.replace('_', '-')}={value}" for name, value in query.items()]
    printed = CliRunner().invoke(app, ["plan", *options]).output
    assert f"{answer['visitors']:,} visitors, and a winner by day {answer['days']:g}" in printed


def test_a_wrong_question_names_its_field(sqlite_site):
    for query, field in {
        "rate=3&lift=0.1": "rate",
        "rate=nan&lift=0.1": "rate",
        "rate=0.2&lift=10": "`lift`",
        "rate=0.2&lift=0": "lift",
        "rate=0.2": "lift",
        "rate=0.2&lift=0.1&arms=101": "arms",
        "rate=0.2&lift=0.1&visitors_per_day=0": "visitors_per_day",
        "rate=0.2&lift=0.1&visitors=5": "visitors",
    }.items():
        assert field in refused(sqlite_site.http.get(f"/plan?{query}"), 422, "invalid_request")
    result = CliRunner().invoke(app, ["plan", "--rate=3", "--lift=0.1"])
    assert (result.exit_code, "rate" in result.output) == (2, True)
