"""A fault fails one request, leaves nothing behind, and gives nothing away."""

import socket

import pytest

from manyarms.errors import StartupError
from manyarms.store import log
from manyarms.testing import Service
from tests.site import at_once, refused


@pytest.fixture
def cursed_user(monkeypatch):
    """Choosing for this user fails after the play has been booked in memory."""
    add_decisions = log.add_decisions

    def failing(writes, decisions, **options):
        add_decisions(writes, decisions, **options)
        if any(each.user_id == "cursed" for each in decisions):
            raise ZeroDivisionError

    monkeypatch.setattr(log, "add_decisions", failing)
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


@pytest.mark.parametrize("url", ["u:se@cret@127.0.0.1:{}/db", "u@127.0.0.1:{}/db?password=cret"])
def test_a_failure_to_connect_shows_no_password(url):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = "postgresql://" + url.format(not_listening.getsockname()[1])
        with pytest.raises(StartupError) as refusal, Service(database_url=url):
            pass
    assert "cret" not in str(refusal.value)
