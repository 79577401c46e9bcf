import runpy
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from benchmarks.rig.processes import Manyarms
from tests.site import ok

ROOT = Path(__file__).parents[1]
CLIENT = ROOT / "service/manyarms/client"


def install(project, folder):
    """Builds a wheel by way of the sdist, unpacks it, and names the packages in it."""
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", str(folder)]
    subprocess.run(build, cwd=project, check=True, capture_output=True)
    [wheel] = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "installed")
    return [each.name for each in (folder / "installed").iterdir() if each.suffix != ".dist-info"]


def test_a_wheel_built_from_the_sdist_migrates_and_serves(tmp_path, monkeypatch):
    assert install(ROOT, tmp_path) == ["manyarms"]
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    where = [sys.executable, "-c", "import manyarms; print(manyarms.__file__)"]
    assert subprocess.check_output(where, text=True).startswith(str(tmp_path))

    with Manyarms(tmp_path) as server, server.client() as http:
        ok(http.post("/experiments", json={"key": "ad", "arms": ["a"]}), 201)
        assert ok(http.post("/choose", json={"experiment": "ad"}))["counted"]
        for page in ("/", "/docs", "/manyarms.js"):
            assert http.get(page).status_code == 200


def test_the_client_works_alone(tmp_path, manyarms_service):
    assert install(CLIENT, tmp_path) == ["manyarms_client"]
    program = """
import sys
sys.modules.update(dict.fromkeys(["manyarms", "fastapi", "uvicorn", "numpy", "scipy"]))
import manyarms_client
with manyarms_client.Client(*sys.argv[1:], timeout=60) as client:
    client.create_experiment("ad", ["a"])
    client.reward(client.choose("ad"))
    print(client.results("ad").arms[0].q)
"""
    command = [sys.executable, "-c", program, manyarms_service.url, manyarms_service.admin_key]
    assert subprocess.check_output(command, cwd=tmp_path / "installed", text=True) == "1.0\n"


def test_the_client_asks_for_nothing_that_the_service_does_not():
    service, client = (
        tomllib.loads((each / "pyproject.toml").read_text())["project"] for each in (ROOT, CLIENT)
    )
    assert client["version"] == service["version"]
    assert set(client["dependencies"]) < set(service["dependencies"])


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"python_version_tuple": ("3", "9", "6")}, "Python 3.11 or later"),
        ({"system": "Darwin", "machine": "x86_64"}, "Intel Macs"),
    ],
)
def test_an_unsupported_platform_is_named(monkeypatch, facts, message):
    for name, value in facts.items():
        monkeypatch.setattr(f"platform.{name}", lambda value=value: value)
    with pytest.raises(SystemExit, match=message):
        runpy.run_path(str(ROOT / "scripts/check_platform.py"))


def test_make_leaves_nothing_behind_when_python_is_refused(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/check_platform.py").write_text("raise SystemExit('Too old')")
    make = ["make", "serve", f"PYTHON={sys.executable}"]
    assert "Too old" in subprocess.run(make, cwd=tmp_path, capture_output=True, text=True).stderr
    assert not (tmp_path / ".venv").exists()


def test_help_loads_none_of_the_heavy_libraries():
    check = (
        "import sys, manyarms.cli;"
        "print({'numpy', 'fastapi', 'sqlalchemy', 'pydantic', 'httpx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
