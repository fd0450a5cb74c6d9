"""One estate with a building for each rule. Its figures follow by arithmetic from its readings."""

import random
from datetime import date, timedelta
from html import unescape

import pytest
from pytest import approx
from python_calamine import CalamineWorkbook

from hss_assets.cli.main import main
from hss_assets_tests.energy.estate import (
    daily,
    days_of,
    hourly,
    line,
    made_up_weather,
    monthly,
    rows,
    work_out,
    write_meters,
    write_readings,
)
from hss_assets_tests.support.site import Site

DAYS = days_of(2023, 2024)
WEATHER = made_up_weather(DAYS)
LEAK = date(2024, 7, 10)
HOSTILE = '=HYPERLINK("x")<script>alert(1)</script>'

SETTINGS = """
[measurements]
time_zone = "Europe/Berlin"
weather_meter = "outside"
currency = "EUR"
retired_meters = ["gone"]
calorific_values = { lpg = 25 }
carbon = { country = "de", carriers = { gas = 200 } }
"""
TARIFFS = """from,to,carrier,meter,event,unit rate (ct/kWh),standing charge per day,currency
2023-01-01,,electricity,,,30,0.5,
2024-07-01,,electricity,,,20,1,
2023-01-01,2024-06-30,gas,,,10,0,
2023-01-01,,,two-rates,night,10,2,
2023-01-01,,,two-rates,day,40,2,
"""
ELECTRICITY_STANDING = 182 * 0.5 + 184 * 1
MEAN_RATE = (182 * 0.3 + 184 * 0.2) / 366


def heating(day):
    return 20 + 10 * max(14 - WEATHER[day], 0)


def year_of(meter, kwh=3660, year=2024, **more):
    """By the local day, so that each has the same share but for the two on which the clocks change."""
    return line(meter, f"{year}-01-01", f"{year + 1}-01-01", kwh, **more)


@pytest.fixture(scope="module")
def estate(tmp_path_factory):
    site, noise = Site(tmp_path_factory.mktemp("estate")), random.Random(1)
    site.write("hss.toml", SETTINGS)
    site.write("measurements/tariffs.csv", TARIFFS)
    site.write("measurements/carbon_intensity.csv", "Code,Year,g/kWh\nDEU,2023,400\nDEU,2024,300\n")
    names = ("flat", "half", "main", "annex", "east", "west", "north", "south", "swapped", "unmetered")
    quoted = HOSTILE.replace('"', '""')
    listed = [*(f"{name},The {name},office,100" for name in names), f'saver,"{quoted}",school,1000']
    site.write("measurements/buildings.csv", "\n".join(["id,name,use,floor_area_m2", *listed, ""]))
    site.write(
        "measurements/shares.csv",
        "meter,building,share\nsplit,east,75%\nsplit,west,25%\njoint,north,\njoint,south,\n",
    )
    meters = {
        ("flat", "Flat"): daily("flat", DAYS, lambda day: 10 if day.year == 2023 else 9),
        ("half", "half"): [line("half", "2024-01-01", "2024-07-02", 500)],
        ("main", "main"): [year_of("main", 10_980)],
        ("lights", "", "", "main"): [year_of("lights", 1000)],
        ("annex", "annex", "", "main"): [year_of("annex")],
        ("pump", "annex", "", "annex"): [line("pump", "2024-03-01", "2024-04-01", 100)],
        ("split", ""): [year_of("split", 4000)],
        ("joint", "", "gas"): [year_of("joint", 7000)],
        ("north", "north", "gas"): [year_of("north", 100)],
        ("street", ""): [year_of("street", 50)],
        ("solar", "main", "", "", "generation"): [year_of("solar", 700)],
        ("water", "main", "water"): [year_of("water", "", m3=90)],
        ("old", "swapped"): [line("old", "2024-01-01", "2024-05-10", 100)],
        ("new", "swapped"): [line("new", "2024-05-10", "2025-01-01", 200)],
        ("gone", "swapped"): [year_of("gone", 1, 2023)],
        ("stays", "lapsed"): [year_of("stays", 1, 2023), year_of("stays", 1)],
        ("silent", "lapsed"): [year_of("silent", 1, 2023)],
        ("tank", "volumes", "lpg"): [year_of("tank", "", m3=4)],
        ("bare", "volumes", "gas"): [year_of("bare", "", m3=40)],
        ("two-rates", "rates"): [
            year_of("two-rates", 1000, event="day"),
            year_of("two-rates", 500, event="night"),
        ],
        ("billed", "billed"): [
            line("billed", "2024-01-01", "2024-07-01", 1000, cost="€700"),
            line("billed", "2024-07-01", "2025-01-01", 1000),
        ],
        ("pounds", "abroad"): [year_of("pounds", 10, cost="£5")],
        ("euros", "abroad"): [year_of("euros", 10, cost=7)],
        ("saver", "saver", "gas"): daily(
            "saver",
            DAYS,
            lambda d: round(
                heating(d) * (0.8 if d.year == 2024 else 1) * noise.uniform(0.95, 1.05) + 150 * (d == LEAK), 2
            ),
        ),
        ("boiler-out", "saver", "heat", "saver"): [year_of("boiler-out", 9000)],
        ("bills", "same", "gas"): monthly("bills", DAYS, heating),
        ("wild", "wild"): daily("wild", DAYS, lambda day: round(noise.expovariate(0.1), 2)),
        ("yearly", "yearly", "gas"): [year_of("yearly", 900, 2023), year_of("yearly", 1000)],
        ("edge", "edge"): hourly("edge", "2023-12-31T22:00", 2, lambda time: 1 if time.hour == 22 else 2),
        ("servers", "servers"): [
            *hourly("servers", "2023-01-31T23:00", 24 * 35, lambda time: 2 + 5 * (8 <= time.hour < 17)),
            *hourly(
                "servers",
                "2024-01-31T23:00",
                24 * 210,
                lambda t: 3 + (t.month > 3) * (t.month - 3) / 12 + 5 * (8 <= t.hour < 17),
            ),
        ],
    }
    write_meters(site, *meters)
    write_readings(site, *(row for own in meters.values() for row in own))
    weather = (f"p,outside,air,{day},{day + timedelta(1)},{celsius}" for day, celsius in WEATHER.items())
    site.write(
        "measurements/c/weather.csv",
        "\n".join(["providerId,meterId,eventId,startAt,endAt,measurement.celsius", *weather, ""]),
    )
    site.found = work_out(site)
    site.years = {
        (r["building"], r["carrier"]): r for r in rows(site, "from building_years where year = 2024")
    }
    site.meters = {r["meter_id"]: r for r in rows(site, "from meter_years where year = 2024")}
    site.notes = "\n".join(r["note"] for r in rows(site, "from energy_notes where year = 2024"))
    return site


def figures(estate, building, *names, carrier="electricity"):
    return tuple(estate.years[building, carrier][name] for name in names)


def test_a_whole_year(estate):
    names = (
        "name",
        "energy_kwh",
        "coverage",
        "floor_area_m2",
        "floor_area_source",
        "kwh_per_m2",
        "carbon_kg",
        "currency",
    )
    assert figures(estate, "flat", *names) == approx(
        ("The flat", 3294, 1, 100, "stated", 32.94, 3294 * 0.3, "EUR")
    )
    assert figures(estate, "flat", "cost") == approx((3294 * MEAN_RATE + ELECTRICITY_STANDING,))


def test_a_part_year_is_not_shown_as_a_whole_one(estate):
    assert figures(estate, "half", "energy_kwh", "is_whole", "kwh_per_m2") == approx((500, False, None))
    assert figures(estate, "half", "coverage") == approx((0.5,), abs=1e-3)
    assert "half (p) has 49.9 %" in estate.notes


def test_years_are_local(estate):
    assert estate.sql("select year, energy_kwh from building_years where building = 'edge' order by 1") == [
        (2023, 1),
        (2024, 2),
    ]


def test_sub_meters_count_once_each_in_its_own_building(estate):
    assert figures(estate, "main", "energy_kwh", "is_whole") == approx((10_980 - 3660, True))
    assert figures(estate, "annex", "energy_kwh", "is_whole") == approx((3660, True))
    bill = 10_980 * MEAN_RATE + ELECTRICITY_STANDING
    assert [figures(estate, name, "cost")[0] for name in ("main", "annex")] == approx(
        [bill * 2 / 3, bill / 3], rel=1e-4
    )
    assert ("saver", "heat") not in estate.years


def test_the_buildings_add_up_to_the_usage_of_the_site(estate):
    year = "period_start >= '2023-12-31 23:00' and period_start < '2024-12-31 23:00'"
    query = (
        f"select carrier, sum(energy_kwh) from usage_totals where direction = 'import' and {year} group by 1"
    )
    usage = dict(estate.sql(query))
    for row in rows(estate, "from site_years where year = 2024 and direction = 'import'"):
        own = sum(r["energy_kwh"] or 0 for r in estate.years.values() if r["carrier"] == row["carrier"])
        assert (row["energy_kwh"], own + row["unassigned_kwh"]) == approx((usage[row["carrier"]],) * 2)
    assert "50 kWh of electricity" in estate.notes
    assert estate.sql("select energy_kwh from site_years where direction = 'generation'") == [(700,)]


def test_a_shared_meter_is_split_or_shown_as_shared(estate):
    assert [figures(estate, name, "energy_kwh")[0] for name in ("east", "west")] == approx([3000, 1000])
    shown = "energy_kwh", "is_shared", "lacks_share", "kwh_per_m2"
    assert figures(estate, "north + south", *shown, carrier="gas") == approx((7000, True, False, None))
    assert figures(estate, "north", *shown, carrier="gas") == approx((100, False, True, None))


def test_an_exchanged_or_retired_meter_leaves_the_year_whole_and_a_silent_one_does_not(estate):
    assert figures(estate, "swapped", "energy_kwh", "coverage", "is_whole") == approx((300, 1, True))
    assert figures(estate, "lapsed", "coverage", "is_whole") == (0.5, False)
    assert "have none in this: silent (p)." in estate.notes
    assert "no readings: The unmetered" in estate.notes


def test_a_volume_needs_its_calorific_value(estate):
    assert figures(estate, "volumes", "energy_kwh", "carbon_kg", "cost", carrier="lpg") == approx(
        (100, None, None)
    )
    assert figures(estate, "volumes", "energy_kwh", "is_whole", carrier="gas") == (None, False)
    assert ("main", "water") not in estate.years
    assert "40 m³ of gas at bare (p)" in estate.notes


def test_a_bill_wins_over_the_tariff_and_each_event_may_have_its_rate(estate):
    assert figures(estate, "billed", "cost") == approx((700 + 1000 * 0.2 + 184,))
    assert figures(estate, "rates", "cost") == approx((1000 * 0.4 + 500 * 0.1 + 366 * 2,))


def test_a_cost_that_lacks_some_energy_or_mixes_currencies_is_unknown(estate):
    cost, lacking = figures(estate, "same", "cost", "kwh_without_cost", carrier="gas")
    assert (cost, lacking) == (None, approx(sum(heating(day) for day in DAYS if day >= date(2024, 7, 1))))
    assert figures(estate, "abroad", "cost", "currency") == (None, None)
    assert [(estate.meters[m]["cost"], estate.meters[m]["currency"]) for m in ("pounds", "euros")] == [
        (5, "GBP"),
        (7, "EUR"),
    ]
    assert "abroad" in estate.found["one_currency_each"][0]


def test_the_weather_is_taken_out(estate):
    change = "weather_adjusted_change"
    expected = sum(heating(day) for day in DAYS if day.year == 2024)
    assert expected > 1.15 * sum(heating(day) for day in DAYS if day.year == 2023)
    assert figures(estate, "saver", change, carrier="gas") == approx((150 / expected - 0.2,), abs=0.01)
    assert figures(estate, "same", change, carrier="gas") == approx((0,), abs=0.005)
    assert figures(estate, "flat", change) == approx((-0.1,))
    assert [
        (estate.meters[m]["heating_below_c"], estate.meters[m]["fit_periods"]) for m in ("saver", "bills")
    ] == [(14, 365), (14, 12)]


def test_a_poor_fit_and_one_bill_a_year_give_no_figure(estate):
    change, cv_rmse = figures(estate, "wild", "weather_adjusted_change", "fit_cv_rmse")
    assert (change, cv_rmse) == (None, approx(1, abs=0.2))
    assert figures(estate, "yearly", "weather_adjusted_change", "fit_cv_rmse", carrier="gas") == (None, None)
    assert "too poorly to adjust these: wild (electricity)." in estate.notes


def test_baseload_and_its_trend(estate):
    servers = estate.meters["servers"]
    assert (servers["baseload_kw"], servers["baseload_change"]) == approx((3 + 2 / 12, 0.5))
    assert servers["baseload_trend_kw"] == approx(1, abs=0.01)
    assert estate.meters["flat"]["baseload_kw"] is None


def test_the_one_unusual_day(estate):
    ((day, kwh, expected),) = estate.sql(
        "select day, energy_kwh, expected_kwh from unusual_days where meter_id = 'saver'"
    )
    assert (day, kwh - expected) == (LEAK, approx(150, abs=5))


def report(estate, file, year=2024):
    return main(["--data", str(estate.data), "report", "--year", str(year), "-o", str(file)])


def test_the_page_says_what_is_missing_and_keeps_names_as_text(estate, tmp_path):
    assert report(estate, tmp_path / "r.html") == 0
    page = (tmp_path / "r.html").read_text()
    assert ("<script" in page, HOSTILE in unescape(page), "src=" in page, "url(" in page) == (
        False,
        True,
        False,
        False,
    )
    assert all(note in unescape(page) for note in estate.notes.splitlines())
    assert "300 g CO₂e, from carbon_intensity.csv, for DEU in 2024" in page
    assert ("A part of the year" in page, "GBP" in page, "EUR" in page) == (True, True, True)


def test_the_workbook_has_the_figures_of_the_view(estate, tmp_path):
    assert report(estate, tmp_path / "r.xlsx") == 0
    sheet = CalamineWorkbook.from_path(tmp_path / "r.xlsx").get_sheet_by_name(
        "By carrier", load_merged_cells=False
    )
    header, *lines = sheet.to_python(empty_as_none=True)
    found = {
        (row["Id"], row["Carrier"]): row for line in lines for row in [dict(zip(header, line, strict=True))]
    }
    for key, row in estate.years.items():
        shown = (
            found[key][name]
            for name in ("Building", "Energy 2024 (kWh)", "Energy (kWh/m²)", "Weather-adjusted change")
        )
        assert tuple(shown) == approx(
            tuple(row[name] for name in ("name", "energy_kwh", "kwh_per_m2", "weather_adjusted_change"))
        )
    assert (found["abroad", "electricity"]["Cost (GBP)"], found["half", "electricity"]["Change"]) == (5, None)


def test_a_report_that_cannot_be_written_says_why(estate, tmp_path, capsys):
    assert (report(estate, tmp_path / "r.html", 1999), report(estate, tmp_path / "r.pdf")) == (1, 1)
    told = capsys.readouterr().err
    assert ("They are there for 2023, 2024." in told, ".html or .xlsx" in told, list(tmp_path.iterdir())) == (
        True,
        True,
        [],
    )
