"""A fault in our own code fails one request, and leaves nothing behind."""

import pytest

from manyarms.engine import plays
from tests.site import at_once, refused


@pytest.fixture
def cursed_user(monkeypatch):
    """Choosing for this user fails after the play has been booked in memory."""
    start_counting = plays.start_counting

    def failing(experiment, decision):
        start_counting(experiment, decision)
        if decision.user_id == "cursed":
            raise ZeroDivisionError

    monkeypatch.setattr(plays, "start_counting", failing)
    return "cursed"


def test_a_fault_fails_alone_and_counts_nothing(site, cursed_user):
    def choose(number):
        user_id = cursed_user if number % 10 == 0 else number
        return site.post("/choose", experiment="ad", user_id=user_id)

    site.create(["a"])
    responses = at_once(choose, 60)
    for response in responses[::10]:
        refused(response, 500, "internal_error")
    assert sum(response.status_code == 200 for response in responses) == 54
    assert site.counters("n", "decisions") == {"a": (54, 54)}
    assert len(site.export()) == 54
