import csv
import re
from datetime import date, timedelta

import pytest

import manyarms
from benchmarks.ads.campaign import DAY, HOUR, Campaign
from tests.site import ok, refused

pytestmark = pytest.mark.usefixtures("still_clock")

RATES = {"house": [0.03] * 4, "paid": [0.02] * 4, "other": [0.02] * 4}


def get(site, report, **query):
    return ok(site.http.get(f"/experiments/ad/{report}", params=query))


def shortfalls(site, **query):
    found = get(site, "results", **query)["warnings"]
    return [each["message"] for each in found if each["code"] == "booking_shortfall"]


def expected_in(message):
    return int(re.search(r"([\d,]+) of the", message)[1].replace(",", ""))


def test_the_report_goes_by_the_experiments_days(site):
    """The clock stands at 13:45 in Kathmandu."""
    paid = {"key": "paid", "tags": ["acme"]}
    site.create(["house", paid], time_zone="Asia/Kathmandu")
    site.play("paid", 1)
    site.service.advance(HOUR)
    site.change_arm("paid", deliver=4800, starts_at=site.time(0), ends_at=site.time(2 * DAY))
    site.service.advance(9 * HOUR + 14 * 60)
    for reward in (1, 0):
        site.play("paid", reward)
    site.choose(arms=["paid"], defer=True)
    site.service.advance(120)
    site.play("paid", 1)
    report = get(site, "delivery")
    [arm] = report["arms"]
    assert (report["time_zone"], arm["sold"], arm["delivered"]) == ("Asia/Kathmandu", 4800, 4)
    assert [tuple(day.values()) for day in arm["days"]] == [
        ("2027-01-15", 925, 3, 2, 2 / 3, 1),
        ("2027-01-16", 2400, 1, 1, 1, 0),
        ("2027-01-17", 1475, 0, 0, None, 0),
    ]
    [later] = get(site, "delivery", **{"from": site.time(0), "to": site.time(1)})["arms"]
    assert (later["delivered"], len(later["days"])) == (1, 1)
    site.verify()
    ok(site.post("/experiments/ad/reset"))
    [arm] = get(site, "delivery")["arms"]
    assert (arm["delivered"], arm["earlier"], arm["reward_sum"]) == (4, 1, 0)


def test_a_tag_narrows_every_report(site):
    arms = [{"key": "=a", "tags": ["acme", "q1"]}, {"key": "b", "tags": ["zeta"]}]
    site.create(["house", *arms], context=["country"], metrics=[{"key": "order"}])
    site.service.advance(1)
    for arm in ("house", "=a", "=a", "b"):
        site.play(arm, 1)
    results = get(site, "results", tag="acme", by="country")
    for part in (results, results["metrics"][0], results["segments"][0]):
        assert [arm["key"] for arm in part["arms"]] == ["=a"]
    [point] = get(site, "timeseries", tag="acme")["points"]
    assert (point["arm"], point["share"]) == ("=a", 0.5)
    for table in ("decisions", "rewards"):
        assert [row["arm"] for row in site.export(tag="acme", table=table)] == ["=a", "=a"]
    text = site.http.get("/experiments/ad/export?table=delivery&tag=acme").text
    assert list(csv.reader(text.splitlines())) == [
        ["arm", "date", "sold", "planned", "delivered", "reward_sum", "q", "earlier"],
        ["'=a", "2027-01-15", "", "", "2", "2.0", "1.0", "0"],
    ]
    for report, rows in (("results", "arms"), ("timeseries", "points"), ("delivery", "arms")):
        assert get(site, report, tag="nobody")[rows] == []


def test_an_archived_arm_stays_in_its_advertisers_report(site):
    paid = {"key": "paid", "tags": ["100% café"], "deliver": 900, "ends_at": site.time(HOUR)}
    site.create([*map(str, range(100)), paid])
    site.play("paid", 1)
    site.change_arm("paid", status="archived")
    site.restart()
    [arm] = get(site, "delivery", tag="100% café")["arms"]
    assert (arm["sold"], arm["delivered"], arm["expected"]) == (900, 1, 1)
    assert len(site.export(tag="100% café")) == 1


def test_a_far_end_is_cut_off_or_refused(sqlite_site):
    sqlite_site.create(["house", {"key": "paid", "deliver": 9, "ends_at": "8000-01-01T00:00:00Z"}])
    with manyarms.Client(sqlite_site.service.url, sqlite_site.service.admin_key, timeout=60) as api:
        [arm] = api.delivery("ad").arms
    assert arm.days[-1].date == date(2027, 1, 15) + timedelta(366)
    response = sqlite_site.http.get("/experiments/ad/delivery?to=7000-01-01T00:00:00Z")
    assert "shorter range" in refused(response, 422, "invalid_request")


def test_a_booking_that_can_be_met_raises_no_warning_even_at_night(sqlite_site):
    campaign = Campaign([sqlite_site.service], RATES, 1000)
    campaign.create(["house", campaign.booking("paid", 5000, 10)])
    for _ in range(10):
        assert not shortfalls(sqlite_site)
        campaign.run(3)


def test_oversold_bookings_are_warned_of_on_the_first_day(sqlite_site):
    campaign = Campaign([sqlite_site.service], RATES, 1000)
    paid = campaign.booking("paid", 15_000, 10) | {"tags": ["acme"]}
    campaign.create(["house", paid, campaign.booking("other", 5000, 10)])
    campaign.run(24)
    messages = shortfalls(sqlite_site)
    assert list(map(expected_in, messages)) == pytest.approx([7500, 2500], rel=0.1)
    assert "too little traffic" in messages[0]
    assert shortfalls(sqlite_site, tag="acme") == messages[:1]


def test_a_booking_that_too_few_can_get_is_warned_of(sqlite_site):
    campaign = Campaign([sqlite_site.service], RATES, 1000)
    paid = campaign.booking("paid", 5000, 10) | {"targeting": {"audience": [0]}}
    campaign.create(["house", paid, campaign.booking("other", 1000, 10)])
    campaign.run(24)
    for _ in range(3):
        [message] = shortfalls(sqlite_site)
        assert expected_in(message) == pytest.approx(2500, rel=0.2)
        assert "`targeting`" in message
        assert "`max_per_user`" not in message
        campaign.run(2)


@pytest.mark.parametrize(
    ("terms", "settings", "expected", "cause"),
    [
        ({"status": "paused"}, {}, 0, "arm is paused"),
        ({"max_decisions": 300}, {}, 300, "cap"),
        ({"max_decisions_per_day": 20}, {}, 200, "cap"),
        ({}, {"ends_at": "2027-01-20T08:00:00Z"}, 500, "comes first"),
    ],
)
def test_terms_that_rule_a_booking_out_are_warned_of_at_once(
    sqlite_site, terms, settings, expected, cause
):
    paid = {"key": "paid", "deliver": 1000, "ends_at": sqlite_site.time(10 * DAY), **terms}
    sqlite_site.create(["house", paid], **settings)
    [message] = shortfalls(sqlite_site)
    assert (expected_in(message), cause in message) == (expected, True)


def test_a_future_booking_expects_only_the_decisions_that_get_seen(sqlite_site):
    site = sqlite_site
    dates = {"starts_at": site.time(3 * DAY), "ends_at": site.time(4 * DAY)}
    site.create(["house", {"key": "paid", "deliver": 400, **dates}])
    for _ in range(30):
        shown = site.choose_many(20, defer=True)[::2]
        site.batch("/seen", [{"decision_id": each["decision_id"]} for each in shown])
        site.service.advance(HOUR)
    [arm] = get(site, "delivery")["arms"]
    [message] = shortfalls(site)
    assert arm["expected"] == expected_in(message) == pytest.approx(240, rel=0.03)


def test_booking_an_arm_again_keeps_what_it_has_delivered(sqlite_site):
    site = sqlite_site
    dates = {"starts_at": site.time(0), "ends_at": site.time(HOUR)}
    site.create(["house", {"key": "paid", "deliver": 900, **dates}])
    site.play("paid", 1)
    site.service.advance(20 * DAY)
    site.change_arm("paid", deliver=600, starts_at=site.time(0), ends_at=site.time(HOUR))
    site.play("paid", 0)
    assert [row["reward_sum"] for row in site.export(table="delivery")] == [1, 0]
    for _ in range(2):
        assert [
            (row["date"], row["sold"], row["planned"], row["delivered"], row["earlier"])
            for row in site.export(table="delivery")
        ] == [("2027-01-15", None, None, 1, 1), ("2027-02-04", 600, 600, 1, 0)]
        site.verify()
        ok(site.post("/experiments/ad/reset"))


def test_a_booking_that_was_crowded_out_is_expected_to_catch_up(sqlite_site):
    campaign = Campaign([sqlite_site.service], RATES, 1000)
    campaign.create(
        ["house", campaign.booking("paid", 1500, 4), campaign.booking("other", 20_000, 2)]
    )
    campaign.run(2 * 24 + 8)
    assert not shortfalls(sqlite_site)
    assert get(sqlite_site, "delivery")["arms"][0]["expected"] == 1500
    campaign.run(40)
    assert campaign.by_hour("paid").sum() >= 0.98 * 1500


def test_plain_dates_select_the_experiments_own_days(sqlite_site):
    site = sqlite_site
    paid = {"key": "paid", "deliver": 900, "ends_at": site.time(9 * DAY)}
    site.create(["house", paid], time_zone="America/New_York")
    days = {"from": "2027-01-17", "to": "2027-01-18"}
    assert [row["date"] for row in site.export(table="delivery", **days)] == [*days.values()]
    with manyarms.Client(site.service.url, site.service.admin_key, timeout=60) as api:
        [arm] = api.delivery("ad", start="2027-01-17", end="2027-01-17").arms
    assert [day.date for day in arm.days] == [date(2027, 1, 17)]
    for query, cause in {
        "delivery?from=2027-01-18&to=2027-01-17": "is after",
        "delivery?from=2027-02-30": "out of range",
        "delivery?to=9999-12-31": "year",
        "delivery?from=2027-01-17T00:00:00": "no time zone",
        "export?from=2027-01-17": "time zone",
    }.items():
        assert cause in refused(site.http.get(f"/experiments/ad/{query}"), 422, "invalid_request")
