"""Searching and ordering experiments and arms, and what a list or a report says of them."""

import pytest

from tests.api.test_catalogues import archive, page, put_arms
from tests.api.test_exclusions import PATH, exclude
from tests.site import ok


def listed(site, **query):
    return ok(site.http.get("/experiments", params=query))


def keys(rows):
    return [row["key"] for row in rows]


def test_a_search_finds_words_anywhere_whatever_their_case_or_accents(site):
    site.create([{"key": "plain", "payload": {"title": "Łódź’s CAFÉ reopens"}}])  # noqa: RUF001
    site.create(key="other", description="Größe", tags=["Élections"])
    put_arms(site, [*map(str, range(100)), {"key": "old", "payload": "Storm", "tags": ["Météo"]}])
    archive(site, ["old"])
    for search, found in [
        ("reopens lodz's cafe\u0301", ["ad"]),
        ("GROSSE elections", ["other"]),
        ("storm meteo café", ["ad"]),
        ("storm elections", []),
        ("title", []),
    ]:
        assert keys(listed(site, search=search)["experiments"]) == found, search
    assert keys(page(site, search="STORM meteo")["arms"]) == ["old"]
    assert page(site, search="cafe", status="archived")["arms"] == []


@pytest.mark.parametrize("digits", [22, 400])
def test_a_search_finds_a_long_number(sqlite_site, digits):
    sqlite_site.create([{"key": "a", "payload": {"parcel": int("7" * digits)}}])
    assert keys(listed(sqlite_site, search="7" * 22)["experiments"]) == ["ad"]


def test_a_search_finds_what_json_escapes(sqlite_site):
    sqlite_site.create([{"key": "a", "payload": 'Say "no"\nto C:\\users'}])
    sqlite_site.create([{"key": "a", "payload": '"Yes",\nnow'}], key="other")
    for search, found in [('"no" c:\\users', ["ad"]), ('"yes", now', ["other"]), ("nnow", [])]:
        assert keys(listed(sqlite_site, search=search)["experiments"]) == found, search


def test_a_search_finds_a_word_that_is_also_the_name_of_a_field(sqlite_site):
    sqlite_site.create([{"key": "a", "payload": {"title": "“Title”: a history"}}])
    sqlite_site.create([{"key": "a", "payload": {"title": "A & B"}}], key="other")
    for search, found in [("title", ["ad"]), ("&", ["other"])]:
        assert keys(listed(sqlite_site, search=search)["experiments"]) == found, search


def test_running_and_recent_experiments_can_come_first_in_pages(site):
    for key in ("m", "z", "ad", "é" * 128):
        site.create(key=key)
        site.service.advance(0.1)
    site.change(status="paused")
    found, query = [], {"order": "recent", "limit": 1}
    while (answer := listed(site, **query))["next"]:
        found += keys(answer["experiments"])
        query["cursor"] = answer["next"]
    assert [*found, *keys(answer["experiments"])] == ["é" * 128, "z", "m", "ad"]
    assert site.http.get("/experiments?order=recent&cursor=m").status_code == 422


def test_the_list_names_the_top_arm(site):
    site.create([{"key": "a", "payload": "Hats"}, "b"], strategy="split")
    site.change(status="finished", winner="a")
    [row] = listed(site, advice=True)["experiments"]
    assert row["top_arm"] == {"key": "a", "payload": "Hats", "share": 1, "state": "collecting"}


@pytest.mark.parametrize("table", ["decisions", "rewards"])
def test_an_exclusion_counts_its_decisions_and_an_export_can_leave_them_out(site, table):
    site.create(sticky=False)
    for user in ("bot", "bot", "ann"):
        site.reward(site.choose(user_id=user))
    exclude(site, user_ids=["bot"])
    exclude(site, user_ids=["nobody"])
    site.choose(user_id="bot")
    assert [rule["decisions"] for rule in ok(site.http.get(PATH))["exclusions"]] == [3, 0]
    assert [row["user_id"] for row in site.export(table=table, excluded=False)] == ["ann"]


def test_an_archived_booking_stays_in_delivery_and_a_past_one_is_refused(site):
    site.create(list(map(str, range(100))))
    site.add_arm("boots", deliver=900, ends_at=site.time(3600))
    site.choose(arms=["boots"])
    site.service.advance(7200)
    site.change_arm("boots", deliver=800)
    archive(site, ["boots"])
    [arm] = ok(site.http.get("/experiments/ad/delivery"))["arms"]
    assert (arm["key"], arm["sold"], arm["delivered"]) == ("boots", 800, 1)
    refusal = site.post("/experiments/ad/arms", key="late", deliver=9, ends_at=site.time(-1))
    assert "is in the past" in ok(refusal, 422)["detail"]
