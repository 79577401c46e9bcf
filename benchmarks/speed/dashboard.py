"""Times the dashboard's pages in Chromium."""

import shutil
import statistics
import time
from collections.abc import Callable, Mapping
from random import Random

from playwright.sync_api import Page, sync_playwright

from manyarms import Client
from manyarms.testing import Service

NewUrls = Mapping[str, Callable[[], str] | None]
"""For each kind of database, a way to get an empty one; None for the default."""

HOURS = 24
DECISIONS_PER_HOUR = 1000
EXPERIMENTS = 10_000
LOADS = 5
PAGES = {"list": "#/", "5 arms": "#experiment=5", "1,000 arms": "#experiment=1000"}

TIME_TO_DRAW = """
    new MutationObserver(() => {
      if (document.querySelector("tbody")) window.drawn ??= performance.now();
    }).observe(document, { childList: true, subtree: true });
"""
TIME_TO_REFRESH = """async () => {
    const { refresh } = await import("./dashboard/live.js");
    const started = performance.now();
    await refresh();
    return performance.now() - started;
}"""


def populate(service: Service, client: Client) -> None:
    random = Random(0)
    for number in range(EXPERIMENTS - 2):
        client.create_experiment(f"other-{number}", ["a", "b"])
    for size in (5, 1000):
        client.create_experiment(size, range(size))
    for _ in range(HOURS):
        for size in (5, 1000):
            decisions = client.choose_batch([{"experiment": size}] * DECISIONS_PER_HOUR)
            clicked = random.sample(decisions, len(decisions) // 20)
            client.reward_batch({"decision_id": each.decision_id, "reward": 1} for each in clicked)
        service.advance(3600)


def measure(page: Page, url: str) -> tuple[float, float, float]:
    """Milliseconds to load, to refresh, and of the service's CPU for a refresh."""
    page.goto("about:blank")
    page.goto(url)
    page.wait_for_selector("tbody")
    started = time.process_time()
    refresh = page.evaluate(TIME_TO_REFRESH)
    cpu = 1000 * (time.process_time() - started)
    return page.evaluate("drawn"), refresh, cpu


def main(new_urls: NewUrls) -> None:
    for database, new_url in new_urls.items():
        print(f"The dashboard on {database}:")
        time_pages(Service(database_url=new_url()) if new_url else Service())


def time_pages(service: Service) -> None:
    with service, Client(service.url, service.admin_key) as client:
        populate(service, client)
        with sync_playwright() as playwright:
            browser = shutil.which("chromium-headless-shell") or shutil.which("chromium")
            page = playwright.chromium.launch(executable_path=browser).new_page()
            page.add_init_script(TIME_TO_DRAW)
            print(
                f"First visit: {measure(page, f'{service.url}/#key={service.admin_key}')[0]:.0f} ms"
            )
            for title, place in PAGES.items():
                runs = [measure(page, f"{service.url}/{place}") for _ in range(LOADS)]
                load, refresh, cpu = map(statistics.median, zip(*runs, strict=True))
                print(f"{title}: load {load:.0f} ms, refresh {refresh:.0f} ms, CPU {cpu:.0f} ms")
