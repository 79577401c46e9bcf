import json

import pytest

from benchmarks.rig.processes import wait_until


@pytest.mark.parametrize("action", ["prefetch", "prerender"])
def test_a_link_that_was_fetched_ahead_earns_its_click(sqlite_site, website, page, action):
    site, target = sqlite_site, f"{website.origin}/hats"
    site.create([{"key": "a", "payload": {"url": target}}])
    link = f"{site.service.url}/click/{site.choose()['decision_id']}?utm_source=mail"
    # Chromium prerenders only within a site, and a port is no part of that.
    home = website.origin.replace("localhost", "127.0.0.1")
    rules = json.dumps({action: [{"urls": [link]}]})
    website.pages["/"] = (
        f'<script type="speculationrules">{rules}</script><a href="{link}">Hats</a>'
    )
    page.goto(home)
    wait_until(lambda: "prefetch_declined" in site.http.get("/metrics").text, "the prefetch", 20)
    assert site.counters() == {"a": (1, 0)}
    page.click("a")
    page.wait_for_url(f"{target}?utm_source=mail")
    assert site.counters() == {"a": (1, 1)}


def test_a_visitor_is_told_in_words_that_a_link_is_gone(sqlite_site, page):
    assert page.goto(f"{sqlite_site.service.url}/click/{'0' * 32}").status == 404
    assert page.inner_text("body") == "This link no longer works."
