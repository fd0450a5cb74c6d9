"""Rows that share a period or overlap, and figures that are not in kWh."""

import json
import re
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from hss_assets.measurements.usage.overlaps import Pieces, counted_once
from hss_assets_tests.measurements.collecting import HEADER, Read, at, collect, deliver, row, table, usage

BILLS = """[measurements.collectors.c]
time_zone = "UTC"
meter = "m"
start = "{Month}"
duration = "1 month"
values = [{ column = "kWh" }]
"""


def bill(site, *files, settings="", name="{}.csv"):
    site.write("hss.toml", BILLS + settings)
    for number, lines in enumerate(files):
        text = "".join(f"2024-01,{line}\n" for line in lines.split(";"))
        site.write(f"measurements/c/{name.format(number)}", f"Month,kWh,Text\n{text}")
        loaded = collect(site)["c"]
    return loaded.unreadable or usage(site)["totals"][0]["energy_kwh"]


@pytest.mark.parametrize(
    ("files", "total"),
    [
        (["3000,Peak;3000,Off-peak"], 6000),
        (["7000,Day", "3000,Night", "6500,Day"], 9500),
        (["10000,Estimate", "7000,HT;2000,NT"], 9000),
        (["5000,Bill;5000,Bill"], 5000),
        (["5000,Estimate", "-5000,Credit;4200,Actual"], 4200),
        (["5000,Bill", "-5000,Credit;5000,New price"], 5000),
        (["5000,Bill", "5000,Bill;-5000,Credit;4200,Actual"], 4200),
        (["5000,Estimate;(5000),Credit;4200,Actual;200-,Goodwill"], 4000),
        (["5000,Bill", "-200,Goodwill"], 4800),
        (["1000,Day;300,Night;1300,Total"], 1300),
        (["1000,Day;300,Night;1300,"], 1300),
        (["1000,Day;300,Night", "-100,Goodwill"], 1200),
        (["1000,Day;300,Night;-1300,Credit;1200,Actual"], 1200),
        (["1000,Estimate", "900,Actual 31 day read", "950,Actual 1 day later"], 950),
        (["300,Off-peak", "280,Off peak"], 280),
        (["1000,Standard rate", "300,Economy rate"], 1300),
        (["1000,Bill;-100,Note 1;-100,Note 2"], 800),
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["{}.csv", "latest.csv"])
def test_lines_for_one_period_count_as_what_they_are(site, files, total, name):
    assert bill(site, *files, name=name) == total
    ((ids, count),) = site.sql("select count(distinct source_unique_id), count(*) from measurements")
    assert ids == count


@pytest.mark.parametrize(("rule", "total"), [("add", 9200), ("last", 4200)])
def test_lines_that_may_add_up_or_correct_are_refused_until_a_setting_says(site, rule, total):
    lines = "5000,Estimate;4200,Actual"
    (refusal,) = bill(site, lines)
    assert ("lines 2 and 3" in refusal, "`duplicates = " in refusal, usage(site)["totals"]) == (
        True,
        True,
        [],
    )
    assert bill(site, lines, settings=f'duplicates = "{rule}"') == total


@pytest.mark.parametrize("line", ["300,Night", "-100,Goodwill", "1300,Total"])
def test_a_line_that_is_deleted_from_a_bill_goes(site, line):
    assert bill(site, f"1300,Day;{line}", "1300,Day", name="a.csv") == 1300


def test_two_equal_credit_notes_both_count_and_a_copy_does_not(site):
    assert bill(site, "1000,Bill", "-100,Note 1", "-100,Note 2", "-100.0,Note 2") == 800


@pytest.mark.parametrize("line", ["1500,Total", "900,Actual", "250,Export"])
def test_a_line_beside_tariffs_that_is_not_their_sum_is_refused(site, line):
    assert "lines 3 and 4" in bill(site, f"1000,Day;300,Night;{line}")[0]


def test_a_credit_note_may_come_with_its_bill_and_before_it_by_name(site):
    deliver(site, "c/credit.csv", *(row("2024-01-01", 31 * 1440, kwh=kwh) for kwh in (-1000, 900)))
    deliver(site, "c/invoice.csv", row("2024-01-01", 31 * 1440, kwh=1000))
    collect(site)
    assert usage(site)["totals"][0]["energy_kwh"] == approx(900)


@pytest.mark.parametrize(
    ("files", "total"),
    [
        pytest.param(
            [[(0, 31, 100), (31, 29, 110)], [(0, 60, -210), (0, 60, 180)]], 180, id="one credit for two"
        ),
        pytest.param([[(0, 31, 100), (31, 29, 110)], [(0, 60, -50)]], 160, id="a refund over two"),
        pytest.param(
            [[(0, 31, 90), (31, 29, 90), (60, 31, 5)], [(0, 60, 150), (60, 31, 5)]], 155, id="merged"
        ),
        pytest.param([[(0, 31, 100), (31, 29, 110), (40, 1, -100)]], 110, id="a credit dated one day"),
        pytest.param([[(0, 31, 1000)], [(9, 10, -100)]], 900, id="a refund for some days"),
        pytest.param([[(0, 32, 320), (31, 60, 590)]], 910, id="unequal bills share a day"),
        pytest.param([[(7 * week, 8, 70) for week in range(4)]], 280, id="weekly bills share a day"),
        pytest.param([[(0, 31, 500), (31, 29, -80), (0, 60, 420)]], 420, id="a net meter's closing total"),
    ],
)
def test_bills_of_different_periods(site, files, total):
    for lines in files:
        bills = (row(at("2024-01-01") + timedelta(day), days * 1440, kwh=kwh) for day, days, kwh in lines)
        deliver(site, "c/a.csv", *bills)
        collect(site)
    assert usage(site)["totals"][0]["energy_kwh"] == approx(total)


@pytest.mark.parametrize(
    "more", [{"carrier": "Electricity"}, {"direction": "import"}, {"location": "building:B"}]
)
def test_a_file_that_spells_out_what_another_leaves_unsaid_is_of_the_same_series(site, more):
    deliver(site, "c/day.csv", row("2024-01-10", 1440, kwh=24))
    deliver(site, "c/hours.csv", *(row(f"2024-01-10T{hour:02}:00", kwh=1.5, **more) for hour in range(12)))
    collect(site)
    assert usage(site)["totals"][0]["energy_kwh"] == approx(24)


def test_a_bill_supplies_what_a_register_leaves(site):
    deliver(site, "c/bill.csv", row("2024-01-01", 60 * 1440, kwh=500))
    collect(site)
    days = (row(at("2024-01-01") + timedelta(n), 0, register_kwh=7000 + 40 * n) for n in range(11))
    deliver(site, "c/register.csv", *days)
    collect(site)
    assert [line["energy_kwh"] for line in usage(site, "month")["rows"]] == approx([442, 58])


def test_the_carbon_total_names_meters_and_tariffs_that_stopped(site):
    def days(count, **more):
        return (row(at("2024-01-01") + timedelta(n), 1440, kwh=1, **more) for n in range(count))

    tariffs = (*days(20, meter="two", event="day"), *days(15, meter="two", event="night"))
    deliver(site, "c/a.csv", *days(20), *days(5, meter="dead"), *tariffs, row(meter="room", celsius=20))
    site.write("hss.toml", "[measurements]\ncarbon.carriers.electricity = 100")
    collect(site)
    (lack,) = usage(site, start="2024-01-11", end="2024-01-21")["carbon"]["lacks"]
    assert re.findall(r"(\w+) \(acme\) has (\d+)", lack) == [("dead", "0"), ("two", "75")]


@pytest.mark.parametrize(
    ("name", "carrier"),
    [
        ("Electric - Grid", "electricity"),
        ("Gas  (natural)", "gas"),
        ("Fuel Oil (No. 2)", "oil"),
        ("Gas oil", "gas oil"),
    ],
)
def test_carriers_go_by_their_usual_names(name, carrier):
    assert Read(table(row(kwh=1, carrier=name)))["carrier"] == [carrier]


def test_a_measure_counts_if_its_name_settles_what_it_is(site):
    names = {"consumption_kwh": 1, "gas_therms": 1, "water_litres": 500, "kwh_export": 4}
    deliver(site, "c/a.csv", row() | {f"measurement.{name}": value for name, value in names.items()})
    deliver(site, "c/b.csv", row(meter="tank", carrier="Fuel Oil") | {"measurement.gallons": 9})
    (warning,) = collect(site)["c"].warnings
    report = usage(site)
    assert [(t["carrier"], t["direction"], t["energy_kwh"] or t["volume_m3"]) for t in report["totals"]] == [
        ("electricity", "export", 4),
        ("electricity", "import", 1),
        ("gas", "import", approx(29.3071)),
        ("water", "import", 0.5),
    ]
    assert ("gallons is in no total" in warning, "tank (acme) has 0%" in report["carbon"]["lacks"][-1]) == (
        True,
        True,
    )


@pytest.mark.parametrize("night", [(0, 60), (0, 59), (3, 20)], ids=str)
def test_tariffs_add_up_whatever_their_periods(site, night):
    lines = [(0, 31, 700, "Day"), (31, 29, 700, "Day"), (*night, 600, "Night"), (0, 60, 2000, "Total")]
    first = at("2024-01-01")
    deliver(
        site,
        "c/a.csv",
        *(row(first + timedelta(n), days * 1440, kwh=kwh, text=text) for n, days, kwh, text in lines),
    )
    collect(site)
    assert usage(site)["totals"][0]["energy_kwh"] == approx(2000)


def test_a_corrected_bill_wins_though_its_period_differs_by_a_day(site):
    for name, days, kwh in (("a", 31, 9000), ("b", 30, 900)):
        deliver(site, f"c/{name}.csv", row("2024-01-01", days * 1440, kwh=kwh))
        collect(site)
    assert usage(site)["totals"][0]["energy_kwh"] == approx(900)


@pytest.mark.parametrize(
    ("text", "rejected"),
    [
        ("a,{1},100;a,{2},200;Total,,,300", []),
        ("a,{1},100;a,{2},200;,Summe,,300", []),
        ("a,{1},100;Total a,,,100;b,{1},200;Total b,,,200;Grand total,,,300", []),
        ("a,{1},100;a,{2},200;Total,,,450", [4]),
        ("a,{1},100;a,{2},200;b,,,300", [4]),
    ],
)
def test_a_total_with_no_date_is_rejected_only_if_the_lines_do_not_add_up_to_it(text, rejected):
    periods = None, "2025-01-01,2025-01-31", "2025-02-01,2025-02-28"
    settings = {"meter": "{Meter}", "start": "{From}", "end": "{To} 24:00", "values": [{"column": "kWh"}]}
    read = Read("Meter,From,To,kWh\n" + text.format(*periods).replace(";", "\n") + "\n", **settings)
    assert (read["kwh"], [line for line, *_ in read.rejected]) == ([100, 200], rejected)


@pytest.mark.parametrize("closing", [{"meter": "Total"}, {"note": "Summe"}], ids=str)
def test_a_closing_total_adds_nothing_whatever_its_meter_and_date(closing):
    lines = [row(f"2024-01-0{n}", kwh=n) for n in (1, 2)]
    assert Read(table(*lines, row("2024-01-03", kwh=3, **closing)))["kwh"] == [1, 2]
    assert Read(table(*lines, row("2024-01-03", kwh=4, **closing)))["kwh"] == [1, 2, 4]


def test_both_directions_of_one_event_count(site):
    deliver(site, "c/a.csv", row(kwh=1, direction="import"), row(kwh=2, direction="export"))
    collect(site)
    assert [total["energy_kwh"] for total in usage(site)["totals"]] == [2, 1]


@given(
    st.lists(st.integers(0, 9), min_size=24, max_size=24),
    st.sets(st.tuples(st.sampled_from([1, 2, 6, 12]), st.integers(0, 23))),
)
def test_any_choice_of_finer_rows_leaves_the_total_and_is_kept(hours, chosen):
    spans = {(0, 24)} | {(hour // size * size, hour // size * size + size) for size, hour in chosen}
    start, end = map(np.array, zip(*spans, strict=True))
    amounts = np.array([float(sum(hours[a:b])) for a, b in spans])
    pieces, disputed = counted_once(Pieces(start, end, amounts, 0 * start), np.zeros(len(spans), bool))
    assert (list(pieces.start[1:]), len(disputed)) == (list(pieces.end[:-1]), 0)
    for a, b in spans:
        assert pieces.amount[(pieces.start >= a) & (pieces.end <= b)].sum() == approx(sum(hours[a:b]))


def test_a_quarter_s_bill_supplies_only_the_months_that_have_no_readings(site):
    deliver(site, "c/bill.csv", row("2024-01-01", 91 * 1440, kwh=1000))
    collect(site)
    deliver(site, "c/days.csv", *(row(at("2024-02-01") + timedelta(n), 1440, kwh=2) for n in range(29)))
    collect(site)
    assert [line["energy_kwh"] for line in usage(site, "month")["rows"]] == approx([471, 58, 471])


def test_bills_that_share_the_day_of_the_reading_both_count_in_full(site):
    deliver(site, "c/a.csv", row("2024-01-01", 32 * 1440, kwh=320), row("2024-02-01", 30 * 1440, kwh=150))
    collect(site)
    assert usage(site)["totals"][0]["energy_kwh"] == approx(470)


def test_volumes_show_in_their_unit_and_as_energy_once_that_is_known(site):
    deliver(
        site,
        "c/a.csv",
        row(meter="gas", carrier="Natural Gas") | {"measurement.ccf": 1},
        row(meter="tap", carrier="Water") | {"measurement.litres": 500},
        row(meter="main", kwh=10),
    )
    deliver(site, "c/b.csv", row(meter="oven") | {"measurement.therms": 2})
    collect(site)
    site.write("hss.toml", "[measurements]\ncarbon.carriers.gas = 200")
    report = usage(site)
    found = [(t["carrier"], t["energy_kwh"], t["volume_m3"]) for t in report["totals"]]
    assert found == [
        ("electricity", 10, None),
        ("gas", approx(58.6142), approx(2.8316847)),
        ("water", None, 0.5),
    ]
    assert report["carbon"]["carbon_kg"] == approx(58.6142 * 0.2)
    assert [lack.partition(" with")[0] for lack in report["carbon"]["lacks"]] == [
        "10.0 kWh of electricity",
        "2.8 m³ of gas",
    ]

    site.write(
        "hss.toml", "[measurements]\ncalorific_values.gas = 11\ncarbon.carriers = { gas = 200, power = 100 }"
    )
    gas = 58.6142 + 2.8316847 * 11
    assert usage(site)["carbon"] == {"carbon_kg": approx(gas * 0.2 + 1), "lacks": []}
    query = "select carrier, energy_kwh, volume_m3 from usage_totals where volume_m3 > 0 order by 1"
    assert site.sql(query) == [("gas", approx(gas), approx(2.8316847)), ("water", None, 0.5)]


def test_two_providers_meters_with_one_id_stay_apart(site):
    deliver(site, "c/a.csv", row(provider="a", kwh=1), row(provider="b", kwh=2))
    collect(site)
    assert [(r["provider_id"], r["energy_kwh"]) for r in usage(site, "meter")["rows"]] == [("a", 1), ("b", 2)]


def watts(*values):
    lines = (f"p,m,e,2024-01-01T0{n}:00Z,1,{value}\n" for n, value in enumerate(values))
    return Read(f"{HEADER}\n{''.join(lines)}")["watts"]


def test_a_marker_is_no_value_unless_it_is_like_the_others():
    assert watts(5, -9999, -999.9, -32768, 4294967295, 3.4028235e38) == [5, *[None] * 5]
    assert watts(10, 9999, 9999.9, 6553.5, -99, -99.9, -8888) == [10, *[None] * 6]
    assert watts(4000, 9999, -99) == [4000, 9999, -99]
    assert watts(-1200, -999, 999999, 1100000) == [-1200, -999, 999999, 1100000]


def test_a_cost_never_costs_a_row_its_energy():
    costs = ["£1,250", "1.250,50 €", "(EUR 5.00)", "-$3", "to follow"]
    lines = (f'2024-0{n},1,"{cost}"\n' for n, cost in enumerate(costs, 1))
    values = [{"column": "kWh"}, {"column": "cost", "measure": "cost"}]
    read = Read(
        f"month,kWh,cost\n{''.join(lines)}", start="{month}", meter="m", time_zone="UTC", values=values
    )
    assert (read["kwh"], read["cost"], read.rejected) == ([1] * 5, [1250, 1250.5, -5, -3, None], [])
    assert "cost is not a number in 1 of" in read.warnings[0]


def test_a_day_may_end_at_24_00_in_a_given_format():
    settings = {
        "end": "{at}",
        "duration": "1h",
        "time_format": "%b %d %Y %H:%M",
        "values": [{"column": "kWh"}],
    }
    assert Read("at,kWh\nNov 13 2019 24:00,1\n", **settings)["start_at"] == [at("2019-11-13T23:00")]


def test_a_reading_years_ahead_is_rejected():
    ((_, reason, _),) = Read(f"{HEADER}\np,m,e,2084-01-01T00:00Z,1,1\n").rejected
    assert "Check its year" in reason


def test_readings_nested_in_json_take_the_values_around_them():
    readings = [{"at": "2024-01-01T00:00Z", "kWh": 1}, {"at": "2024-01-01T01:00Z", "kWh": 2}]
    meters = [{"id": name, "readings": readings} for name in "ab"]
    settings = {"start": "{at}", "meter": "{id}", "values": [{"column": "kWh"}]}
    read = Read(json.dumps({"errors": [], "data": {"meters": meters}}), "a.json", **settings)
    assert (read["meter_id"], read["kwh"]) == (list("aabb"), [1, 2, 1, 2])
    total = json.dumps({"id": "a", "kWh": 3, "rows": [*readings, {"at": "2024-01-01T02:00Z"}]})
    assert Read(total, "a.json", **settings)["kwh"] == [1, 2]
    two = json.dumps({"id": "a", "power": readings, "gas": readings[::-1]})
    assert '`records = "power"`' in Read(two, "a.json", **settings).error
    assert Read(two, "a.json", records="gas", **settings)["kwh"] == [2, 1]
