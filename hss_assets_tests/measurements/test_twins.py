"""One meter that two providers report, and two meters that only share an id."""

import random
from itertools import product

import pytest
from pytest import approx

from hss_assets_tests.energy.estate import work_out
from hss_assets_tests.measurements.collecting import at, collect, deliver, meter, row, usage
from hss_assets_tests.measurements.namesakes import (
    DAY,
    HALL,
    IN_A,
    START,
    WEEK,
    bill,
    by_day,
    intervals,
    linked,
    totals,
)


def bills(name, *amounts, **more):
    """For two weeks each."""
    return [
        row(START + 14 * n * DAY, 14 * 1440, name, "supplier", kwh=kwh, **more)
        for n, kwh in enumerate(amounts)
    ]


@pytest.mark.parametrize(
    ("rows", "kwh"),
    [
        pytest.param([*intervals("m"), *bills("M", 324, 330)], 648, id="the intervals give it"),
        pytest.param([*intervals("m"), *bills("m", 280, 368)], 648, id="an estimate is made up for"),
        pytest.param([*intervals("m"), *bills("m", 324, 324, 500)], 1148, id="a bill goes on"),
        pytest.param(
            [*intervals("m", days=[*range(20), *range(21, 28)]), *bills("m", 324, 322)],
            648 - 6 + 23,
            id="a bill fills a gap",
        ),
        pytest.param([*intervals("m"), *intervals("m", "agent")], 648, id="the same intervals twice"),
        pytest.param(
            [*intervals("m", location="site:a/building:b"), *bills("m", 324, 324, location="building:B")],
            648,
            id="one location is the fuller",
        ),
        pytest.param(
            [*(row(START + n * DAY, 1440, "m", "web", kwh=20) for n in range(28)), *bills("m", 283, 286)],
            560,
            id="days that are all alike are still the finer",
        ),
        pytest.param([*intervals("m"), *bills("m", 100, 100)], 848, id="two meters by their sums"),
        pytest.param([*intervals("m"), *intervals("m", "other", WEEK[::-1])], 1296, id="two by their days"),
        pytest.param(
            [*intervals("m", location="building:a"), *bills("m", 324, 324, location="building:b")],
            1296,
            id="two by their places",
        ),
    ],
)
def test_energy_counts_once_for_each_real_meter(site, rows, kwh):
    assert totals(site, *rows) == approx([kwh] * 3)


def test_intervals_with_no_location_are_where_their_bills_say(site):
    totals(site, *intervals("m"), *bills("m", 324, 330, location="building:hall"))
    (hall,) = usage(site, "location:building")["rows"]
    assert "hall" in hall.values() and (hall["energy_kwh"], hall["counted_kwh"]) == approx((648, 648))


def test_a_sub_meter_is_under_both_and_each_provider_can_be_asked_alone(site):
    rows = [*intervals("m", days=range(14)), *bills("m", 324, 300), *intervals("lift", week=[1] * 7)]
    records = [
        meter("m", provider="grid"),
        meter("m", provider="supplier"),
        meter("lift", provider="grid", parent="m"),
    ]
    assert totals(site, *rows, records=records) == approx([624] * 3)
    alone = [
        usage(site, provider=name, meter="m")["totals"][0]["energy_kwh"] for name in ("grid", "supplier")
    ]
    assert alone == approx([324, 624])


def test_the_year_takes_the_figures_of_the_same_twin_as_usage(site):
    """The one has more rows, but only the other's differ from one another."""
    flat = [row(START + n * DAY / 4, 360, "m", "web", kwh=5) for n in range(4 * 28)]
    assert totals(site, *flat, *intervals("m", week=[20.4] * 7)) == approx([28 * 20.4] * 3)
    work_out(site, reads=False)
    assert site.sql("SELECT energy_kwh FROM site_years WHERE year = 2024") == [(approx(28 * 20.4),)]


def years(site):
    """Each year's kWh in usage, which the building's views must give too."""
    work_out(site, reads=False)
    asked = [
        (row["period_start"][:4], row["counted_kwh"]) for row in usage(site, "year", "Europe/Berlin")["rows"]
    ]
    found = {int(year): kwh for year, kwh in asked}
    assert dict(site.sql("SELECT year, energy_kwh FROM building_years")) == approx(found)
    return found


def test_a_smart_meter_that_comes_later_changes_no_earlier_year(site):
    hall = {"location": "building:hall"}
    totals(site, *intervals("m", **hall), *bills("m", 330, 332, **hall))
    assert years(site) == approx({2024: 648})
    hours = [
        row(at("2026-02-01T00:00") + n * DAY / 24, 60, "m", "supplier", kwh=n % 5, **hall)
        for n in range(3600)
    ]
    days = [row(at("2026-02-01T00:00") + n * DAY, 1440, "m", "grid", kwh=49, **hall) for n in range(150)]
    deliver(site, "c/smart.csv", *hours, *days)
    collect(site)
    assert years(site) == approx({2024: 648, 2026: 7200})
    (first,) = usage(site, zone="Europe/Berlin", start="2024-01-01", end="2024-01-29")["totals"]
    assert first["coverage"] == 1
    by_year = [one["coverage"] for one in usage(site, "year", "Europe/Berlin")["rows"]]
    assert by_year == approx([28 / 366, 150 / 365])


def test_three_are_one_if_the_second_agrees_with_both_others(site):
    def daily(provider, count, factor):
        return [
            row(START + n * DAY, 1440, "m", provider, kwh=factor * WEEK[n % 7], location="building:hall")
            for n in range(count)
        ]

    totals(
        site,
        *intervals("m", days=range(14), location="building:hall"),
        *daily("p", 21, 1.02),
        *daily("q", 28, 1.04),
    )
    (kwh,) = years(site).values()
    assert kwh == approx(324 + 1.02 * 162 + 1.04 * 162)


NEXT_YEAR = 371
"""Days after the start, in whole weeks."""


def by_hour(provider, hours, **more):
    """The days' energy, unevenly."""
    return [
        row(START + n * DAY / 24, 60, "m", provider, kwh=WEEK[n // 24 % 7] * (1 + 2 * (n % 2)) / 48, **more)
        for n in hours
    ]


def test_a_supplier_goes_from_bills_to_a_smart_meter_within_a_year(site):
    smart = by_hour("supplier", range(14 * 24, 28 * 24), **HALL)
    totals(site, *by_day("grid", range(28), **HALL), bill(0, 14, 324), *smart)
    assert years(site) == approx({2024: 648})


def test_each_has_another_half_of_a_day(site):
    morning, afternoon = range(7 * 24 + 12), [*range(7 * 24), *range(7 * 24 + 12, 8 * 24)]
    totals(site, *by_hour("grid", morning, **HALL), *by_hour("web", afternoon, **HALL))
    assert years(site) == approx({2024: 162 + 30})
    assert site.sql("SELECT coverage FROM building_years") == [(approx(8 / 366),)]
    answer = usage(site, zone="Europe/Berlin")
    assert (answer["rows"][0]["coverage"], answer["totals"][0]["coverage"], answer["gaps"]) == (1, 1, [])


def test_one_year_that_agrees_settles_an_earlier_one_and_the_report_says_so(site):
    def notes():
        return " ".join(note for (note,) in site.sql("SELECT note FROM energy_notes WHERE year = 2024"))

    totals(site, *by_day("grid", range(28), **HALL), bill(0, 28, 900))
    assert years(site) == approx({2024: 648 + 900})
    assert "may count energy twice" in notes()
    later = [*by_day("grid", range(2 * NEXT_YEAR, 2 * NEXT_YEAR + 28), **HALL), bill(2 * NEXT_YEAR, 28, 648)]
    deliver(site, "c/later.csv", *later)
    collect(site)
    assert site.sync("site", "energy")["energy", "2024"] is None
    assert years(site) == approx({2024: 648, 2026: 648})
    assert "agree in another year" in notes() and "twice" not in notes()


def test_two_days_overlap_long_after_they_agreed(site):
    late = 2 * NEXT_YEAR
    rows = [*by_day("grid", [*range(28), *range(late + 12, late + 28)], **HALL), bill(0, 28, 648)]
    totals(site, *rows, bill(late, 14, 280))
    assert years(site) == approx({2024: 648, 2026: 12 * 20 + 6 + 6 + 324})


def test_a_meter_with_no_place_does_not_join_those_of_two_buildings(site):
    rows = [*by_day("p", range(28), location="building:a"), *by_day("q", range(28), 1.01)]
    assert totals(site, *rows, *by_day("r", range(28), 1.02, location="building:b")) == approx(
        [648 * 2.02] * 3
    )
    work_out(site, reads=False)
    assert dict(site.sql("SELECT building, energy_kwh FROM building_years")) == approx(
        {"a": 648, "b": 648 * 1.02}
    )


def test_a_sub_meter_of_the_coarser_twin_is_taken_off_both(site):
    rows = [
        *intervals("m", **HALL),
        bill(0, 28, 648),
        *intervals("lift", "supplier", [1] * 7, location="building:shed"),
    ]
    totals(
        site, *rows, records=[meter("m", provider="supplier"), meter("lift", provider="supplier", parent="m")]
    )
    work_out(site, reads=False)
    assert dict(site.sql("SELECT building, energy_kwh FROM building_years")) == approx(
        {"hall": 620, "shed": 28}
    )


def test_usage_and_the_years_agree_whatever_three_providers_report(site):
    """Each reports stretches of thirty meters around a New Year, by the hour, the day or the fortnight.

    Some say that the meter was moved.
    """
    chance, rows = random.Random(1), []
    for name, provider in product(map(str, range(30)), "pqr"):
        hour, factor = chance.randrange(-900, -200), chance.choice([1, 1, 1.02, 1.5])
        place = {"location": f"building:b{name}"} if provider == "p" or chance.random() < 0.7 else {}
        for _ in range(3):
            step = chance.choice([1, 24, 336])
            place = {"location": f"building:c{name}"} if chance.random() < 0.15 else place
            hour += chance.choice([0, 0, 5, 100])
            for _ in range(chance.randrange(336, 700) // step):
                kwh = factor * sum(n % 5 + WEEK[n // 24 % 7] for n in range(hour, hour + step))
                rows.append(row(START + hour * DAY / 24, 60 * step, name, provider, kwh=kwh, **place))
                hour += step
    totals(site, *rows)
    work_out(site, reads=False)
    asked = usage(site, "year", "Europe/Berlin")["rows"]
    found = {int(one["period_start"][:4]): one["counted_kwh"] for one in asked}
    assert dict(site.sql("SELECT year, energy_kwh FROM site_years")) == approx(found)
    ((reported,),) = site.sql("SELECT sum(energy_kwh) FROM usage_hourly")
    assert 0.4 * reported < sum(found.values()) < 0.9 * reported


def test_two_providers_call_one_building_by_two_names(site):
    site.write("measurements/buildings.csv", "building,name\nhall,Town hall\n")
    site.write("measurements/shares.csv", "meter,building,share\nm,hall,1\n")
    totals(site, *intervals("m", location="site:Rathaus"), *bills("m", 324, 330, location="site:Town hall"))
    assert linked(site) == (approx(648), approx({"hall": 648}))


def test_two_houses_that_use_alike_and_have_no_locations(site):
    site.write("measurements/shares.csv", "provider,meter,building,share\np,m,a,1\nq,m,b,1\n")
    totals(site, *by_day("p", range(28)), *by_day("q", range(28), 1.01))
    assert linked(site) == (approx(648 * 2.01), approx({"a": 648, "b": 648 * 1.01}))


@pytest.mark.parametrize("provider", ["grid", "supplier"])
def test_shares_are_stated_for_one_provider_alone(site, provider):
    shares = f"provider,meter,building,share\n{provider},m,hall,0.75\n{provider},m,shed,0.25\n"
    site.write("measurements/shares.csv", shares)
    totals(site, *intervals("m", **HALL), bill(0, 28, 650))
    assert linked(site) == (approx(648), approx({"hall": 486, "shed": 162}))


def test_two_are_one_through_a_third_that_is_long_gone(site):
    late = range(2 * NEXT_YEAR, 2 * NEXT_YEAR + 28)
    rows = [*by_day("p", [*range(28), *late], **HALL), *by_day("q", range(28), 1.02, **HALL)]
    totals(site, *rows, *by_day("r", [*range(28), *late], 1.04, **HALL))
    assert years(site) == approx({2024: 648, 2026: 648})


def test_the_intervals_name_the_building_only_later(site):
    totals(
        site, *intervals("m", days=range(14)), *intervals("m", days=range(14, 28), **HALL), bill(0, 28, 650)
    )
    assert linked(site) == (approx(648), approx({"hall": 648}))


@pytest.mark.parametrize("shares", ["provider,meter,building\nsupplier,m,b\n", "meter,building\nm,b\n"])
def test_shares_correct_the_only_location_that_twins_have(site, shares):
    site.write("measurements/shares.csv", shares)
    totals(site, *intervals("M"), bill(0, 28, 650))
    assert linked(site) == (approx(648), approx({"b": 648}))


def test_a_namesake_with_a_building_of_its_own_borrows_none(site):
    site.write("measurements/shares.csv", "provider,meter,building\nq,m,b\n")
    totals(site, *by_day("p", range(28), **IN_A), *by_day("q", range(28), 1.01))
    assert linked(site) == (approx(648 * 2.01), approx({"a": 648, "b": 648 * 1.01}))
    asked = {one["location_building"]: one["energy_kwh"] for one in usage(site, "location:building")["rows"]}
    assert asked == approx({"a": 648, None: 648 * 1.01})


@pytest.mark.parametrize("billed", [{"measurement.m3": 648}, {}])
def test_cubic_metres_are_never_compared_with_kilowatt_hours(site, billed):
    gas = {"carrier": "gas", **HALL}
    read = [
        row(START + n * DAY, 1440, "m", "grid", **gas, **{"measurement.m3": WEEK[n % 7]}) for n in range(28)
    ]
    totals(site, *read, row(START, 28 * 1440, "m", "supplier", kwh=6500, **gas, **billed))
    assert linked(site) == (approx(6500), approx({"hall": 6500}))
    assert usage(site)["totals"][0]["volume_m3"] == approx(648)
    assert not site.sql("SELECT note FROM energy_notes WHERE contains(note, 'twice')")
