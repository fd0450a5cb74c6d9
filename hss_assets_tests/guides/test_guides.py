"""Each guide's commands, run as they are printed. A `text` block is what the commands above it must print."""

import csv
import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from pytest import approx
from python_calamine import CalamineWorkbook

from hss_assets.cli import c2t, main
from hss_assets_tests.support import needs
from hss_assets_tests.support.http import serving
from hss_assets_tests.support.site import Site

GUIDES = needs.ROOT / "docs/guides"
ADDRESS = "http://127.0.0.1:8001"
# A here-document, or a line with those that an open quote or a pipe joins to it.
COMMAND = re.compile(
    r"""[^\n]*<<'EOF'\n.*?\nEOF$|(?:"[^"]*"|'[^']*'|\|\n|[^\n])+""", re.DOTALL | re.MULTILINE
)


class Reader:
    """Types into Bash, in a checkout. hss and c2t run in this process, which saves their many starts."""

    def __init__(self, monkeypatch, capfd, servers):
        self.monkeypatch, self.capfd, self.servers = monkeypatch, capfd, servers
        self.url = ADDRESS
        self.failed = []

    @property
    def site(self):
        return Site(Path(os.environ["HSS_DATA"]))

    def follow(self, name, until=None):
        """Yields at the heading `until`, and at the end."""
        page = (GUIDES / name).read_text()
        for part in page.split(f"\n## {until}") if until else [page]:
            for language, code in re.findall(r"^```(\w*)\n(.*?)^```", part, re.DOTALL | re.MULTILINE):
                if language == "sh":
                    printed = "".join(map(self.enter, COMMAND.findall(code)))
                    continue
                for line in code.splitlines():
                    pattern = r" +".join(".*" if word == "…" else re.escape(word) for word in line.split())
                    assert re.search(rf"^ *{pattern} *$", printed, re.MULTILINE), f"{line}\n\n{printed}"
            yield self.site

    def enter(self, command):
        program = command.split()[0]
        if program not in ("hss", "c2t", "export", "cd", "kill"):
            return bash(command.replace(ADDRESS, self.url))
        words = bash(f"printf '%s\\0' {command.removesuffix('&')}").split("\0")[1:-1]
        if program == "export":
            for word in words:
                self.monkeypatch.setenv(*word.split("=", 1))
        elif program == "cd":
            self.monkeypatch.chdir(*words)
        elif program == "kill":
            self.servers.close()
        elif words == ["serve", "--port", "8001"]:
            self.url = self.servers.enter_context(serving(self.site))
        elif (main if program == "hss" else c2t).main(words):
            self.failed.append(command)
        return "".join(self.capfd.readouterr())

    def get(self, path):
        return httpx.get(self.url + path, timeout=60).raise_for_status()


def bash(command):
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", command], capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout + "\n" * bool(done.stdout and "\0" not in done.stdout)


def sheet(path):
    return CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()


@pytest.fixture
def reader(tmp_path, monkeypatch, capfd):
    checkout = tmp_path / "checkout"
    checkout.mkdir()
    for name in ("data", "docs"):
        (checkout / name).symlink_to(needs.ROOT / name)
    monkeypatch.chdir(checkout)
    for name, value in {"HOME": str(tmp_path), "HSS_SETTLE_SECONDS": "0", "HSS_WORKERS": "1"}.items():
        monkeypatch.setenv(name, value)
    with ExitStack() as servers:
        yield Reader(monkeypatch, capfd, servers)


def test_receive_check_and_publish_a_model(reader):
    needs.program("curl")
    steps = reader.follow("model.md", until="7.")
    history = "SELECT state, is_published FROM revisions ORDER BY revision"
    power = "SELECT sum(value::DOUBLE) FROM element_properties WHERE name = 'RatedPower_kW'"

    site = next(steps)
    assert site.sql(history) == [("built", False), ("held", False), ("built", True)]
    assert site.sql(power) == [(15 + 15 + 22,)]
    assert "root" in reader.get("/files/pumps/tileset.json").json()
    features = reader.get("/ogc/wfs/pumps?request=GetFeature&typeNames=features&outputFormat=json").json()
    assert [one["properties"]["Class"] for one in features["features"]].count("IfcPump") == 3
    assert (site.data / "outbox/pumps.zip").is_file()

    next(steps)
    assert site.sql(history) == [("built", True), ("held", False), ("built", False)]
    assert site.sql(power) == [(3 * 15,)]
    assert reader.failed == ["hss sync"]


def test_from_suppliers_files_to_the_annual_report(reader):
    (site,) = reader.follow("energy.md")
    assert reader.failed == []

    # E1 draws 200 kWh a day and E2 100. The gas bills are a line in the degree days, less a tenth in 2025.
    with (GUIDES / "suppliers/gas-co/bills.csv").open() as file:
        m3 = sum(int(row["Volume (m3)"]) for row in csv.DictReader(file) if row["From"].endswith("2025"))
    own, shared, gas = 365 * (200 * 0.25 + 0.6), 365 * (100 * 0.25 + 0.6), m3 * 11.1
    query = """SELECT name, carrier, energy_kwh, cost, carbon_kg, weather_adjusted_change
        FROM building_years WHERE year = 2025 AND is_whole ORDER BY ALL"""
    assert site.sql(query) == [
        approx(("Primary school", "electricity", 365 * 70, 0.7 * shared, 365 * 70 * 0.207, 0), abs=0.002),
        approx(("Town hall", "electricity", 365 * 230, own + 0.3 * shared, 365 * 230 * 0.207, 0), abs=0.002),
        approx(("Town hall", "gas", gas, m3 * 0.8, gas * 0.183, -0.1), abs=0.002),
    ]
    assert site.sql("FROM energy_notes WHERE year = 2025 AND topic = 'missing'") == []
    page = (site.data / "energy-2025.html").read_text()
    assert (f"{365 * 300 + gas:,.0f}" in page, "+5.0" in page) == (True, True)
    assert page == (site.data / "var/derived/energy/reports/energy-2025.html").read_text()
    assert sheet(site.data / "energy-2025.xlsx")
    assert reader.get("/api/v1/site/report?year=2025&format=html").text == page


def test_from_city_tiles_to_heat_demand(reader):
    (site,) = reader.follow("city.md")
    assert reader.failed == []

    # The house is 7 m by 10 m, with eaves at 5.7 m and a rise of 3.4 m. The flats are 11 by 24 by 11.8 m.
    gable = 10 * (5.7 + 3.4 / 2)
    roof, wall, area = 11 * 24, 2 * (11 + 24) * 11.8, 0.85 * 4 * 11 * 24
    query = """SELECT solid_volume, area_total_wall, area_party_wall FROM building_features
        WHERE object_id IN ('DEMO_north_05', 'DEMO_north_06') ORDER BY object_id"""
    assert site.sql(query) == [
        approx((7 * gable, 2 * 7 * 5.7 + gable, gable)),
        approx((roof * 11.8, wall, 0)),
    ]

    # TABULA's seasonal method, by hand. The type has 858 m² of wall, 163 m² of window and 2 m² of door.
    share = wall / (858 + 163 + 2)
    fabric = roof * (1.1 + 0.5 * 1.0) + share * (858 * 1.3 + 163 * 2.8 + 2 * 3.0)
    transmission = (fabric + 0.1 * (2 * roof + wall)) / area
    transfer = transmission + 0.34 * (0.4 + 0.2) * 2.5
    loss = transfer * 0.024 * 215 * (20 - 4.5) * (0.9 - 0.1 * (transmission - 1) / 3)
    sun = share * 163 / 4 * (260 + 390 + 230 + 125) * 0.6 * (1 - 0.3) * 0.9 * 0.75
    gain = sun / area + 0.024 * 215 * 3
    ratio, inertia = gain / loss, 0.8 + 45 / transfer / 30
    need = loss - gain * (1 - ratio**inertia) / (1 - ratio ** (inertia + 1))

    header, *rows = sheet(site.data / "ranking.xlsx")
    first = dict(zip(header, rows[0], strict=True))
    assert (len(rows), first["object_id"], first["heat_need_kwh"]) == (
        13,
        "DEMO_north_06",
        approx(need * area),
    )
    assert "DEMO_north_06" in reader.get("/api/v1/site/heat").text
    most = site.sql("SELECT object_id FROM refurbishments ORDER BY heat_need_kwh_per_m2 DESC LIMIT 2")
    assert sorted(most) == [("DEMO_north_01",), ("DEMO_north_03",)]
