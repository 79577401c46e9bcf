import shlex
from random import Random

from typer.testing import CliRunner

from manyarms.cli import app
from tests.guides.pages import Guide

DAY = 86_400
KEY = "one-page-checkout"
RATES = {"three-steps": 0.4, "one-page": 0.44}


def pass_a_day(site, day, random):
    """The guide's 2,000 visitors, in batches."""
    users = [f"{day}-{number}" for number in range(2000)]
    contexts = ({"country": "DE", "device": random.choice(["phone", "desktop"])} for _ in users)
    asked = [
        {"experiment": KEY, "user_id": user, "context": context}
        for user, context in zip(users, contexts, strict=True)
    ]
    events = []
    for user, decision in zip(users, site.batch("/choose", asked), strict=True):
        if random.random() < RATES[decision["arm"]]:
            order = {"user_id": user, "event_id": user, "value": random.lognormvariate(4, 0.5)}
            events += [order | {"metric": metric} for metric in ("purchase", "revenue")]
        elif random.random() < 0.05:
            events.append({"user_id": user, "metric": "error"})
    site.batch("/track", events)
    site.service.advance(DAY)


def test_the_plan_prints_what_the_guide_shows():
    guide = Guide("ab-tests.md")
    _, *arguments = shlex.split(guide.code("sh"))
    assert CliRunner().invoke(app, arguments).output.strip() == guide.code("text").strip()


def test_a_checkout_test_reaches_its_decision(sqlite_site, monkeypatch, patient_clients):
    site, shop, random = sqlite_site, {}, Random(0)
    monkeypatch.setenv("MANYARMS_KEY", site.service.admin_key)
    create, connect, ramp, read, decide = (
        block.content for block in Guide("ab-tests.md", site.service.url).blocks("python")
    )
    exec(create + connect, shop)
    pages = {user: shop["checkout_page"](user, "AT", "phone") for user in range(100)}
    user = next(user for user, page in pages.items() if page == "one-page")
    shop["payment_failed"](user)
    for _ in range(2):
        shop["order_placed"](user, "order-1", 59.9)
    results = shop["client"].results(KEY)
    assert [each.arms[1].reward_sum for each in (results, *results.metrics)] == [1, 59.9, 1]

    pass_a_day(site, 0, random)
    exec(ramp, shop)
    assert site.read(KEY)["traffic"] == 0.5
    assert shop["checkout_page"](user, "AT", "phone") == "one-page"
    for day in range(1, 21):
        pass_a_day(site, day, random)
        exec(read + decide, shop)
        if site.read(KEY)["status"] == "finished":
            break
    assert day >= 6
    assert {each.value for each in shop["results"].segments} == {"phone", "desktop"}
    assert {shop["checkout_page"](each, "DE", "phone") for each in range(20)} == {"one-page"}
    assert shop["checkout_page"](user, "FR", "phone") == "three-steps"
    shop["client"].close()
    site.verify()
