"""hss as users install it: in an environment of its own, run in a folder outside the checkout."""

import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from hss_assets_tests.support.browser import chromium
from hss_assets_tests.support.daemon import hss_up
from hss_assets_tests.support.site import Site
from hss_assets_tests.viewer.pages import drawn

pytestmark = pytest.mark.long

ROOT = Path(__file__).resolve().parents[1]
PINNED = ("--constraint", "constraints.txt")
# Much is imported only where it is used, so the demo alone would not show a missing dependency.
IMPORT_ALL = """
import importlib, pathlib, hss_assets

root = pathlib.Path(hss_assets.__file__).parent
for file in root.rglob("[!_]*.py"):
    importlib.import_module(".".join(file.relative_to(root.parent).with_suffix("").parts))
"""
# As on a machine that has no grid installed.
OWN_GEOID = """
import numpy
from hss_assets.geo import heights, settings
from hss_assets.settings import load_settings

settings.grid_folders = lambda environment: []
grid = settings.find_geoid_grid(load_settings("data", {}))
print(heights.geoid_heights_m(grid, numpy.array([9.0]), numpy.array([48.75]))[0])
"""


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], cwd=ROOT, check=True)


class Installed(Site):
    def __init__(self, folder, *requirements):
        super().__init__(folder / "empty" / "data")
        self.data.rmdir()
        self.bin = folder / "environment" / "bin"
        uv("venv", "--python", sys.executable, self.bin.parent)
        uv("pip", "install", "--python", self.bin / "python", *requirements)
        # Empty is as good as unset: hss uses ./data, and modules are compiled at first use.
        self.variables |= {"HSS_DATA": "", "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}

    def command(self, *arguments):
        return [str(self.bin / "hss"), *map(str, arguments)]


def run_the_demo(site, monkeypatch):
    monkeypatch.chdir(site.data.parent)
    subprocess.run([site.bin / "python", "-c", IMPORT_ALL], env=site.environment, check=True)
    assert site.hss("init", "--demo").returncode == 0
    synced = site.hss("sync", "--json")
    assert synced.returncode == 0, synced.stderr
    flows = {run["flow"] for run in json.loads(synced.stdout)["runs"]}
    assert flows >= {"bim", "publish", "city", "measurements", "site"}
    geoid = subprocess.check_output([site.bin / "python", "-c", OWN_GEOID], env=site.environment)
    assert float(geoid) == pytest.approx(48.65, abs=0.01)
    assert subprocess.run([site.bin / "c2t", "-version"], capture_output=True, check=False).returncode == 0
    with hss_up(site) as up:
        for path in ("/", "/usage", "/viewer/map/main.js"):
            assert httpx.get(up.url + path).status_code == 200
        assert httpx.get(f"{up.url}/files/office/tileset.json").json()["asset"]["version"] == "1.1"
        assets = up.ask("{ assetNodes { assetKey { path } } }")
        assert {"assetKey": {"path": ["bim", "archive"]}} in assets
        cesium = httpx.get(f"{up.url}/viewer/config.json").json()["cesium_url"]
        assert httpx.get(f"{up.url}/{cesium}LICENSE.md").status_code == 200
        # This browser reaches nothing but 127.0.0.1.
        with chromium() as browser:
            page, tiles = browser.new_page(), []
            page.on(
                "response", lambda reply: reply.ok and reply.url.endswith(".glb") and tiles.append(reply.url)
            )
            page.goto(up.url)
            drawn(page)
            assert tiles
        assert up.stop() == (0, [])


def test_a_wheel_builds_the_demo_and_shows_its_map_with_no_network(tmp_path, monkeypatch):
    uv("build", "--wheel", "--out-dir", tmp_path)
    run_the_demo(Installed(tmp_path, *PINNED, next(tmp_path.glob("*.whl"))), monkeypatch)


def test_so_does_an_install_from_git(tmp_path, monkeypatch):
    run_the_demo(Installed(tmp_path, *PINNED, f"git+{ROOT.as_uri()}"), monkeypatch)


def test_the_oldest_dagster_that_is_allowed_runs_the_demo_and_the_tests_of_its_use(tmp_path, monkeypatch):
    oldest = re.findall(r'"(dagster[\w-]*)>=([\d.]+)', (ROOT / "pyproject.toml").read_text())
    others = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if "dagster" not in line]
    (pins := tmp_path / "pins.txt").write_text("\n".join([*others, *map("==".join, oldest)]))
    site = Installed(tmp_path, "--constraint", pins, ".[test]")
    tests = [f"hss_assets_tests/{name}" for name in ("defs", "runtime", "operations/test_housekeeping.py")]
    subprocess.run([site.bin / "pytest", "-q", "-p", "no:cacheprovider", *tests], cwd=ROOT, check=True)
    run_the_demo(site, monkeypatch)
