"""The degree-day fit, on simulated files with a known saving and on made-up buildings."""

from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from hss_assets.energy.years.calendar import Calendar
from hss_assets.energy.years.degree_days import fit
from hss_assets_tests.energy.estate import days_of, made_up_weather, rows, work_out
from hss_assets_tests.support import needs
from hss_assets_tests.support.site import Site

SETTINGS = """
[measurements]
time_zone = "America/Chicago"
weather_meter = "outside"

[measurements.collectors.gas]
meter = "gas"
location = "building:home"
start = "{start}"
values = [{ column = "value", unit = "therms" }]

[measurements.collectors.electricity]
meter = "electricity"
location = "building:home"
start = "{start}"
values = [{ column = "value", unit = "kWh" }]

[measurements.collectors.temp]
meter = "outside"
start = "{dt}"
values = [{ column = "tempF", measure = "fahrenheit" }]
"""
DAYS = days_of(2023)
CELSIUS = np.array(list(made_up_weather(DAYS).values())) + 3
WEEKDAYS = np.array([day.weekday() for day in DAYS])


@pytest.fixture(scope="module")
def illinois(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("illinois"))
    site.write("hss.toml", SETTINGS)
    for name in ("gas", "electricity", "temp"):
        site.write(
            f"measurements/{name}/a.csv.gz", next(needs.shared("data/energy").glob(f"il-{name}*.csv.gz"))
        )
    work_out(site)
    return site


def test_the_stated_totals_of_gas(illinois):
    query = "select year(period_start), sum(energy_kwh) from usage_hourly where carrier = 'gas' group by 1"
    years = dict(illinois.sql(query))
    assert (years[2016], years[2017]) == approx((30_718.918, 27_254.566), abs=1e-3)


def test_the_saving_of_a_tenth_is_found_within_three_points(illinois):
    found = {r["carrier"]: r for r in rows(illinois, "from building_years where year = 2017")}
    assert {c: r["weather_adjusted_change"] for c, r in found.items()} == approx(
        {"gas": -0.1, "electricity": -0.1}, abs=0.03
    )
    assert illinois.sql("select heating_below_c from meter_years where year = 2017 and carrier = 'gas'") == [
        (approx(15.6, abs=1),)
    ]


def test_the_years_at_the_edges_are_parts_and_have_no_change(illinois):
    query = "select distinct year, is_whole, weather_adjusted_change is null from building_years order by 1"
    assert illinois.sql(query) == [
        (2015, False, True),
        (2016, True, True),
        (2017, True, False),
        (2018, False, True),
    ]


@given(
    st.integers(1, 500),
    st.sampled_from([0, 2, 30]),
    st.integers(20, 32).map(lambda half: half / 2),
    st.sampled_from([0, 5]),
    st.integers(36, 42).map(lambda half: half / 2),
    st.booleans(),
)
def test_a_building_that_follows_the_model_is_found_again(base, heating, below, cooling, above, is_billed):
    kwh = base + heating * np.maximum(below - CELSIUS, 0) + cooling * np.maximum(CELSIUS - above, 0)
    kwh = kwh if is_billed else kwh + 7 * (WEEKDAYS < 5)
    found = fit(kwh, CELSIUS, WEEKDAYS, np.array([day.month for day in DAYS]) if is_billed else None)
    assert (found.heating, found.cooling) == (
        approx((below, heating)) if heating else None,
        approx((above, cooling)) if cooling else None,
    )
    assert found.expected(CELSIUS, WEEKDAYS) == approx(kwh)


@given(st.integers(0, 1000))
def test_its_error_is_that_of_numpys_least_squares(seed):
    kwh = 50 + 4 * np.maximum(15 - CELSIUS, 0) + np.random.default_rng(seed).normal(0, 5, len(DAYS))
    found = fit(kwh, CELSIUS, WEEKDAYS, None)
    terms = [
        np.maximum(found.heating[0] - CELSIUS, 0),
        *([np.maximum(CELSIUS - found.cooling[0], 0)] if found.cooling else []),
    ]
    _, (squares,), *_ = np.linalg.lstsq(np.column_stack([*terms, np.eye(7)[WEEKDAYS]]), kwh)
    assert found.rmse == approx((squares / (len(DAYS) - 7 - 2 * len(terms))) ** 0.5)


@pytest.mark.parametrize(
    "zone", ["UTC", "Europe/London", "Asia/Kolkata", "Australia/Lord_Howe", "America/Santiago"]
)
def test_each_local_day_gets_all_of_its_hours_and_no_more(zone):
    calendar = Calendar(2024, ZoneInfo(zone))
    hours = calendar.hours().to_pydict()
    assert np.bincount(hours["day"], hours["share"]) * 3_600_000 == approx(calendar.day_ms)
    assert calendar.day_ms.sum() == 731 * 86_400_000
