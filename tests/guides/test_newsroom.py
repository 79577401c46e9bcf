from random import Random
from statistics import mean

from benchmarks.features.newsroom import CLICK_RATES, run_story
from tests.guides.pages import Guide


def test_a_new_story_starts_with_the_style_that_has_worked(
    sqlite_site, monkeypatch, patient_clients, still_clock
):
    monkeypatch.setenv("MANYARMS_KEY", sqlite_site.service.admin_key)
    names, random = Guide("newsroom.md", sqlite_site.service.url).run_python(), Random(0)
    starts = []
    with names["client"] as client:
        assert names["headline"](names["budget"]).arm.startswith("budget-")
        for story in range(16):
            arms = names["arms"](story, dict.fromkeys(CLICK_RATES, "A headline"))
            client.put_arms("headlines", arms)
            starts.append(run_story(sqlite_site.service, client, arms, random))
            names["retire"](arms)
    assert starts[0] < 0.4
    assert mean(starts[-5:]) > 0.5
