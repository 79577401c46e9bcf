"""An audience is never locked out of an arm by what other audiences made of it."""

import numpy as np
import pytest

from manyarms.audiences import Audiences, Rows
from manyarms.strategies.auto import Auto
from manyarms.strategies.thompson import Thompson
from tests.audiences.worlds import COUNTRIES, clicks, odds, serve, visit

pytestmark = [
    pytest.mark.parametrize("strategy", [Auto(), Thompson()], ids=lambda each: each.type),
    pytest.mark.parametrize("binary", [True, False], ids=["binary", "real"]),
]


def orders(rng, rates):
    return clicks(rng, rates) * rng.gamma(4, 12, rates.shape)


def book(server, country, arm, plays, successes):
    (note,) = server.draw([COUNTRIES[country]]).notes
    server.book(np.array([arm]), note, np.array([[plays, successes, successes, successes]], float))


@pytest.mark.parametrize(
    "rates",
    [[[1, 0], [0, 1]], [[0.4, 0], [0.4, 1]], [[0.8, 0, 0, 0, 0], [0, 0, 0, 0, 0.8]]],
    ids=["opposed", "alike-on-the-leader", "five-arms"],
)
def test_a_late_audience_finds_the_arm_that_failed_before_it_came(strategy, binary, rates):
    server, rng = serve(len(rates[0]), ["country"], strategy, binary=binary)
    law = clicks if binary else orders
    visit(server, rng, COUNTRIES[:1], rates[:1], 5, law)
    visit(server, rng, COUNTRIES, rates, 12, law)
    assert odds(server, COUNTRIES)[[0, 1], [0, -1]].min() > 0.9


def test_an_untried_arm_keeps_a_chance_whatever_order_the_fits_came_in(
    strategy, binary, monkeypatch
):
    server, _ = serve(2, ["country"], strategy, binary=binary)
    journal, record = [], server.audiences.record
    monkeypatch.setattr(
        server.audiences, "record", lambda time, rows: (journal.append(rows), record(time, rows))
    )
    book(server, country=0, arm=1, plays=25, successes=0)
    for _ in range(6):
        book(server, country=0, arm=0, plays=100, successes=100)
        book(server, country=1, arm=0, plays=100, successes=0)
    before, restarted = odds(server, COUNTRIES), Audiences(strategy, ["country"])
    restarted.add_names(server.audiences.names)
    restarted.record(0, Rows.merged(journal))
    server.audiences = restarted
    assert before[1, 1] > 0.05
    assert odds(server, COUNTRIES) == pytest.approx(before, abs=0.05)
