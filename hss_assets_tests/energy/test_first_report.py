"""The manual's steps from suppliers' files to the report, carried out as they are written."""

import re
import shlex
import textwrap
from datetime import date, time

from pytest import approx

from hss_assets.cli.main import main
from hss_assets_tests.measurements.workbooks import workbook
from hss_assets_tests.support import needs

STEPS = (needs.ROOT / "docs/energy.md").read_text().split("\n## ")[1]
DAY = date(2024, 6, 13)
SUPPLIED = {
    "power-co/2024.xlsx": workbook(
        "xlsx",
        Export=[
            ["Half-hourly data"],
            ["MPAN", "Date", "Units", *(time(n // 2, n % 2 * 30) for n in range(48))],
            [2200012767323, DAY, "kWh", *[1] * 48],
            [2200012030374, DAY, "kWh", *[2.5] * 48],
        ],
    ),
    "gas-co/bills.csv": (
        "From,To,Volume (m3),Total cost\n02/06/2024,15/06/2024,100,£90.00\n16/06/2024,29/06/2024,50,£45.50\n"
    ),
    "weather/station.csv": "Date,Mean temperature (°C)\n2024-06-13,14.5\n2024-06-14,15\n",
}


def test_the_steps_lead_to_the_report(site, monkeypatch):
    monkeypatch.chdir(site.data.parent)
    monkeypatch.setenv("HSS_SETTLE_SECONDS", "0")
    tables = iter(("buildings", "shares", "tariffs"))
    for language, code in re.findall(r"```(\w*)\n(.*?) *```", STEPS, re.DOTALL):
        code = textwrap.dedent(code)
        if language == "sh":
            assert [main(shlex.split(line)[1:]) for line in code.splitlines()] == [0] * code.count("\n"), code
        elif language == "toml":
            site.write("hss.toml", (site.data / "hss.toml").read_text() + code)
        elif language == "csv":
            site.write(f"measurements/{next(tables)}.csv", code)
        else:
            for path, content in SUPPLIED.items():
                assert path in code
                site.write(f"measurements/{path}", content)

    shared = 120 * 0.25 + 0.6
    assert site.sql(
        "select name, carrier, energy_kwh, cost, currency, carbon_kg from building_years order by 1, 2"
    ) == [
        approx(("Primary school", "electricity", 84, 0.7 * shared, "GBP", 84 * 0.207)),
        approx(("Town hall", "electricity", 84, 48 * 0.25 + 0.6 + 0.3 * shared, "GBP", 84 * 0.207)),
        approx(("Town hall", "gas", 1665, 135.5, "GBP", 1665 * 0.183)),
    ]
    page = (site.data.parent / "energy-2024.html").read_text()
    assert ("1,833" in page, "which is known for only 0 % of 2023" in page) == (True, True)
    assert page == (site.data / "var/derived/energy/reports/energy-2024.html").read_text()
