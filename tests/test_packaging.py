import subprocess
import sys
import zipfile
from pathlib import Path

from benchmarks.rig.processes import Manyarms
from tests.site import ok


def test_a_wheel_built_from_the_sdist_migrates_and_serves(tmp_path, monkeypatch):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", str(tmp_path)]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    where = [sys.executable, "-c", "import manyarms; print(manyarms.__file__)"]
    assert subprocess.check_output(where, text=True).startswith(str(tmp_path))

    with Manyarms(tmp_path) as server, server.client() as http:
        ok(http.post("/experiments", json={"key": "ad", "arms": ["a"]}), 201)
        assert ok(http.post("/choose", json={"experiment": "ad"}))["counted"]
        for page in ("/", "/docs", "/manyarms.js"):
            assert http.get(page).status_code == 200


def test_help_loads_none_of_the_heavy_libraries():
    check = (
        "import sys, manyarms.cli;"
        "print({'numpy', 'fastapi', 'sqlalchemy', 'pydantic', 'httpx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
