"""After any sequence of calls, the counters equal a recount of the log."""

import itertools
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.site import ok

EARLIER = st.integers(0, 50)
ARM, USER = st.sampled_from("abc"), st.sampled_from([None, "u", "v"])
VALUE = {
    "reward": st.sampled_from([0, 1, 1, 2.5, -1]),
    "event_id": st.sampled_from([None, "x", "y"]),
}


def call(name, **fields):
    return st.tuples(st.just(name), st.fixed_dictionaries(fields))


CHOICE = call(
    "/choose", user_id=USER, defer=st.booleans(), force=st.sampled_from([None, None, "a"])
)
REWARD = st.one_of(
    call("/reward", decision_id=EARLIER, **VALUE),
    call("/reward", user_id=st.sampled_from("uv"), **VALUE),
    call("/reward", arm=ARM, **VALUE),
)
CALLS = st.lists(
    st.one_of(
        st.lists(CHOICE, min_size=1, max_size=4),
        st.lists(REWARD, min_size=1, max_size=4),
        st.lists(call("/seen", decision_id=EARLIER), min_size=1, max_size=2),
        call("/rank", count=st.integers(1, 3), user_id=USER),
        call("observations", arm=ARM, reward=st.sampled_from([0, 1]), count=st.integers(1, 3)),
        st.sampled_from([("wait", {}), ("reset", {})]),
    ),
    min_size=8,
    max_size=20,
)
SETTINGS = st.fixed_dictionaries(
    {
        "sticky": st.booleans(),
        "reward": st.fixed_dictionaries(
            {
                "type": st.sampled_from(["binary", "real"]),
                "missing": st.sampled_from(["zero", "ignore"]),
                "window_seconds": st.just(150),
            }
        ),
    }
)
KEYS = (f"ad{number}" for number in itertools.count())


def perform(site, key, step, ids):
    if isinstance(step, list):
        requests = [
            {**body, "decision_id": ids[-body["decision_id"] % len(ids)]}
            if "decision_id" in body
            else {**body, "experiment": key}
            for _, body in step
        ]
        results = site.batch(step[0][0], requests)
        ids += [each["decision_id"] for each in results if "counted" in each]
        return
    name, body = step
    if name == "/rank":
        ids += [d["decision_id"] for d in ok(site.post(name, experiment=key, **body))["decisions"]]
    elif name == "observations":
        ok(site.post(f"/experiments/{key}/observations", observations=[body]))
    elif name == "reset":
        ok(site.post(f"/experiments/{key}/reset"))
    else:
        site.service.advance(100)


@settings(max_examples=40)
@given(SETTINGS, CALLS)
def test_the_counters_equal_a_recount_of_the_log(site, chosen, calls):
    key = next(KEYS)
    site.create("abc", key=key, **chosen)
    ids = [site.choose(experiment=key)["decision_id"]]
    for step in calls:
        perform(site, key, step, ids)

    plays, totals, successes, charted = Counter(), Counter(), Counter(), Counter()
    for row in site.export(key):
        plays[row["arm"]] += row["plays"]
        totals[row["arm"]] += row["plays"] * (row["reward"] or 0)
        successes[row["arm"]] += row["plays"] * ((row["reward"] or 0) > 0)
        charted[row["arm"]] += row["plays"] * (row["decision_id"] is not None)
    for point in ok(site.http.get(f"/experiments/{key}/timeseries"))["points"]:
        charted[point["arm"]] -= point["n"]
    for arm in site.read(key)["arms"]:
        n, wins = plays[arm["key"]], successes[arm["key"]]
        assert (arm["n"], arm["alpha"], arm["beta"]) == (n, 1 + wins, 1 + n - wins)
        assert arm["q"] * n == pytest.approx(totals[arm["key"]])
        assert charted[arm["key"]] == 0
