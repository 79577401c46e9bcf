"""The users of a split keep their arms while the database is away, where memory can tell them."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest

from manyarms.store.database import away
from manyarms.testing import Service
from tests.operations.tools import on_the_loop, tidy
from tests.site import Site, ok

USERS = range(300)


@contextmanager
def outage(site):
    with patch.object(site.service.app.engine.queue, "submit", side_effect=away()):
        yield


def arms(site, users=USERS, **request):
    requests = [{"experiment": "ad", "user_id": user, **request} for user in users]
    return [each["arm"] for each in site.batch("/choose", requests)]


def degraded_arms(site, users=USERS):
    with outage(site):
        assert site.choose(user_id=0)["reason"] == "degraded"
        return arms(site, users)


@pytest.mark.parametrize("settings", [{}, {"context": ["device"]}, {"traffic": 0.5}])
def test_users_keep_their_arms(site, settings):
    site.create(["a", "b"], strategy="split", **settings)
    site.add_arm("c", weight=2)
    before = arms(site, context={"device": "phone"})
    assert before.count("c") == pytest.approx(150 * settings.get("traffic", 1), abs=30)
    tidy(site)
    site.restart()
    site.choose(force="a")
    engine = site.service.app.engine
    on_the_loop(site, engine.run(lambda _: engine.state.cache.evict_all()))
    with outage(site):
        assert arms(site) == before
        newcomers = arms(site, range(300, 400))
    assert arms(site, range(300, 400)) == newcomers


def test_a_lower_traffic_moves_no_user_and_lets_no_newcomer_in(site):
    site.create(strategy="split", traffic=0.8)
    arms(site)
    ok(site.post("/identify", anonymous_id=0, user_id="ann"))
    for traffic in (0.4, 0):
        site.change(traffic=traffic)
        site.restart()
        site.choose(force="a")
        tidy(site)
        with outage(site):
            served = arms(site, range(600))
        assert served == arms(site, range(600))
        assert served[:300].count("b") == pytest.approx(120, abs=30)


def test_splits_that_are_lowered_together_each_keep_their_own_users(site):
    traffics = {"ad": 0.1, "other": 0.5}
    for key, users in zip(traffics, (USERS[:150], USERS[150:]), strict=True):
        site.create(key=key, strategy="split")
        arms(site, users, experiment=key)
    for key, traffic in traffics.items():
        ok(site.http.patch(f"/experiments/{key}", json={"traffic": traffic}))
        site.choose(experiment=key, force="a")
    tidy(site)
    with outage(site):
        served = [arms(site, experiment=key) for key in traffics]
    assert served == [arms(site, experiment=key) for key in traffics]


@pytest.mark.parametrize("between", ["weight", "strategy"])
def test_after_other_shares_everyone_gets_the_control(sqlite_site, between):
    site = sqlite_site
    site.create(strategy="split")
    site.change_arm("b", weight=9) if between == "weight" else site.change(strategy="auto")
    arms(site)
    site.change_arm("b", weight=1)
    site.change(strategy="split")
    assert set(degraded_arms(site)) == {"a"}
    ok(site.post("/experiments/ad/reset"))
    assert degraded_arms(site) == arms(site)


def test_a_user_who_got_an_arm_in_another_way_never_gets_a_third(sqlite_site):
    site = sqlite_site
    site.create(["a", "b", "c"], strategy="split")
    arms(site, USERS[:10], arms=["b"])
    for user in USERS[10:20]:
        ok(site.post("/seen", decision_id=site.choose()["decision_id"], user_id=user))
    pairs = list(zip(arms(site), degraded_arms(site), strict=True))
    assert all(served in (stored, "a") for stored, served in pairs)
    assert sum(stored == served for stored, served in pairs) > 270


def test_a_seed_repeats_the_arms_and_each_run_draws_anew():
    def two_runs(seed):
        with Site(Service(seed=seed)) as site:
            site.create(strategy="split")
            first = arms(site)
            ok(site.post("/experiments/ad/reset"))
            return first, arms(site)

    first, second = two_runs(7)
    assert (first, second) == two_runs(7) != two_runs(None)
    assert sum(map(str.__eq__, first, second)) == pytest.approx(150, abs=35)
