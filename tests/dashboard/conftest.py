import pytest

from tests.dashboard.tab import Tab


@pytest.fixture
def site(sqlite_site):
    return sqlite_site


@pytest.fixture(scope="module")
def shared_page(browser):
    """A new tab takes as long as a test. Each service is an origin of its own anyway."""
    with browser.new_context(user_agent="Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0") as context:
        context.set_default_timeout(60_000)
        context.clock.install()
        yield context.new_page()


@pytest.fixture
def page(site, shared_page):
    """A fault in a script, or a breach of the content security policy, fails the test."""
    page, faults = shared_page, []

    def note(event):
        if isinstance(event, Exception) or "Content Security" in event.text:
            faults.append(event)

    page.on("pageerror", note)
    page.on("console", note)
    page.set_viewport_size({"width": 1280, "height": 720})
    yield page
    page.remove_listener("pageerror", note)
    page.remove_listener("console", note)
    page.unroute_all(behavior="wait")
    page.context.clear_cookies()
    assert not faults


@pytest.fixture
def tab(site, page):
    return Tab(page, site.service)
