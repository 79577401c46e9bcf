import asyncio
import gc
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import HealthCheck, settings

import manyarms
from benchmarks.rig.postgres import Cluster, find_binaries
from manyarms.testing import Service
from tests.site import Site

ROOT = Path(__file__).parents[1]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    # Containers often turn bytecode off. Then each server process would compile all the source,
    # and each service its migrations.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False


def pytest_collection_finish():
    """As `manyarms serve` does. A walk through all that has been imported takes a test's time."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Under CI a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Skipped under CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def cluster():
    if find_binaries() is None:
        pytest.skip("needs PostgreSQL's server programs (Debian: apt install postgresql)")
    with Cluster("fsync=off") as running:
        yield running


@pytest.fixture
def empty_postgres_url(cluster):
    with cluster.database() as url:
        yield url


@pytest.fixture
def empty_sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'manyarms.db'}"


@pytest.fixture(scope="session")
def _migrated_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("migrated") / "manyarms.db"
    with Service(database_url=f"sqlite:///{path}"):
        return path


@pytest.fixture(scope="session")
def _migrated_database(cluster):
    with Service(database_url=(url := cluster.new_database())):
        return url


@pytest.fixture
def sqlite_url(_migrated_file, tmp_path):
    """Of a migrated database, like `postgres_url`: migrating is most of a service's start."""
    return f"sqlite:///{shutil.copy(_migrated_file, tmp_path)}"


@pytest.fixture
def postgres_url(cluster, _migrated_database):
    with cluster.database(copy_of=_migrated_database) as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return request.getfixturevalue(f"{request.param}_url")


class ProductionService(Service):
    """Without a seed, which changes how the engine caches, and reached through its socket."""

    def __init__(self, **settings):
        super().__init__(seed=None, **settings)

    def client(self, key=None):
        headers = {"authorization": f"Bearer {key or self.admin_key}"}
        options = {"timeout": 60, "verify": False, "trust_env": False}
        client = httpx.Client(base_url=self.url, headers=headers, **options)
        self._cleanup.callback(client.close)
        return client


@pytest.fixture
def _service_class(request):
    return ProductionService if request.node.get_closest_marker("as_in_production") else Service


@pytest.fixture
def site(database_url, _service_class):
    """A service on each database in turn."""
    with Site(_service_class(database_url=database_url)) as running:
        yield running


@pytest.fixture
def sqlite_site(_migrated_file, tmp_path_factory, _service_class):
    """For what never reaches the database, or is the same whichever it is."""
    path = shutil.copy(_migrated_file, tmp_path_factory.mktemp("site"))
    with Site(_service_class(database_url=f"sqlite:///{path}")) as running:
        yield running


@pytest.fixture
def still_clock(monkeypatch):
    """A slow machine would make rewards late, which changes the odds and so all later draws."""
    monkeypatch.setattr("manyarms.testing.time", SimpleNamespace(time=lambda: 1.8e9))


@pytest.fixture(scope="session")
def _chromium():
    """Playwright's browser and its event loop. The headless shell opens a tab far more quickly."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("needs Chromium on the PATH (Debian: apt install chromium-headless-shell)")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        loop = asyncio.get_running_loop()
        yield playwright.chromium.launch(executable_path=path), loop
        asyncio._set_running_loop(loop)


@pytest.fixture(scope="module")
def browser(_chromium):
    """Playwright leaves its loop marked as running, which would fail other modules' asyncio.run."""
    browser, loop = _chromium
    asyncio._set_running_loop(loop)
    yield browser
    asyncio._set_running_loop(None)


@pytest.fixture
def page(browser):
    """A person's tab: left to itself, headless Chromium says that it is a crawler."""
    person = f"Mozilla/5.0 (X11; Linux x86_64) Chrome/{browser.version} Safari/537.36"
    with browser.new_context(user_agent=person) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


@pytest.fixture
def patient_clients(monkeypatch):
    """For code that runs as users would paste it. A busy machine can take over a second."""
    monkeypatch.setitem(manyarms.Client.__init__.__kwdefaults__, "timeout", 60)


@pytest.fixture(scope="session")
def npx():
    """Runs a program of package.json, and returns what it printed."""
    programs = ROOT / "node_modules/.bin"
    if not programs.exists():
        pytest.skip("needs the packages of package.json (npm ci)")

    @cache
    def run(program, *arguments):
        command = [programs / program, *arguments]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
