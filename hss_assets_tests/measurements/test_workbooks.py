"""A workbook gives what the same table gives as CSV."""

import io
import zipfile
from datetime import date, datetime, time

import pytest
from pytest import approx

from hss_assets.errors import InputError
from hss_assets.measurements.estate.tariffs import read_tariffs
from hss_assets.measurements.usage.carbon import load_intensities
from hss_assets.storage import workbooks
from hss_assets_tests.measurements.collecting import Read, at, collect, usage
from hss_assets_tests.measurements.workbooks import KINDS, workbook
from hss_assets_tests.support import needs

HEADER = ["providerId", "meterId", "eventId", "startAt", "duration", "measurement.kwh", "note"]
MAPPED = {"start": "{Day} {Time}", "duration": "1h", "meter": "m", "values": [{"column": "kWh"}]}


def mapped_sheet(*values, day=date(2024, 2, 1)):
    return [["Day", "Time", "kWh"], *([day, time(hour), value] for hour, value in enumerate(values))]


@pytest.mark.parametrize("kind", KINDS)
def test_typed_cells_give_the_rows_of_the_csv(kind):
    rows = [
        ["Readings of the north site"],
        [],
        HEADER,
        ["acme", 2200012767323, "e", datetime(2024, 2, 1), 3_600_000, 1.234, 'a, "b"'],
        ["acme", "007", "e", datetime(2024, 2, 1, 13, 30), 3_600_000, 1250, "Zähler"],
        ["acme", "007", "e", datetime(2024, 2, 2, 13, 30), 3_600_000, "broken", None],
    ]
    text = f'''Readings of the north site

{",".join(HEADER)}
acme,2200012767323,e,2024-02-01 00:00,3600000,1.234,"a, ""b"""
acme,007,e,2024-02-01 13:30,3600000,1250,Zähler
acme,007,e,2024-02-02 13:30,3600000,broken,
'''
    book, csv = Read(workbook(kind, Notes=[["Sent monthly"]], Data=rows), f"a.{kind}"), Read(text)
    assert book.rows.equals(csv.rows)
    assert (book["kwh"], book["meter_id"]) == ([1.234, 1250], ["2200012767323", "007"])
    assert [bad[:2] for bad in book.rejected] == [(6, "measurement.kwh 'broken' is not a number.")]


@pytest.mark.parametrize("kind", KINDS)
def test_a_day_and_a_time_in_two_cells(kind):
    read = Read(workbook(kind, Data=mapped_sheet(1, 2.5)), **MAPPED)
    assert (read["start_at"], read["kwh"]) == ([at("2024-02-01T00:00"), at("2024-02-01T01:00")], [1, 2.5])


@pytest.mark.parametrize("more", [{}, {"decimal": ",", "separator": ";", "time_format": "%d.%m.%Y %H:%M"}])
def test_a_number_cell_reads_one_way_whatever_is_beside_it_or_set(more):
    read = Read(workbook("xlsx", Data=mapped_sheet(1.234, *["0,5"] * 22)), **MAPPED, **more)
    assert (read["kwh"][:2], read["start_at"][0]) == ([1.234, 0.5], at("2024-02-01T00:00"))


def test_every_sheet_with_the_columns_is_read_and_may_name_the_meter():
    book = workbook("xlsx", Hall=mapped_sheet(1, 2), Gym=mapped_sheet(3, "x"), Chart=[["no table"]] * 40)
    read = Read(book, **MAPPED | {"meter": "{sheet}"})
    assert list(zip(read["meter_id"], read["kwh"], strict=True)) == [("Hall", 1), ("Hall", 2), ("Gym", 3)]
    assert [(line, raw) for line, _, raw in read.rejected] == [(6, "2024-02-01,01:00,x")]
    assert any("Chart" in warning for warning in read.warnings)
    assert Read(book, **MAPPED, sheets="H*")["kwh"] == [1, 2]
    assert "Hall, Gym, Chart" in Read(book, **MAPPED, sheets="Pool").error


def test_the_real_workbook_gives_the_rows_of_its_csv_and_the_stated_total(site):
    site.write(
        "hss.toml",
        """[measurements.collectors.banes]
        meter = "{M1_Code1}"
        end = "{Date} {time}"
        duration = "30min"
        values = [{ column = "[{time}]", unit = "{Units}" }]""",
    )
    settings = site.settings.document["measurements"]["collectors"]["banes"]
    files = [needs.shared(f"data/energy/banes-example-file.{suffix}") for suffix in ("csv", "xlsx")]
    text, book = (Read(file.read_bytes(), file.name, **settings).rows.drop("unmapped") for file in files)
    assert (text.height, text["measure:kwh"].sum()) == (240, approx(1114.429))
    assert book.equals(text)
    site.write("measurements/banes/a.xlsx", files[1])
    collect(site)
    assert usage(site)["totals"][0]["energy_kwh"] == approx(1114.429)


def test_the_carbon_table_may_be_a_workbook_but_not_both(site):
    site.write(
        "measurements/Carbon_Intensity.ods", workbook("ods", A=[["Country", "gCO2e/kWh"], ["de", 380.5]])
    )
    assert load_intensities(site.settings) == {"DEU": {0: 380.5}}
    site.write("measurements/carbon_intensity.csv", "Country,gCO2e/kWh\nde,1\n")
    with pytest.raises(InputError, match="Keep one"):
        load_intensities(site.settings)


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def test_what_is_no_workbook_or_too_large_is_refused_with_the_reason(monkeypatch):
    whole = workbook("xlsx", Data=mapped_sheet(1))
    assert "half copied" in Read(whole[: len(whole) // 2]).error
    assert "Unpack it" in Read(zipped(a="1,2")).error
    assert "damaged" in Read(b"\xd0\xcf\x11\xe0" + bytes(600)).error
    far = [["a"], *[[]] * 999_998, [None] * 16_000 + ["stray"]]
    assert "Delete any stray cell" in Read(workbook("xlsx", Data=far)).error
    monkeypatch.setattr(workbooks, "_MOST_UNPACKED_BYTES", 1000)
    assert "unpacked, it is over" in Read(whole).error


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("zero", [date(1899, 12, 30), date(1904, 1, 1)])
def test_a_day_that_lost_its_format_counts_from_the_workbooks_own_zero(site, kind, zero):
    day, from_1904 = (date(2024, 2, 1) - zero).days, zero.year == 1904
    readings = workbook(kind, from_1904, Data=[HEADER[:6], ["acme", day, "e", day + 0.5, 3_600_000, day]])
    read = Read(readings, f"a.{kind}")
    assert (read["start_at"], read["meter_id"], read["kwh"]) == ([at("2024-02-01T12:00")], [str(day)], [day])
    entries = [
        [
            "Portfolio Manager ID",
            "Portfolio Manager Meter ID",
            "Meter Type",
            "Start Date",
            "End Date",
            "Usage/Quantity",
            "Usage Units",
        ],
        [1, 2, "Natural Gas", day, day + 28, 5, "therms"],
    ]
    assert Read(workbook(kind, from_1904, Data=entries), f"a.{kind}")["start_at"] == [at("2024-02-01")]
    tariffs = workbook(
        kind, from_1904, Data=[["from", "carrier", "unit_rate", "currency"], [day, "Ｇａｓ", 0.1, "EUR."]]
    )
    site.write(f"measurements/tariffs.{kind}", tariffs)
    assert {date(2024, 2, 1), "gas", "EUR"} <= set(read_tariffs(site.settings).row(0))
