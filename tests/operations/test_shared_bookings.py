from collections import Counter

from benchmarks.ads.campaign import Campaign
from tests.operations.tools import assert_verified, count, sql
from tests.site import at_once, ok


def test_replicas_never_pass_a_booking(replicas, postgres_url):
    one = replicas[0]
    one.create(["house", {"key": "paid", "deliver": 20, "ends_at": one.time(3000)}])
    for site in replicas:
        site.service.advance(2900)

    def visit(number):
        for decision in replicas[number % 2].rank(2, defer=number % 3 > 0):
            ok(replicas[number // 2 % 2].post("/seen", decision_id=decision["decision_id"]))

    at_once(visit, 120)
    # A replica may have held back, for a place that it did not yet know was taken up.
    for site in replicas:
        site.counters()
        site.service.advance(90)
    at_once(visit, 40)
    assert one.counters("n")["paid"] == (20,)
    assert_verified(postgres_url)


def test_replicas_keep_one_pace(replicas):
    rates = {"house": [0.03], "paid": [0.01]}
    campaign = Campaign([site.service for site in replicas], rates, 3000, seen_share=0.5)
    campaign.create(["house", campaign.booking("paid", 800, 2)])
    campaign.run(48)
    assert 0.98 * 800 <= campaign.by_hour("paid").sum() <= 800
    assert campaign.worst_day("paid", 800, 2) < 0.15


def test_replicas_never_pass_a_frequency_cap(replicas):
    replicas[0].create(["house", {"key": "paid", "max_per_user": {"count": 3, "seconds": 3600}}])
    pages = at_once(lambda number: replicas[number % 2].rank(2, user_id=number % 5), 100)
    paid = Counter(number % 5 for number, page in enumerate(pages) if len(page) == 2)
    assert paid == dict.fromkeys(range(5), 3)


def test_a_user_has_one_small_row_until_their_showings_no_longer_count(database_url, serve):
    site = serve(database_url)
    site.create([{"key": "paid", "max_per_user": {"count": 2, "seconds": 60}}])
    for _ in range(20):
        site.service.advance(40)
        site.choose(user_id="u")
    [[size]] = sql(database_url, "SELECT length(showings) FROM frequencies")
    assert size < 50
    site.service.advance(3600)
    assert count(database_url, "frequencies") == 0
