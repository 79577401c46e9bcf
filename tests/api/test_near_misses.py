"""A name that is nearly the experiment's is pointed out."""

import pytest

from tests.operations.tools import tidy

GERMANS = {"targeting": {"country": ["DE"]}}


def warnings(site):
    tidy(site)
    return {each["code"]: each["message"] for each in site.results()["warnings"]}


@pytest.mark.parametrize("settings", [GERMANS, {"arms": ["a", {"key": "b", **GERMANS}]}])
def test_an_attribute_of_the_targeting(sqlite_site, settings):
    site = sqlite_site
    site.create(**settings)
    site.choose_many(20, context={"country": "FR", "Country": "DE"})
    site.choose_many(20, context={"device": "tv"})
    assert warnings(site) == {}
    site.choose_many(12, context={"Country": "DE"})
    assert warnings(site)["misnamed_context"] == (
        "12 choices had “Country” in their context but not “country”, "
        "which is the name in the `targeting`."
    )
    site.verify()


def test_a_tracked_metric_unless_another_experiment_has_it(sqlite_site):
    site = sqlite_site
    site.create(reward={"metric": "purchase"})
    site.create(key="other", reward={"metric": "purchases"})
    for key in ("ad", "other"):
        site.choose(experiment=key, user_id="ann")
    site.batch("/track", [{"user_id": "ann", "metric": m} for m in ("purchases", "signup") * 10])
    assert warnings(site) == {}
    site.batch("/track", [{"user_id": "ann", "metric": "Purchase"}] * 10)
    assert warnings(site)["misnamed_metric"] == (
        "10 events sent to /track had the metric “Purchase”, which reached no experiment. "
        "This one measures “purchase”."
    )
    site.verify()
