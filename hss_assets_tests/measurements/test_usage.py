"""Energy, coverage, totals and carbon, against arithmetic."""

import tempfile
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pytest import approx

from hss_assets.errors import InputError
from hss_assets.measurements import collector_run
from hss_assets.measurements.store.index import read_index, rows_folder
from hss_assets.measurements.usage import periods
from hss_assets.measurements.usage.build import build_month
from hss_assets.measurements.usage.carbon import load_intensities
from hss_assets_tests.measurements.collecting import at, collect, deliver, meter, row, table, usage
from hss_assets_tests.support.site import Site


def column(report, *names):
    return [tuple(line[name] for name in names) for line in report["rows"]]


def test_watts_are_the_mean_power_over_each_row(site):
    watts = (264, 262, 268, 248, 259)
    deliver(site, "c/a.csv", *(row(f"2023-05-12T15:{18 + n}:05", 1, watts=w) for n, w in enumerate(watts)))
    collect(site)
    found = site.sql(
        "select period_start, energy_kwh, carbon_kg, coverage, carrier, direction from usage_hourly"
    )
    assert found == [
        (at("2023-05-12T15:00"), approx(0.0216833, 1e-5), None, approx(5 / 60), "electricity", "import")
    ]
    assert site.sql("select coverage from usage_daily") == [(approx(5 / 1440),)]


def test_an_energy_reading_wins_over_power_and_a_gap_is_no_zero(site):
    deliver(
        site,
        "c/a.csv",
        row("2024-01-10T00:00", kwh=2, watts=1),
        row("2024-01-10T01:00", watts=""),
        row("2024-01-10T02:00") | {"measurement.Wh": 500},
        row("2024-01-10T03:00", 0, kwh=1),
    )
    collect(site)
    found = site.sql("select hour(period_start), energy_kwh, coverage from usage_hourly order by 1")
    assert found == [(0, 2, 1), (2, 0.5, 1), (3, 1, 0)]


ROWS = st.lists(
    st.tuples(st.integers(-3000, 3000), st.integers(1, 4000), st.integers(0, 5000), st.sampled_from("ab")),
    min_size=1,
    max_size=8,
)


@settings(max_examples=12)
@given(ROWS, st.sampled_from(["Europe/Berlin", "Asia/Kathmandu", "America/St_Johns"]))
def test_energy_is_conserved_from_rows_to_hours_to_days(rows, zone):
    origin = at("2024-04-01")
    by_hour, covered = Counter(), Counter()
    for event, (start, length, watts, name) in enumerate(rows):
        for minute in range(start, start + length):
            key = name, str(event), origin + timedelta(hours=minute // 60)
            by_hour[key] += watts / 60_000
            covered[key] += 1
    total = sum(length * watts / 60_000 for _, length, watts, _ in rows)
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        made = [
            row(origin + timedelta(minutes=s), n, m, event=i, watts=w) for i, (s, n, w, m) in enumerate(rows)
        ]
        deliver(site, "c/a.csv", *made)
        collect(site)
        found = site.sql(
            "select meter_id, event_id, period_start, energy_kwh, coverage * 60 from usage_hourly"
        )
        assert {line[:3]: line[3] for line in found} == approx(dict(by_hour))
        assert {line[:3]: line[4] for line in found} == approx(dict(covered))
        assert site.sql("select sum(energy_kwh) from usage_daily") == [(approx(total),)]
        assert sum(kwh for (kwh,) in column(usage(site, "day", zone), "energy_kwh")) == approx(total)


def test_days_are_those_of_the_chosen_zone(site):
    deliver(site, "c/a.csv", row("2024-03-29", 5 * 1440, watts=1000), row("2024-03-30T18:00", 30, "n", kwh=7))
    collect(site)
    berlin = usage(site, "day", "Europe/Berlin", "2024-03-30", "2024-04-02", meter="m")
    assert column(berlin, "period_start", "energy_kwh", "coverage") == [
        ("2024-03-30T00:00:00+01:00", 24, 1),
        ("2024-03-31T00:00:00+01:00", 23, 1),
        ("2024-04-01T00:00:00+02:00", 24, 1),
    ]
    assert column(usage(site, "month", "Europe/Berlin", meter="m"), "energy_kwh") == [(70,), (50,)]
    india = usage(site, "day", "Asia/Kolkata", meter="n")
    assert column(india, "period_start", "energy_kwh") == [("2024-03-30T00:00:00+05:30", 7)]
    assert column(usage(site, "", "UTC", "2024-03-28", "2024-03-30", meter="m"), "coverage") == [(0.5,)]


@pytest.mark.parametrize(
    ("start", "labels"),
    [
        ("2024-04-06T14:00", ["01:00:00+11:00", "01:30:00+10:30", "02:00:00+10:30"]),
        ("2024-10-05T14:30", ["01:00:00+10:30", "02:30:00+11:00", "03:00:00+11:00"]),
    ],
)
def test_clocks_that_change_by_half_an_hour_make_one_short_hour(site, start, labels):
    deliver(site, "c/a.csv", row(start, 150, watts=1000))
    collect(site)
    starts, *figures = zip(
        *column(usage(site, "hour", "Australia/Lord_Howe"), "period_start", "energy_kwh", "coverage"),
        strict=True,
    )
    assert ([start[11:] for start in starts], figures) == (labels, [(1, 0.5, 1), (1, 1, 1)])


def test_overlaps_are_flagged_and_cover_their_time_once(site):
    deliver(site, "c/a.csv", row("2024-01-10T12:00", 20, watts=60), row(meter="fine", watts=1))
    collect(site)
    deliver(site, "c/b.csv", row("2024-01-10T12:10", 20, watts=60), row("2024-01-10T12:50", 10, watts=60))
    collect(site)
    (overlap,) = build_month(site.settings, "2024-01")[0].overlaps
    assert "meter m " in overlap and "12:10 UTC" in overlap
    assert column(usage(site, meter="m"), "energy_kwh", "coverage") == [(approx(0.04), approx(40 / 60))]


def test_only_the_months_that_changed_are_rebuilt(site):
    deliver(site, "c/a.csv", *(row(f"2024-0{n}-10", id=str(n), kwh=n) for n in (1, 2, 3)))
    collect(site)
    deliver(site, "c/b.csv", row("2024-03-11", id="2", kwh=20))
    collect(site, usage=False)
    assert [build_month(site.settings, f"2024-0{n}")[1] for n in (1, 2, 3)] == [True, False, False]
    assert column(usage(site, "month"), "energy_kwh") == [(1,), (23,)]


CHANGES = st.lists(
    st.lists(
        st.tuples(
            st.sampled_from("wxyz"),
            st.sampled_from("ab"),
            st.integers(-8, 8),
            st.sampled_from([0, 30, 60, 150]),
            st.sampled_from(["watts", "celsius", "register_kwh"]),
            st.integers(1, 9),
        ),
        min_size=1,
        max_size=3,
    ),
    min_size=3,
    max_size=4,
)


@settings(max_examples=5, phases=[Phase.generate])
@given(CHANGES)
@pytest.mark.long
def test_a_month_that_was_patched_equals_one_built_anew(deliveries):
    def state(**options):
        built = [build_month(site.settings, month, **options)[0] for month in ("2024-01", "2024-02")]
        views = [site.sql(f"from {view} order by all") for view in ("usage_hourly", "measures_hourly")]
        rounded = [[round(v, 9) if isinstance(v, float) else v for v in r] for view in views for r in view]
        return rounded, [(month.series, month.overlaps, month.leaps) for month in built]

    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        lasting = [row("2024-01-31T22:15", 210, name, event, watts=50) for name, event in ("ae", "bf", "cf")]
        deliver(site, "c/lasting.csv", *lasting)
        for number, rows in enumerate(deliveries):
            made = [
                row(
                    at("2024-02-01") + timedelta(minutes=30 * start), minutes, name, id=id, **{measure: value}
                )
                for id, name, start, minutes, measure, value in rows
            ]
            deliver(site, f"c/{number % 2}.csv", *made)
            collect(site)
        assert state() == state(force=True)


def test_new_rows_sum_up_only_their_meters_and_hours(site, monkeypatch):
    deliver(site, "c/a.csv", *(row(f"2024-01-1{n}", meter=name, kwh=1) for n in range(9) for name in "mn"))
    collect(site)
    summed, add = [], periods.Window.add
    monkeypatch.setattr(
        periods.Window, "add", lambda self, rows: summed.append(len(rows.get("start", ()))) or add(self, rows)
    )
    deliver(site, "c/b.csv", row("2024-01-13T05:30", kwh=2))
    collect(site)
    assert (sum(summed), usage(site)["totals"][0]["energy_kwh"]) == (1, 20)

    site.write("measurements/c/b.csv", table(row("2024-01-13T05:30", kwh=5)))
    collect(site, usage=False)
    live = {rows_folder(site.settings) / name for name in read_index(site.settings).files}
    for retired in set(rows_folder(site.settings).glob("kind=*/*/*/*.parquet")) - live:
        retired.unlink()
    collect(site)
    assert usage(site)["totals"][0]["energy_kwh"] == 23


def test_other_measures_get_statistics(site):
    deliver(site, "c/a.csv", row("2024-01-10T12:00", 15, celsius=10), row("2024-01-10T12:15", 90, celsius=30))
    collect(site)
    query = "select count, sum, min, max, mean from measures_{} where name = 'celsius' order by period_start"
    assert site.sql(query.format("hourly")) == [(2, 25, 10, 30, 25), (0, 15, 30, 30, 30)]
    whole = (2, 40, 10, 30, approx((10 * 15 + 30 * 90) / 105))
    assert site.sql(query.format("daily")) == [whole]
    assert site.sql("select count(*) from measures_daily, measures_hourly") == [(2,)]
    assert site.sql("select 'names no view, so all are made'")
    assert column(usage(site, measure="Celsius"), "count", "sum", "min", "max", "mean") == [whole]
    assert site.sql("from usage_hourly") == []
    deliver(site, "c/b.csv", row(meter="it's", kwh=1))
    collect(site)
    assert site.sql("select meter_id, has_energy from series order by 1") == [("it's", True), ("m", False)]


@pytest.mark.parametrize(
    ("readings", "steps"),
    [
        ([100, 110, 5, 15], [10, 5, 10]),
        ([100, 110, 0, 4], [10, 0, 4]),
        ([8000, 8001, 0, 0, 8004], [1, 1, 1, 1]),
        ([8000, 8001, 17, 8003], [1, 1, 1]),
        ([8000, 8001, 999999, 8003], [1, 1, 1]),
        ([8000, 8001, 3000, 3002], [1, None, 2]),
        ([8000, 8001, 7000, 7002], [1, None, 2]),
        ([8000, 8001, 30000, 30002], [1, None, 2]),
        ([0, 0, 8000, 8001], [0, None, 1]),
        ([8000, 8000.01, 8050.01, 8050.02], [0.01, 50, 0.01]),
    ],
    ids=[
        "reset",
        "reset to zero",
        "zeros",
        "dip",
        "spike",
        "used meter",
        "small fall",
        "older meter",
        "zeros first",
        "charger",
    ],
)
def test_a_register_is_differenced_across_files_and_months(site, readings, steps):
    hours = [at("2024-01-31T22:00") + timedelta(hours=n) for n in range(len(readings))]
    for n, value in enumerate(readings):
        deliver(site, f"c/{n}.csv", row(hours[n], 0, register_kwh=value))
    collect(site)
    found = dict(site.sql("select period_start, energy_kwh from usage_hourly"))
    assert found == approx({hour: step for hour, step in zip(hours, steps, strict=False) if step is not None})
    leaps = [build_month(site.settings, month)[0].leaps for month in ("2024-01", "2024-02")]
    assert sum(map(len, leaps)) == steps.count(None)


def test_a_later_reading_fills_the_months_since_the_last(site):
    deliver(site, "c/a.csv", row("2024-01-01", 0, register_kwh=1000))
    collect(site)
    deliver(site, "c/b.csv", row("2024-04-01", 0, register_kwh=1091))
    collect(site)
    assert column(usage(site, "month"), "energy_kwh") == [(approx(31),), (approx(29),), (approx(31),)]


def test_measurements_join_their_meter_whichever_arrives_first(site):
    deliver(
        site,
        "c/a.csv",
        row(meter="a", kwh=1),
        row(meter="a", event="away", kwh=2, location="building:depot"),
        row(meter="b", provider="ACME Ltd", kwh=4),
        row(meter="twice", provider="third", kwh=8),
    )
    collect(site)
    places = {"a": "Site:north/building:office/floor:1", "b": "site:north/building:hall", "twice": "x"}
    records = [meter(name, location=place) for name, place in places.items()]
    deliver(site, "d/meters.csv", *records, meter("twice", provider="other", location="y"))
    collect(site, usage=False)
    located = [(places["a"],), ("building:depot",), (places["b"],), (None,)]
    assert site.sql("select location from measurements order by kwh") == located
    assert site.sql("select location from usage_daily order by energy_kwh") == located
    by_building = column(usage(site, "location:building"), "location_building", "energy_kwh")
    assert by_building == [("depot", 2), ("hall", 4), ("office", 1), (None, 8)]
    assert column(usage(site, "purpose", location="site:north"), "purpose", "energy_kwh") == [("mains", 5)]
    assert column(usage(site, "location:1", meter="b"), "location_1") == [("site:north",)]
    assert site.sql("select depth, value from location_levels where level = 'floor'") == [(3, "1")]
    loose = collector_run.meter_findings(site.settings).loose_joins
    assert ["joined to the record of acme" in loose[0], "twice" in loose[1]] == [True, True]


def test_totals_keep_exports_and_gas_apart_and_count_a_sub_meter_once(site):
    deliver(
        site,
        "c/meters.csv",
        meter("main"),
        meter("floor", "floor", parent="main"),
        meter("lamp", "lighting", parent="floor"),
        meter("pv", "solar", direction="Exported", parent="main"),
        meter("boiler", "heating", carrier="Gas"),
    )
    amounts = {"main": 100, "floor": 30, "lamp": 5, "pv": 7, "boiler": 50}
    main_is_down = [
        row("2024-01-10T13:00", meter="floor", kwh=20),
        row("2024-01-10T13:00", meter="lamp", kwh=1),
    ]
    deliver(site, "c/a.csv", *(row(meter=name, kwh=kwh) for name, kwh in amounts.items()), *main_is_down)
    collect(site)
    totals = [("electricity", "export", 7), ("electricity", "import", 120), ("gas", "import", 50)]
    assert column(usage(site), "carrier", "direction", "energy_kwh") == totals
    by_meter = usage(site, "meter")
    assert [tuple(total.values())[:3] for total in by_meter["totals"]] == totals
    assert column(by_meter, "meter_id", "energy_kwh", "counted_kwh")[1:4] == [
        ("floor", 50, 20),
        ("lamp", 6, 0),
        ("main", 100, 100),
    ]
    assert usage(site, purpose="lighting")["totals"][0]["energy_kwh"] == 6
    query = "select carrier, direction, sum(counted_kwh) from usage_daily group by all order by all"
    assert site.sql(query) == totals
    site.write("hss.toml", "[measurements.carbon]\ncarriers.electricity = 500")
    query = "select sum(columns('kwh|kg')) from usage_totals where direction = 'import' group by carrier"
    assert site.sql(f"{query} order by 1") == [(50, None, 50), (120, 60, 0)]
    assert site.sql("select sum(counted_carbon_kg) from usage_daily") == [(60,)]


def test_wrong_parents_are_named_and_lose_no_energy(site):
    deliver(site, "c/meters.csv", meter("a", parent="b"), meter("b", parent="a"), meter("c", parent="nobody"))
    deliver(site, "c/a.csv", *(row(meter=name, kwh=1) for name in "abc"))
    collect(site)
    assert len(collector_run.meter_findings(site.settings).wrong_parents) == 3
    assert usage(site)["totals"][0]["energy_kwh"] == 3


OWID = "Entity,Code,Year,Carbon intensity of electricity - gCO2/kWh\nEurope,,2022,300\n"
OWID += "United Kingdom,GBR,2021,250\nUnited Kingdom,GBR,2022,200.5\n"


def test_carbon_follows_the_country_and_year(site):
    uk = {"location": "region:eu/country:uk", "kwh": 10}
    deliver(
        site,
        "c/a.csv",
        *(row(f"{year}-06-01", **uk) for year in (2020, 2021, 2024)),
        row("2024-06-01", meter="nowhere", kwh=3),
        row("2024-06-01", meter="pv", direction="export", **uk),
        row("2024-06-01", meter="boiler", carrier="gas", **uk),
    )
    collect(site)
    query = "select carbon_kg from usage_daily order by meter_id, period_start"
    assert site.sql(query) == [(None,)] * 6
    for text in (OWID, "\ufeffTitle\n" + OWID.replace(",", ";").replace(".", ",").upper()):
        site.write("measurements/carbon_intensity.csv", text)
        assert site.sql(query) == [(None,), (None,), (2.5,), (approx(2.005),), (None,), (None,)]
    (total,) = usage(site, carrier="electricity", direction="import")["totals"]
    assert (total["energy_kwh"], total["carbon_kg"], total["kwh_without_factor"]) == (33, 4.505, 13)

    site.write("measurements/carbon_intensity.csv", "country,gCO2 per kWh\nGB,100\n")
    site.write(
        "hss.toml", '[measurements.carbon]\ncountry = "de"\ncountries.Germany = 400\ncarriers.gas = 200'
    )
    assert site.sql(query) == [(2,), (1,), (1,), (1,), (approx(1.2),), (None,)]
    site.write("measurements/carbon_intensity.csv", "country,gCO2 per kWh\nGB,lots\n")
    with pytest.raises(InputError, match=r"carbon_intensity\.csv, line 2"):
        site.sql(query)


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("country,kgCO2e/kWh\nde,0.4", 400),
        ("country,co2_kg_per_kwh\nde,0.4", 400),
        ("country,kg CO₂ per MWh\nde,400", 400),
        ("country,Intensity (tCO2/MWh)\nde,0.4", 400),
        ("country,lb/MWh\nde,1000", 453.59237),
        ("country,Greenhouse gas intensity per kWh\nde,400", 400),
        ("country,source,gCO2e/kWh\rde,UBA,400", 400),
        ("country\tfactor\r\nde\t400".encode("utf-16"), 400),
        ("country,factor\nde,0.4", "too small"),
        ("country,month,intensity\nde,1,400\nde,2,300", "line 3: de has a value already"),
    ],
)
def test_a_carbon_table_is_read_in_its_own_unit_or_refused(site, text, result):
    site.write("measurements/carbon_intensity.csv", text)
    if isinstance(result, str):
        with pytest.raises(InputError, match=result):
            load_intensities(site.settings)
    else:
        assert load_intensities(site.settings) == {"DEU": {0: approx(result)}}


def test_silent_meters_are_named_by_the_newest_month(site, monkeypatch):
    def silent():
        months = site.stages("measurements")[1]
        return [months.observe(month).recipe["silent"] for month in months.partitions()]

    days = [f"2024-01-{n}" for n in range(25, 32)] + ["2024-02-01", "2024-02-05"]
    monthly = [row(start, meter="monthly", kwh=1) for start in ("2024-01-01", "2024-01-29")]
    stopped = [row(start, meter="stopped", kwh=1) for start in days[:3]]
    deliver(site, "c/a.csv", *(row(start, kwh=1) for start in days), *stopped, *monthly)
    collect(site, usage=False)
    assert silent() == [[], ["Meter stopped (acme) has been silent since 2024-01-27 01:00 UTC."]]
    site.write("hss.toml", '[measurements]\nretired_meters = ["stop*", "monthly"]')
    assert silent() == [[], []]

    monkeypatch.setattr("time.time", lambda: at("2024-02-06T02:00").timestamp())
    deliver(site, "c/b.csv", row("2024-02-06", kwh=1))
    collect(site, usage=False)
    assert silent() == [[], []]
    monkeypatch.setattr("time.time", lambda: at("2024-02-20").timestamp())
    assert silent() == [[], ["Meter m (acme) has been silent since 2024-02-06 01:00 UTC."]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"by": "week"}, "cannot be grouped by 'week'"),
        ({"zone": "../etc"}, "not a time zone"),
        ({"start": "01/02/2024"}, "not a time such as"),
        ({"start": "2024-02", "end": "2024"}, "is empty"),
        ({"start": "2024-01-01T00:07"}, "quarter"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(site, arguments, cause):
    with pytest.raises(InputError, match=cause):
        usage(site, **arguments)


@pytest.mark.parametrize(
    ("asked", "kwh"),
    [
        ({"meter": " p-1"}, 1),
        ({"meter": "Hall"}, 2),
        ({"meter": "hall"}, 4),
        ({"meter": "HALL"}, 6),
        ({"location": "Building:north"}, 1),
        ({"meter": "LIFT", "provider": "b"}, 16),
    ],
)
def test_a_name_may_be_asked_for_in_any_letter_case_unless_that_tells_two_apart(site, asked, kwh):
    start = at("2024-01-01T00:00")
    own = row(start, 60, "P-1", kwh=1, location="site:a/building:North")
    deliver(site, "c/a.csv", own, row(start, 60, "Hall", kwh=2), row(start, 60, "hall", kwh=4))
    deliver(site, "c/b.csv", row(start, 60, "LIFT", "a", kwh=8), row(start, 60, "lift", "b", kwh=16))
    collect(site)
    assert [total["energy_kwh"] for total in usage(site, **asked)["totals"]] == [kwh]


def test_an_empty_site_has_empty_views(site):
    assert usage(site, "day,meter") == {"time_zone": "UTC", "rows": [], "totals": []}
    for view in (
        "measurements",
        "measurement_values",
        "meters",
        "rejected_rows",
        "usage_daily",
        "measures_daily",
    ):
        assert site.sql(f"from {view}") == []
