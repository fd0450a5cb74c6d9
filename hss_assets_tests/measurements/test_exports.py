"""Green Button, NEM12 and Portfolio Manager, with no settings."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from hss_assets_tests.measurements.collecting import Read, at, collect, usage
from hss_assets_tests.measurements.workbooks import workbook
from hss_assets_tests.support import needs
from hss_assets_tests.support.site import Site

REAL = {
    "green": "energy/TestGBDataHourlyNineDaysBinnedDaily.xml",
    "star": "energy/example-pm-monthly-meter-usage-2-cost-meters.xlsx",
    "nem": "meters/nem12_month_solar.csv",
}


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("exports"))
    for name, path in REAL.items():
        site.write(f"measurements/{name}/{path}", needs.shared(f"data/{path}"))
    assert [(loaded.unreadable, loaded.rejected) for loaded in collect(site).values()] == [([], 0)] * 3
    return site


def totals(site, provider):
    return {(t["carrier"], t["direction"]): t["energy_kwh"] for t in usage(site, provider=provider)["totals"]}


def test_the_real_green_button_file(real):
    assert totals(real, "green") == {("electricity", "import"): approx(199.563)}
    query = (
        "select count(*), min(start_at), sum(cost), any_value(currency) from measurements where "
        "collector = 'green'"
    )
    # The file's own summary gives the bill as 2208000 hundred-thousandths.
    assert real.sql(query) == [(216, at("2014-01-01T05:00"), approx(22.08, abs=0.03), "USD")]


def test_the_real_portfolio_manager_export(real):
    assert totals(real, "star") == {
        ("electricity", "import"): approx(422_635.5, abs=0.05),
        ("gas", "import"): approx(545_178.5, abs=0.05),
    }
    query = (
        "select location, sum(cost), max(end_at) from measurements where collector = 'star' group by 1 "
        "order by 1"
    )
    march = at("2016-03-01")
    assert real.sql(query) == [("building:5766973", 1000, march), ("building:5766975", None, march)]


def test_the_real_nem12_file(real):
    assert totals(real, "nem") == {
        ("electricity", "import"): approx(270.738),
        ("electricity", "export"): approx(589.172),
    }
    assert real.sql("select min(start_at) from measurements where collector = 'nem'") == [
        (at("2023-02-28T14:00"),)
    ]


def test_a_collector_that_maps_other_files_still_recognises_them():
    mapping = {"start": "{Day}", "meter": "{Id}", "values": [{"column": "kWh"}], "location": "building:hall"}
    read = Read(needs.shared(f"data/{REAL['green']}").read_bytes(), **mapping)
    assert (sum(read["kwh"]), set(read["location"])) == (approx(199.563), {"building:hall"})


def nem(*records):
    return "\n".join(["100,NEM12,202401020000,MDP,RETAILER", *records, "900", ""])


def channel(suffix, unit="kWh", minutes=720, configuration="E1B1Q1"):
    return f"200,NMI0000001,{configuration},1,{suffix},N1,SERIAL,{unit},{minutes},"


def day(*values, quality="A", when="20240101"):
    return f"300,{when},{','.join(map(str, values))},{quality},,,20240102000000,"


@given(st.lists(st.integers(0, 9999), min_size=48, max_size=48), st.sampled_from(["WH", "kWh", "MWH"]))
def test_nem12_keeps_every_interval_in_its_place(values, unit):
    read = Read(nem(channel("E1", unit, 30), day(*values)))
    kept = dict(zip(read["start_at"], read[unit.lower()], strict=True))
    halves = {
        int((start - at("2023-12-31T14:00")).total_seconds()) // 1800: kwh for start, kwh in kept.items()
    }
    assert halves == dict(enumerate(values))


def test_nem12_counts_neither_reactive_energy_nor_a_check_meter_nor_null_data(site):
    records = [
        channel("E1"),
        day(1, 2),
        day(0, 7, quality="V", when="20240102"),
        "400,1,1,N,,",
        "400,2,2,A,,",
    ]
    records += [
        channel("Q1", "kVArh"),
        day(50, 50),
        channel("F1"),
        day(1, 2),
        channel("B1", "Wh"),
        day(500, 0),
    ]
    site.write("measurements/c/a.csv", nem(*records))
    collect(site)
    assert totals(site, "c") == {("electricity", "import"): 10, ("electricity", "export"): 0.5}
    assert site.sql("select count(*) from measurements where event_id = 'E1'") == [(3,)]


def test_a_bad_nem12_record_is_rejected_by_its_line_and_a_cut_file_is_named():
    records = [
        day(1, 2),
        channel("E1"),
        day(1),
        day(1, 2, 3),
        day(1, "x"),
        day(4, 5, when="2024013"),
        "700,?",
    ]
    read = Read(nem(*records).removesuffix("900\n"))
    assert ([line for line, *_ in read.rejected], read["kwh"]) == ([2, 4, 5, 6, 7, 8], [1])
    assert "900 record" in read.warnings[0]


def test_nem12_as_a_spreadsheet_saves_it():
    text = nem(channel("E1"), day(1.25, 2)).replace(",", ";").replace("1.25", "1,25").replace("\n", ";;;\r\n")
    assert Read(f"\ufeffMeter data;;\r\n;;\r\n{text}")["kwh"] == [1.25, 2]
    cells = [
        [int(c) if c.isdigit() else c for c in line.split(",")]
        for line in nem(channel("E1"), day(3, 4)).split()
    ]
    assert Read(workbook("xlsx", A=cells))["kwh"] == [3, 4]


def test_nem13():
    record = (
        "250,NMI0000001,11,1,11,11,S,E,000100,20240101090000,A,,,000350,20240401100000,A,,,250,kWh,,"
        "20240402000000,"
    )
    read = Read(f"100,NEM13,202404020000,MDP,RETAILER\n{record}\n900\n")
    assert (read["kwh"], read["end_at"], read["direction"]) == ([250], [at("2024-04-01T00:00")], ["import"])


def entry(own, resource, content, *related):
    links = "".join(f'<a:link rel="related" href="{href}"/>' for href in related)
    return (
        '<a:entry><a:link rel="self" '
        f'href="{own}"/>{links}<a:content><{resource}>{content}</{resource}></a:content></a:entry>'
    )


def reading(point, number, values, seconds=3600, **kind):
    """A MeterReading with its type and its block."""
    own = f"/User/7/UsagePoint/{point}/MeterReading/{number}"
    periods = (
        f"<IntervalReading><timePeriod><duration>{seconds}</duration><start>"
        f"{1704067200 + seconds * n}</start>"
        f"</timePeriod><value>{value}</value></IntervalReading>\n"
        for n, value in enumerate(values)
    )
    return (
        entry(f"{own}/IntervalBlock/1", "IntervalBlock", "".join(periods))
        + entry(own, "MeterReading", "", f"/ReadingType/{point}-{number}")
        + entry(
            f"/ReadingType/{point}-{number}",
            "ReadingType",
            "".join(f"<{k}>{v}</{k}>" for k, v in kind.items()),
        )
    )


def point(name, kind):
    return entry(
        f"/User/7/UsagePoint/{name}", "UsagePoint", f"<ServiceCategory><kind>{kind}</kind></ServiceCategory>"
    )


def feed(*entries):
    return f'<?xml version="1.0"?>\n<a:feed xmlns:a="http://www.w3.org/2005/Atom" xmlns="http://naesb.org/espi">{"".join(entries)}</a:feed>'


def test_green_button_by_each_readings_own_type(site):
    electric = [
        reading("1", 1, [1000, 2000], uom=72, flowDirection=1),
        reading("1", 2, [-1, -3], uom=72, flowDirection=19, powerOfTenMultiplier=3),
        reading("1", 3, [900, 1900], uom=72, flowDirection=4),
        reading("1", 4, [5000, 9000], uom=38, flowDirection=1),
        reading("1", 5, [70, 70], uom=73),
    ]
    gas = reading("555001", 1, [1500, 500], 86400, uom=169, powerOfTenMultiplier=-3)
    water = reading("555002", 1, [100, 101, 103], 86400, uom=42, accumulationBehaviour=1)
    bill = "<billingPeriod><duration>172800</duration><start>1704067200</start></billingPeriod>"
    bill += "<billLastPeriod>450000</billLastPeriod><currency>124</currency>"
    summary = entry("/User/7/UsagePoint/555001/UsageSummary/1", "UsageSummary", bill)
    points = point("1", 0), point("555001", 1), point("555002", 2)
    site.write("measurements/c/a.xml", feed(*electric, gas, water, summary, *points))
    collect(site)
    found = {
        (r["meter_id"], r["carrier"], r["direction"]): (r["energy_kwh"], r["volume_m3"])
        for r in usage(site, "meter")["rows"]
    }
    assert found == {
        ("7-1", "electricity", "import"): (3, None),
        ("7-1", "electricity", "export"): (4, None),
        ("555001", "gas", "import"): (approx(2 * 29.3071), None),
        ("555002", "water", "import"): (None, 3),
    }
    assert site.sql("select meter_id, cost, currency from measurements where cost > 0") == [
        ("555001", 4.5, "CAD")
    ]


def test_green_button_that_cannot_be_read_says_why():
    whole = feed(point("1", 0), reading("1", 1, [1, "x"], uom=72))
    assert ([line for line, *_ in Read(whole).rejected], Read(whole)["kwh"]) == ([3], [0.001])
    assert "cut short" in Read(whole[:-40]).error
    assert "unit" in Read(feed(point("1", 0), reading("1", 1, [1]))).error
    assert "DOCTYPE" in Read(whole.replace("\n", '<!DOCTYPE feed [<!ENTITY e "1">]>', 1)).error
    assert "no Green Button readings" in Read('<?xml version="1.0"?><invoice/>').error


ENTRY_COLUMNS = (
    "Portfolio Manager ID,Portfolio Manager Meter ID,Meter Type,Start Date,End Date,Delivery "
    "Date,Usage/Quantity,"
    "Usage Units,Cost ($)"
)


def entries(*lines, **settings):
    return Read("\n".join(["My Portfolio", "", ENTRY_COLUMNS, *lines, ""]), time_zone="UTC", **settings)


@pytest.mark.parametrize(
    ("kind", "unit", "carrier", "measure", "amount"),
    [
        ("Electric - Grid", "MWh (million Watt-hours)", "electricity", "kwh", 1000),
        ("Electric - Grid", "kWh (thousand Watt-hours)", "electricity", "kwh", 1),
        ("District Hot Water", "MBtu/MMBtu (million Btu)", "district heating", "kwh", 293.071),
        ("District Chilled Water - Electric", "ton hours", "district cooling", "kwh", 3.516852),
        ("Natural Gas", "therms", "gas", "kwh", 29.3071),
        ("Natural Gas", "GJ", "gas", "kwh", 277.77778),
        ("Natural Gas", "ccf (hundred cubic feet)", "gas", "m3", 2.8316847),
        ("Natural Gas", "MCF (million cubic feet)", "gas", "m3", 28316.847),
        ("Natural Gas", "cm (cubic meters)", "gas", "m3", 1),
        ("Fuel Oil (No. 2)", "Gallons (UK)", "oil", "m3", 0.00454609),
        ("Potable Indoor", "KGal (thousand gallons) (US)", "water", "m3", 3.7854118),
    ],
)
def test_portfolio_managers_units(kind, unit, carrier, measure, amount):
    read = entries(f"1,2,{kind},1/15/2024,2/15/2024,Not Available,1,{unit},Not Available")
    assert (read["carrier"], read[measure]) == ([carrier], [approx(amount)])


def test_portfolio_managers_periods():
    read = entries(
        '1,a,Natural Gas,1/1/2024,1/31/2024,Not Available,"1,200.5",therms,"1,000.25"',
        "1,a,Natural Gas,2/1/2024,2/29/2024,Not Available,1,therms,1",
        "1,b,Natural Gas,1/5/2024,2/6/2024,Not Available,1,therms,1",
        "1,b,Natural Gas,2/6/2024,3/4/2024,Not Available,1,therms,1",
        "1,c,Propane,Not Available,Not Available,2/14/2024,1,kBtu (thousand Btu),1",
        "1,d,Disposed - Trash,1/1/2024,1/31/2024,Not Available,3,Tons,1",
        "1,e,District Steam,1/1/2024,1/31/2024,Not Available,3,kLbs. (thousand pounds),1",
    )
    assert [f"{end:%m-%d}" for end in read["end_at"]] == ["02-01", "03-01", "02-06", "03-04", "03-01"]
    assert (read["kwh"][0], read["cost"][0]) == (approx(1200.5 * 29.3071), 1000.25)
    assert [(line, "kLbs" in reason) for line, reason, _ in read.rejected] == [(10, True)]
    unsettled = "1,a,Natural Gas,1/2/2024,1/3/2024,Not Available,1,therms,1"
    assert "date_order" in entries(unsettled).error
    assert entries(unsettled, date_order="dmy")["start_at"] == [at("2024-02-01")]


def test_portfolio_managers_monthly_report():
    header = ["Property Id", "Property Name", "Month", "Electricity Use  (kBtu)", "Natural Gas Use  (therms)"]
    rows = [
        ["Monthly Usage"],
        header,
        [9, "Hall", "Jan-24", 1000, 2],
        [9, "Hall", date(2024, 2, 1), "Not Available", 3],
    ]
    read = Read(workbook("xlsx", Metrics=[["Property Id", "Score"], [9, 70]], Monthly=rows))
    assert read["kwh"] == approx([293.071, 2 * 29.3071, 3 * 29.3071])
    assert (read["end_at"][-1], set(read["location"])) == (at("2024-03-01"), {"building:9"})
