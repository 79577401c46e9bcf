"""The clients against a service, a network or a proxy that fails."""

import pickle
import socket

import httpx
import pytest

import manyarms
from benchmarks.rig.processes import free_port

URL = "http://manyarms.test"
RECEIPT = {"status": "duplicate", "decision_id": "d", "arm": "a"}


class Script(httpx.MockTransport):
    """Gives these answers in turn, and the last one ever after."""

    def __init__(self, *answers):
        self.answers, self.requests = answers, []

    def handler(self, request):
        answer = self.answers[min(len(self.requests), len(self.answers) - 1)]
        self.requests.append(request)
        if isinstance(answer, Exception):
            raise answer
        return httpx.Response(answer.status_code, content=answer.content)


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("manyarms.client.base._FIRST_PAUSE_SECONDS", 0)


def problem(status, code):
    return httpx.Response(status, json={"code": code, "detail": "Why"})


SAFE = [
    lambda client: client.reward("d"),
    lambda client: client.reward(experiment="ad", arm="a", event_id="order-1"),
    lambda client: client.seen_batch(["d"]),
    lambda client: client.results("ad"),
]
UNSAFE = [
    lambda client: client.choose("ad"),
    lambda client: client.reward(experiment="ad", arm="a"),
    lambda client: client.reward(experiment="ad", user_id="u1", event_id=None),
    lambda client: client.reward_batch([{"decision_id": "d"}, {"experiment": "ad", "arm": "a"}]),
    lambda client: client.add_observations("ad", []),
    lambda client: client.reset_experiment("ad"),
]


@pytest.mark.parametrize(
    ("fault", "safe_tries", "unsafe_tries"),
    [
        (httpx.ConnectError("Never sent"), 2, 2),
        (httpx.ConnectTimeout("Never sent"), 2, 2),
        (httpx.ReadTimeout("Perhaps saved"), 2, 1),
        (problem(503, "database_unavailable"), 2, 1),
        (problem(500, "internal_error"), 1, 1),
        (problem(409, "reward_conflict"), 1, 1),
    ],
)
def test_a_call_is_repeated_only_if_it_cannot_count_twice(connect, fault, safe_tries, unsafe_tries):
    for calls, tries in [(SAFE, safe_tries), (UNSAFE, unsafe_tries)]:
        for call in calls:
            script = Script(fault)
            with pytest.raises(manyarms.ManyarmsError):
                call(connect(URL, "key", transport=script, retries=1))
            assert len(script.requests) == tries


def test_a_retry_sends_the_same_request_and_returns_its_answer(connect):
    script = Script(httpx.ReadError("Lost"), httpx.Response(200, json=RECEIPT))
    assert connect(f"{URL}/ab/", "key\n", transport=script).reward("d").status == "duplicate"
    first, second = [(r.url, r.headers["authorization"], r.content) for r in script.requests]
    assert first == second == (f"{URL}/ab/reward", "Bearer key", b'{"decision_id":"d","reward":1}')


@pytest.mark.parametrize(
    ("fault", "kind", "code"),
    [
        (httpx.ConnectError("Down"), manyarms.Unavailable, "unreachable"),
        (httpx.Response(502, text="<h1>Bad Gateway"), manyarms.Unavailable, "bad_response"),
        (httpx.Response(200, json=["Some other site"]), manyarms.Unavailable, "bad_response"),
        (problem(503, "overloaded"), manyarms.Unavailable, "overloaded"),
        (problem(401, "unauthorized"), manyarms.AccessDenied, "unauthorized"),
    ],
)
def test_a_fault_is_an_error_unless_there_is_a_fallback(connect, caplog, fault, kind, code):
    with pytest.raises(kind) as raised:
        connect(URL, "key", transport=Script(fault), retries=0).choose("ad")
    assert pickle.loads(pickle.dumps(raised.value)).code == code

    script = Script(fault)
    client = connect(URL, "key", transport=script)
    decision = client.choose("ad", fallback={"key": 0, "payload": "Own"})
    assert (decision.arm, decision.payload, decision.counted) == ("0", "Own", False)
    assert code in caplog.text
    assert client.reward(decision.decision_id).status == client.seen(decision).status == "ignored"
    assert [receipt.status for receipt in client.seen_batch([decision])] == ["ignored"]
    assert len(script.requests) == 1


@pytest.mark.parametrize("user_id", [object(), "half a pair: \ud83d"], ids=["object", "surrogate"])
def test_a_value_that_is_not_json_is_refused_or_gets_the_fallback(connect, user_id):
    client = connect(URL, "key", transport=Script())
    with pytest.raises(manyarms.InvalidRequest):
        client.choose("ad", user_id=user_id)
    assert client.choose("ad", user_id=user_id, fallback="own").arm == "own"


def test_a_ranking_falls_back_when_nothing_listens(connect):
    client = connect(f"http://127.0.0.1:{free_port()}", "key")
    assert [each.arm for each in client.rank("ad", 2, fallback=["a", "b", "c"])] == ["a", "b"]


def test_a_service_that_never_answers_is_a_timeout(connect):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        client = connect(f"http://127.0.0.1:{mute.getsockname()[1]}", "key", timeout=0.05)
        with pytest.raises(manyarms.Unavailable, match="timeout"):
            client.choose("ad")


def test_the_answers_of_a_newer_service_are_read(connect, sqlite_site):
    sqlite_site.create()
    results = sqlite_site.http.get("/experiments/ad/results").json()
    results |= {"status": "drafted", "warnings": [{"code": "novel", "message": "New"}], "more": [1]}
    results["verdict"]["state"] = results["arms"][0]["status"] = "novel"
    items = [RECEIPT | {"status": "queued"}, {"error": {"code": "x", "detail": "", "status": 409}}]
    script = Script(httpx.Response(200, json=results), httpx.Response(200, json={"results": items}))
    client = connect(URL, "key", transport=script)

    assert client.results("ad").model_dump(mode="json") == results
    receipt, error = client.seen_batch(["d", "e"])
    assert (receipt.status, type(error), error.code) == ("queued", manyarms.Conflict, "x")


def test_an_address_without_a_scheme_is_refused_at_once():
    with pytest.raises(ValueError, match="http://"):
        manyarms.Client("localhost:8000", "key")
