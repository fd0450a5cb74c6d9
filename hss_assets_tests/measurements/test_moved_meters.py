"""One meter id in several buildings, in turn or at once."""

import pytest
from pytest import approx

from hss_assets_tests.energy.estate import work_out
from hss_assets_tests.measurements.collecting import collect, deliver, row
from hss_assets_tests.measurements.namesakes import (
    DAY,
    IN_A,
    IN_B,
    START,
    WEEK,
    by_day,
    intervals,
    linked,
    totals,
)


def costs(site):
    return dict(site.sql("SELECT building, cost FROM building_years"))


def charge(first_day, days, cost, **more):
    return row(START + first_day * DAY, days * 1440, "m", "supplier", **{"measurement.cost": cost}, **more)


@pytest.mark.parametrize(
    ("read", "billed"),
    [
        pytest.param((IN_A, IN_B), (IN_A, IN_B), id="both"),
        pytest.param((IN_A, IN_B), ({}, {}), id="the bills have no location"),
        pytest.param((IN_A, IN_B), (IN_A, IN_A), id="the bills keep the old one"),
        pytest.param(({}, {}), (IN_A, IN_B), id="the intervals have none"),
        pytest.param((IN_B, IN_B), (IN_A, IN_B), id="the intervals have the new one"),
    ],
)
def test_a_meter_was_moved_whoever_says_so(site, read, billed):
    rows = [*intervals("m", days=range(14), **read[0]), *intervals("m", days=range(14, 28), **read[1])]
    for nth, place in enumerate(billed):
        cost = {"measurement.cost": 70 + 20 * nth}
        rows.append(row(START + 14 * nth * DAY, 14 * 1440, "m", "supplier", kwh=326, **cost, **place))
    totals(site, *rows)
    assert linked(site) == (approx(648), approx({"a": 324, "b": 324}))
    assert dict(site.sql("SELECT building, cost FROM building_years")) == approx({"a": 70, "b": 90})


@pytest.mark.parametrize("read_at", [{}, IN_A, {"location": "site:x"}])
def test_one_provider_reports_the_sum_of_what_the_other_bills_in_two_buildings(site, read_at):
    billed = [charge(0, 28, 130, kwh=648, **IN_A), charge(0, 28, 170, kwh=972, **IN_B)]
    totals(site, *by_day("grid", range(28), 2.5, **read_at), *billed)
    assert linked(site) == (approx(1620), approx({"a": 648, "b": 972}))
    assert costs(site) == approx({"a": 130, "b": 170})
    deliver(site, "c/unbilled.csv", *by_day("grid", range(28, 35), 2.5, **read_at))
    collect(site)
    assert linked(site) == (approx(2025), approx({"a": 0.4 * 2025, "b": 0.6 * 2025}))


@pytest.mark.parametrize("energy", [{"kwh": 28 * 120}, {}])
def test_one_bill_for_two_buildings_is_shared_by_their_energy_not_by_their_hours(site, energy):
    """The one uses a little by night, and the other much by day."""
    hours = [
        row(START + n * DAY / 24, 60, "m", "grid", kwh=kwh if n % 24 // 12 == half else 0, **place)
        for n in range(24, 29 * 24)
        for half, kwh, place in ((0, 1, IN_A), (1, 9, IN_B))
    ]
    totals(site, *hours, charge(1, 28, 500, **energy))
    assert linked(site) == (approx(3360), approx({"a": 336, "b": 3024}))
    assert costs(site) == approx({"a": 50, "b": 450})


@pytest.mark.parametrize("billed", [({}, {}), (IN_A, IN_A), (IN_A, IN_B), ({}, {"location": "building:B"})])
def test_bills_that_have_only_a_cost_follow_a_moved_meter(site, billed):
    rows = [*intervals("m", days=range(14), **IN_A), *intervals("m", days=range(14, 28), **IN_B)]
    totals(site, *rows, charge(0, 14, 70, **billed[0]), charge(14, 14, 90, **billed[1]))
    work_out(site, reads=False)
    assert costs(site) == approx({"a": 70, "b": 90})


def test_bills_that_have_only_a_cost_count_for_the_buildings_that_they_name(site):
    rows = [*intervals("m", **IN_A), *intervals("m", **IN_B)]
    totals(site, *rows, charge(0, 28, 70, **IN_A), charge(0, 28, 90, location="building:b"))
    work_out(site, reads=False)
    assert costs(site) == approx({"a": 70, "b": 90})


def test_the_providers_give_two_days_for_the_move(site):
    rows = [*intervals("m", days=range(7), **IN_A), *intervals("m", days=range(7, 28), **IN_B)]
    totals(site, *rows, *by_day("web", range(14), **IN_A), *by_day("web", range(14, 28), **IN_B))
    assert linked(site) == (approx(648), approx({"a": 162, "b": 486}))


def moved():
    """324 kWh in each."""
    return [*intervals("m", days=range(14), **IN_A), *intervals("m", days=range(14, 28), **IN_B)]


@pytest.mark.parametrize("read", [moved(), intervals("m")], ids=["located", "not located"])
def test_a_new_supplier_begins_in_the_new_building(site, read):
    new = row(START + 14 * DAY, 14 * 1440, "m", "web", kwh=324, **{"measurement.cost": 90}, **IN_B)
    assert totals(site, *read, charge(0, 14, 70, kwh=324, **IN_A), new) == approx([648] * 3)
    assert linked(site) == (approx(648), approx({"a": 324, "b": 324}))
    assert costs(site) == approx({"a": 70, "b": 90})


def test_the_last_bill_for_one_of_two_buildings_is_late(site):
    billed = [charge(7 * week, 7, 30 + week, kwh=162, **IN_A) for week in range(4)]
    billed += [charge(7 * week, 7, 50, kwh=243, **IN_B) for week in range(3)]
    totals(site, *by_day("grid", range(28), 2.5), *billed)
    assert linked(site) == (approx(1620), approx({"a": 648, "b": 972}))
    unpriced = site.sql("SELECT building, cost, kwh_without_cost FROM building_years ORDER BY 1")
    assert unpriced == [("a", approx(126), 0), ("b", None, approx(243))]


@pytest.mark.parametrize("has_energy", [True, False])
def test_a_gap_in_one_building_is_not_charged_to_the_other(site, has_energy):
    read = [*intervals("m", **IN_A), *intervals("m", days=[*range(14), *range(21, 28)], **IN_B)]
    billed = [charge(day, 14, 100 + day, **({"kwh": 648} if has_energy else {})) for day in (0, 14)]
    totals(site, *read, *billed)
    assert linked(site) == (approx(648 + 486), approx({"a": 648, "b": 486}))
    assert costs(site) == approx({"a": 107, "b": 107})


@pytest.mark.parametrize("has_energy", [True, False])
def test_the_bills_are_late_to_change_their_address(site, has_energy):
    site.write("measurements/tariffs.csv", "carrier,unit_rate\nelectricity,1\n")
    billed = [
        charge(7 * week, 7, 30 + week, **({"kwh": 162} if has_energy else {}), **place)
        for week, place in enumerate([IN_A, IN_A, IN_A, IN_B])
    ]
    totals(site, *moved(), *billed)
    assert linked(site) == (approx(648), approx({"a": 324, "b": 324}))
    assert costs(site) == approx({"a": 61, "b": 65})


@pytest.mark.parametrize("energy", [{"kwh": 1620}, {}])
def test_a_bill_that_spans_the_move_is_split_by_energy(site, energy):
    read = [*by_day("grid", range(14), **IN_A), *by_day("grid", range(14, 28), 4, **IN_B)]
    totals(site, *read, charge(0, 28, 500, **energy))
    work_out(site, reads=False)
    assert costs(site) == approx({"a": 100, "b": 400})


def test_another_carrier_under_the_same_id_is_no_move(site):
    gas = charge(0, 28, 50, kwh=1000, carrier="gas", location="building:g")
    totals(site, *moved(), charge(0, 14, 70, kwh=324, **IN_A), charge(14, 14, 90, kwh=324, **IN_A))
    deliver(site, "c/gas.csv", gas)
    collect(site)
    work_out(site, reads=False)
    assert costs(site) == approx({"a": 70, "b": 90, "g": 50})


@pytest.mark.parametrize("name", ["m", "M"])
def test_a_cost_finds_a_meter_that_two_others_report(site, name):
    cost = row(START, 28 * 1440, name, "supplier", **{"measurement.cost": 160})
    totals(site, *moved(), *by_day("web", range(28)), cost)
    work_out(site, reads=False)
    assert costs(site) == approx({"a": 80, "b": 80})


def test_a_cost_for_another_building_needs_the_very_same_id(site):
    cost = row(START, 28 * 1440, "M", "supplier", **{"measurement.cost": 160}, **IN_B)
    totals(site, *intervals("m", **IN_A), cost)
    work_out(site, reads=False)
    assert costs(site) == {"a": None, "b": approx(160)}


def test_bills_for_two_buildings_at_once_stay_there_though_one_has_no_readings(site):
    totals(site, *intervals("m", **IN_A), charge(0, 28, 70, **IN_A), charge(0, 28, 90, **IN_B))
    work_out(site, reads=False)
    assert costs(site) == approx({"a": 70, "b": 90})


def test_a_bill_names_one_of_two_buildings_and_a_tariff_prices_the_other(site):
    site.write("measurements/tariffs.csv", "carrier,unit_rate\nelectricity,1\n")
    totals(site, *intervals("m", **IN_A), *intervals("m", **IN_B), charge(0, 28, 70, **IN_A))
    work_out(site, reads=False)
    assert costs(site) == approx({"a": 70, "b": 648})


@pytest.mark.parametrize("provider", ["edf", "web"])
def test_a_ledger_repeats_the_cost_of_the_bills(site, provider):
    billed = row(START, 28 * 1440, "m", provider, kwh=648, **{"measurement.cost": 70}, **IN_A)
    totals(site, *intervals("m", **IN_A), billed, charge(0, 28, 70, **IN_A))
    work_out(site, reads=False)
    assert costs(site) == approx({"a": 70})


@pytest.mark.parametrize("opens", [0, 11], ids=["beside the other", "three days before the move"])
def test_a_closed_building_does_not_pay_for_an_estimated_bill(site, opens):
    read = [*by_day("grid", range(14), **IN_A), *by_day("grid", range(opens, 42), **IN_B)]
    first = 324 + sum(WEEK[n % 7] for n in range(opens, 14))
    billed = [charge(14 * nth, 14, kwh, kwh=kwh) for nth, kwh in enumerate([first, 400, 248])]
    totals(site, *read, *billed)
    work_out(site, reads=False)
    assert costs(site) == approx({"a": 324, "b": first - 324 + 648})


@pytest.mark.parametrize(("old", "new"), [(IN_A, IN_B), (IN_B, IN_A)])
def test_readings_from_before_they_had_a_location(site, old, new):
    read = [
        *by_day("grid", range(7)),
        *by_day("grid", range(7, 14), **old),
        *by_day("grid", range(14, 28), **new),
    ]
    totals(site, *read)
    assert linked(site)[1] == approx({old["location"][-1]: 162, new["location"][-1]: 324})
    assert site.sql("SELECT unassigned_kwh FROM site_years") == [(approx(162),)]
    deliver(site, "c/bills.csv", charge(0, 14, 70, kwh=324, **old), charge(14, 14, 70, kwh=324, **new))
    collect(site)
    assert linked(site) == (approx(648), approx({"a": 324, "b": 324}))
    assert costs(site) == approx({"a": 70, "b": 70})
