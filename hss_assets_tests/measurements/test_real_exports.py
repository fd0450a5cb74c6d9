"""Real exports, through the very collectors that the manual shows."""

import csv
import re
from collections import Counter

import pytest
from pytest import approx

from hss_assets.measurements.usage.build import build_month
from hss_assets_tests.measurements.collecting import Read, collect, deliver, row, usage
from hss_assets_tests.support import needs
from hss_assets_tests.support.site import Site

PAGE = (needs.ROOT / "docs/collectors.md").read_text()
EXAMPLES = needs.ROOT / "docs/examples"
EXPORTS = ("fluvius", "smard", "homewizard", "enel", "shelly", "sma", "enphase", "dsmr", "nem12")


def export(name):
    return next(needs.shared("data/meters").glob(f"{name}_*.csv"))


def lines(name):
    return list(csv.reader(export(name).read_text("utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("exports"))
    shown = re.findall(r"```toml\n(.*?)```", PAGE.split("## Other sources")[0], re.DOTALL)
    site.write("hss.toml", "\n".join([*shown, (EXAMPLES / "collectors.toml").read_text()]))
    site.write("nem12.py", EXAMPLES / "nem12.py")
    for name in EXPORTS:
        site.write(f"measurements/{name}/export.csv", export(name))
    assert [loaded.unreadable for loaded in collect(site, *EXPORTS).values()] == [[]] * len(EXPORTS)
    return site


def kwh(site, provider, **filters):
    (total,) = usage(site, provider=provider, **filters)["totals"]
    return total["energy_kwh"]


def rows_on(site, condition, zone, day):
    local_day = f"(start_at AT TIME ZONE '{zone}')::DATE = '{day}'"
    return site.sql(f"select count(*) from measurements where {condition} and {local_day}")[0][0]


def test_no_row_is_rejected_and_none_overlaps(site):
    assert site.sql("from rejected_rows") == []
    months = site.stages("measurements")[1].partitions()
    assert [overlap for month in months for overlap in build_month(site.settings, month)[0].overlaps] == []


def test_fluvius(site):
    assert (
        rows_on(site, "collector = 'fluvius' and direction = 'import'", "Europe/Brussels", "2023-10-29")
        == 100
    )
    day = {"zone": "Europe/Brussels", "start": "2023-10-29", "end": "2023-10-30"}
    assert kwh(site, "fluvius", direction="import", **day) == approx(24.7)


def test_smard(site):
    days = ("2024-03-31", "2024-10-27")
    assert [rows_on(site, "meter_id = 'Biomasse'", "Europe/Luxembourg", day) for day in days] == [92, 100]


def test_homewizard(site):
    assert kwh(site, "homewizard", meter="Import T1") == approx(855.816)


def test_enel(site):
    days = usage(site, "day", "Europe/Rome", provider="enel")
    assert ([day["coverage"] for day in days["rows"]], days["totals"][0]["energy_kwh"]) == (
        [1] * 30,
        approx(269.281),
    )


def test_shelly(site):
    counts = Counter(map(tuple, lines("shelly")[1:]))
    assert counts.total() - len(counts) == 4320
    assert kwh(site, "shelly", direction="import") == approx(sum(float(line[1]) for line in counts) / 1000)


def test_sma(site):
    data = lines("sma")[9:]
    assert site.sql("select count(*) from measurements where collector = 'sma'") == [(len(data),)]
    assert kwh(site, "sma") == approx((int(data[-1][1]) - int(data[0][1])) / 1000)


def test_enphase(site):
    january = sum(int(wh) for stamp, wh in lines("enphase")[1:] if stamp.startswith("01/"))
    assert kwh(site, "enphase", zone="Europe/Amsterdam", end="2024-02") == approx(january / 1000)
    whole = export("enphase").read_text()
    settings = {"start": "{Date/Time}", "values": [{"column": "Energy*"}]}
    assert Read(whole, **settings)["start_at"][24].day == 2
    assert "date_order" in Read(whole[: whole.index("01/13/2024")], **settings).error


def test_dsmr_reader(site):
    data = lines("dsmr")[1:]
    taken = sum(float(line[1]) + float(line[2]) for line in data)
    assert kwh(site, "dsmr", carrier="electricity", direction="import") == approx(taken)
    assert kwh(site, "dsmr", carrier="gas") == approx(sum(float(line[5]) for line in data) * 9.769)


def test_a_function_reads_nem12(site):
    total = sum(float(value) for line in lines("nem12") if line[0] == "300" for value in line[2:290])
    assert kwh(site, "nem12", direction="import") + kwh(site, "nem12", direction="export") == approx(total)


def test_our_world_in_data(tmp_path):
    site = Site(tmp_path)
    site.write("measurements/carbon_intensity.csv", export("owid"))
    deliver(site, "c/a.csv", *(row(f"{y}-06-01", kwh=1000, location="country:uk") for y in (2015, 2026)))
    collect(site)
    britain = {int(year): float(grams) for _, code, year, grams in lines("owid") if code == "GBR"}
    found = [kg for (kg,) in site.sql("select carbon_kg from usage_daily order by period_start")]
    assert found == approx([britain[2015], britain[max(britain)]])
