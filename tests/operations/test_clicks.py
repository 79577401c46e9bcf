"""Clicks that are waiting out an outage when their process is stopped or killed."""

import shutil

import pytest

from benchmarks.rig.postgres import Cluster
from benchmarks.rig.processes import Manyarms, wait_until
from tests.site import BROWSER, Site


@pytest.fixture(scope="module")
def victim(cluster):
    with Cluster("fsync=off") as running:
        yield running


@pytest.fixture
def shop(victim, tmp_path, started):
    """A real process, and 50 links that it has issued."""
    (tmp_path / "data").mkdir()
    server = Manyarms(tmp_path / "data", database_url=victim.new_database(), patience_seconds=1)
    server.log = tmp_path / "log"
    site = Site(started(server))
    site.http = started(server.client())
    site.create([{"key": "a", "payload": {"url": "https://shop.example"}}])
    site.links = [f"/click/{each['decision_id']}" for each in site.choose_many(50)]
    return site


def click_all(shop):
    for link in shop.links:
        assert shop.http.get(link, headers={"user-agent": BROWSER}).status_code == 302


@pytest.mark.parametrize(("cause", "end"), [(Cluster.stopped, "kill"), (Cluster.frozen, "stop")])
def test_clicks_outlast_a_stop_or_a_kill_during_an_outage(victim, shop, tmp_path, cause, end):
    with cause(victim):
        click_all(shop)
        wait_until(lambda: any((tmp_path / "data").iterdir()), "a file")
        [file] = (tmp_path / "data").iterdir()
        wait_until(lambda: len(file.read_text().split()) == 50, "the spool")
        getattr(shop.service, end)()
    log = shop.service.log.read_text()
    assert ("50 clicks wait in" in log) == (end == "stop")
    assert not any(link.removeprefix("/click/") in log for link in shop.links)
    shop.service.start()
    wait_until(lambda: shop.counters() == {"a": (50, 1)}, "the clicks")
    wait_until(lambda: not any((tmp_path / "data").iterdir()), "the file to go")


def test_clicks_that_cannot_be_kept_are_logged_as_lost(victim, shop, tmp_path):
    with victim.stopped():
        click_all(shop)
        shutil.rmtree(tmp_path / "data")
        shop.service.stop()
    assert "50 clicks are lost" in shop.service.log.read_text()
