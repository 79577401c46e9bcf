import pytest
from playwright.sync_api import expect

from benchmarks.rig.receiver import Receiver
from manyarms.testing import Service
from tests.site import Site


@pytest.fixture
def site():
    with Receiver() as receiver, Site(Service(**receiver.settings)) as running:
        receiver.status = 404
        yield running


def test_the_keys_page_says_why_a_webhook_is_waiting(site, tab):
    site.create()
    site.change(status="finished", winner="a")
    site.service.advance(1)
    tab.open(keys="")
    expect(tab.cells("Last failure", "Webhooks")).to_have_text("The receiver answered 404.")
