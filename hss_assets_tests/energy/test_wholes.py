"""What makes a figure whole, and two years alike. Each building has 100 m²."""

from datetime import date
from itertools import pairwise

import pytest
from pytest import approx

from hss_assets.energy.report.annual import read_annual
from hss_assets.energy.report.page import render_page
from hss_assets.flows import all_views, annual_report
from hss_assets_tests.energy.estate import daily, days_of, line, rows, work_out, write_meters, write_readings
from hss_assets_tests.support.site import Site

SETTINGS = '[measurements]\ncurrency = "GBP"\nretired_meters = ["F1", "F3"]\nweather_meter = "outside"\n'
TARIFFS = "carrier,meter,unit_rate\nelectricity,,0.3\ngas,,0.1\n,h1,0.1\n,nobody,0.2\n"
DAYS = days_of(2023, 2024)


def months(meter, kwh=1000, first=0, last=24, **more):
    """They count from January 2023."""
    edges = [date(2023 + n // 12, n % 12 + 1, 1) for n in range(25)]
    return [line(meter, edges[n], edges[n + 1], kwh, **more) for n in range(first, last)]


def bills(meter, kwh, cost=""):
    halves = ("2024-01-01", "2024-07-01"), ("2024-07-01", "2025-01-01")
    return [line(meter, *half, kwh, cost=cost, provider="bills") for half in halves]


def build(site, meters, shares, listed="", days=DAYS):
    site.write("hss.toml", SETTINGS)
    site.write("measurements/tariffs.csv", TARIFFS)
    names = dict.fromkeys([*(record[1] for record in meters), *listed.split()])
    site.write("measurements/buildings.csv", "id,floor_area_m2\n" + "".join(f"{n},100\n" for n in names))
    site.write("measurements/shares.csv", f"meter,building,share\n{shares}")
    write_meters(site, *meters)
    write_readings(site, *(row for own in meters.values() for row in own))
    weather = (f"p,outside,air,{day},86400000,{day.day}\n" for day in days)
    header = "providerId,meterId,eventId,startAt,duration,measurement.celsius\n"
    site.write("measurements/c/weather.csv", header + "".join(weather))
    work_out(site)
    site.annual = annual_report(site.settings, 2024)
    site.lines = {line.building: line for line in site.annual.buildings}
    site.missing, site.assumed = ("\n".join(site.annual.notes[topic]) for topic in ("missing", "assumed"))
    return site


@pytest.fixture(scope="module")
def estate(tmp_path_factory):
    gap = [day for day in DAYS if not date(2024, 3, 10) <= day < date(2024, 3, 20)]
    meters = {
        ("P1", "pool"): [*months("P1"), *bills("P1", 6000, 1900)],
        ("P2", "gym"): [*daily("P2", gap, lambda _: 10), *bills("P2", 1830, 500)],
        ("1", "rivals"): [*months("1"), *bills("1", 4000)],
        ("A1", "late"): months("A1"),
        ("A2", "late", "gas"): months("A2", 3000, 12),
        ("A3", "second"): months("A3"),
        ("A4", "second"): months("A4", first=12),
        ("B1", "norec"): months("B1"),
        ("B2", "norec", "gas"): [],
        ("C1", "noshare"): months("C1"),
        ("D1", "boiler", "gas"): months("D1", 10_000),
        ("D2", "annex", "heat", "D1"): months("D2", 4000),
        ("D3", "annex"): months("D3", 500),
        ("D4", "plant", "gas"): months("D4"),
        ("D5", "wing", "heat", "D4"): months("D5", 400),
        ("E1", "museum"): months("E1"),
        ("E2", "cafe", "", "E1"): months("E2", 100, last=23),
        ("F1", "ret"): months("F1", last=18),
        ("F2", "smaller"): months("F2"),
        ("F3", "smaller"): months("F3", last=18),
        ("G1", "gappy"): daily("G1", gap, lambda _: 10),
        ("H1", "typo"): months("H1"),
        ("H2", "typo", "", "H1"): [],
        ("Y1", "yearly", "gas"): [
            line("Y1", *period, 9000)
            for period in pairwise(("2023-01-01", "2023-07-01", "2024-07-01", "2025-01-01"))
        ],
    }
    shares = "C2,noshare,\nd4,plant,50%\nd4,wing,50%\n"
    return build(Site(tmp_path_factory.mktemp("wholes")), meters, shares, "unmetered")


def shown(estate, building):
    line = estate.lines[building]
    return line.now.energy_kwh, line.now.is_whole, line.kwh_per_m2, line.change


def test_a_meter_that_two_providers_agree_on_counts_once_at_the_bills_cost(estate):
    assert shown(estate, "pool") == approx((12_000, True, 120, 0))
    assert estate.lines["pool"].now.costs == approx({"GBP": 3800})
    assert "P1 (p and bills)" in estate.assumed


def test_bills_fill_the_gaps_of_interval_data(estate):
    assert shown(estate, "gym")[:2] == approx((3560 + 10 * 1830 / 182, True))
    assert estate.lines["gym"].now.costs == approx({"GBP": 1000})


def test_providers_that_disagree_give_no_whole_figure(estate):
    assert shown(estate, "rivals") == approx((20_000, False, None, None))
    assert "1 (bills) and 1 (p). If they are one meter" in estate.missing


@pytest.mark.parametrize(("building", "kwh", "meter"), [("late", 48_000, "A2"), ("second", 24_000, "A4")])
def test_a_new_meter_leaves_no_change(estate, building, kwh, meter):
    assert shown(estate, building) == approx((kwh, True, kwh / 100, None))
    assert not estate.lines[building].before.is_whole
    assert f"{meter} (p) in {building}" in estate.missing


@pytest.mark.parametrize(("building", "meter"), [("norec", "B2 (p)"), ("noshare", "C2 (shares.csv)")])
def test_a_meter_that_never_had_readings_is_lacking(estate, building, meter):
    assert shown(estate, building) == approx((12_000, False, None, None))
    assert (estate.lines[building].now.coverage, meter in estate.missing) == (0.5, True)


def test_heat_from_another_buildings_boiler_needs_shares(estate):
    assert shown(estate, "annex") == approx((6000, False, None, None))
    assert shown(estate, "boiler") == approx((120_000, False, None, None))
    assert "D1 (p) in boiler for D2 (p) in annex." in estate.missing
    assert shown(estate, "wing") == shown(estate, "plant") == approx((6000, True, 60, 0))


def test_a_tariff_disregards_letter_case_and_is_named_if_it_fits_nothing(estate):
    typo = estate.lines["typo"]
    assert (typo.now.costs, typo.now.cost_is_whole) == (approx({"GBP": 1200}), True)
    assert "their energy: nobody (measurements/tariffs.csv, line 5)." in estate.missing


def test_a_bill_over_new_year_is_said_to_be_split(estate):
    assert "was: Y1 (p) from 2023-07-01 to 2024-06-30." in estate.assumed


def test_a_retired_meter_leaves_no_change_and_a_closed_building_no_rank(estate):
    assert shown(estate, "ret") == approx((6000, False, None, None))
    assert estate.lines["ret"].now.coverage == approx(182 / 366)
    assert shown(estate, "smaller") == approx((18_000, True, 180, None))
    assert "F1 (p) after 2024-06-30" in estate.assumed


def test_a_building_that_a_sub_meters_gap_overstates_is_named(estate):
    assert shown(estate, "museum") == approx((10_900, False, None, None))
    assert "museum by E2 (p)" in estate.missing


def test_a_part_year_has_no_weather_adjusted_change(estate):
    query = "select weather_adjusted_change from {} where year = 2024 and building = 'gappy'"
    assert [estate.sql(query.format(view)) for view in ("building_years", "meter_years")] == [[(None,)]] * 2
    assert estate.lines["typo"].weather_adjusted_change == approx(0, abs=0.01)


def test_the_sites_coverage_is_the_mean_over_its_meters(estate):
    electricity, gas = (line.now.coverage for line in estate.annual.total.carriers)
    assert gas == 4 / 5
    assert estate.annual.total.now.coverage == approx((17 * electricity + 4) / 22)


def test_the_page_has_last_years_cost_and_counts_a_building_with_no_readings_as_left_out(estate):
    page = render_page(estate.annual)
    assert "3,800 <small>GBP</small></td>\n<td>3,600 <small>GBP</small></td>" in page
    left_out = len(estate.lines) + 1 - len(estate.annual.ranking)
    assert f"It leaves out {left_out} buildings" in page


def test_the_sites_total_shows_what_it_lacks(site):
    build(site, {("A1", "hall"): months("A1", first=12)}, "A1,hall,\n", days=DAYS[-2:])
    unread = read_annual(all_views(site.settings), 2024, "hss", ["A file failed."])
    assert (site.annual.total.now.is_whole, unread.total.now.is_whole) == (True, False)
    assert "Not a whole figure" in render_page(unread)

    site.write("measurements/buildings.csv", "id,name\nhall,\nshed,\n")
    work_out(site, reads=False)
    assert [row["is_whole"] for row in rows(site, "from site_years")] == [False]
