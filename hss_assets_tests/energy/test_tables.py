"""The list of buildings, the shares and the tariffs, as people keep them."""

from datetime import date

import pytest
from pytest import approx

from hss_assets.errors import InputError
from hss_assets.measurements.estate.buildings import read_buildings
from hss_assets.measurements.estate.shares import read_shares
from hss_assets.measurements.estate.tariffs import read_tariffs
from hss_assets.measurements.sources.files import loose_files
from hss_assets_tests.measurements.workbooks import workbook

READERS = {"buildings": read_buildings, "shares": read_shares, "tariffs": read_tariffs}


def read(site, name, content, suffix="csv"):
    site.write(f"measurements/{name}.{suffix}", content)
    return READERS[name](site.settings)


@pytest.mark.parametrize(
    "content",
    [
        "id,name,use,floor_area_m2\n007,Town hall,office,1250\n8,Shed,,\n",
        "\ufeffBuildings\r\n\r\nBuilding ID,Building Name,Use,Floor area (m²)\r\n007,Town "
        'hall,office,"1,250"\r\n,,,\r\n8,Shed\r\n',
        "ID;Name;Type;GIA sqm\n007; Town hall ;office;1.250\n8;Shed;;0\n;Total;;1.250\n",
        "id\tname\tuse\tGross Floor Area (ft²)\n007\tTown hall\toffice\t13454.888\n8\tShed\t\tn/a\n".replace(
            ".888", ".8880"
        ),
        workbook(
            "xlsx",
            About=[["Kept by the estate"]],
            List=[["id", "name", "use", "floor_area_m2"], ["007", "Town hall", "office", 1250], [8, "Shed"]],
        ),
    ],
    ids=["plain", "titled", "semicolons", "feet", "workbook"],
)
def test_a_list_of_buildings(site, content):
    found = read(site, "buildings", content, "csv" if isinstance(content, str) else "xlsx")
    assert found[:, :4].rows() == [("007", "Town hall", "office", approx(1250)), ("8", "Shed", None, None)]
    assert loose_files(site.settings) == []


@pytest.mark.parametrize(
    "content",
    [
        "from,carrier,unit_rate,standing_charge,currency\n2024-04-13,gas,0.07,0.3,gbp\n",
        "Valid from,Fuel,Unit rate (p/kWh),Standing charge (p/day)\n13/04/2024,Natural Gas,7,30\n",
        "Start;Carrier;Price per MWh;Daily charge\n13.04.2024;gas;£70,00;£0,30\n",
    ],
)
def test_a_tariff(site, content):
    names = "first_day", "carrier", "unit_rate", "standing_charge", "charged_per", "currency"
    assert read(site, "tariffs", content).select(names).rows() == [
        (date(2024, 4, 13), "gas", approx(0.07), approx(0.3), "day", "GBP")
    ]


@pytest.mark.parametrize("shares", [("0.25", "0.75"), ("25", "75"), ("25 %", "75%"), ('"0,25"', '"0,75"')])
def test_shares(site, shares):
    found = read(site, "shares", "Meter,Building,Share\nm,a,{}\nm,b,{}\n".format(*shares))
    assert found.rows() == [(None, "m", "a", 0.25), (None, "m", "b", 0.75)]


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("buildings", "name,floor_area_m2\nHall,10", "no header has the column id"),
        ("buildings", "id,floor_area_m2\na,10\na,20", 'line 3: id is "a". An earlier line'),
        ("buildings", "id,floor_area_m2\na,big", 'line 2: floor_area_m2 is "big". It must be a number'),
        ("buildings", "id,floor_area_m2\na,-50", "No building has that area"),
        ("buildings", "id;floor_area_m2\na;120.500", "120.500 on line 2 reads two ways"),
        ("buildings", "id,Floor area\na,100", "Name it floor_area_m2, or floor_area_ft2"),
        ("buildings", "id,name\n,Hall", "Each building needs an id"),
        ("shares", "meter,building,share\nm,a,0.5\nm,b,0.4", "add up to 0.9"),
        ("shares", "meter,building,share\nm,a,100\nm,b,", "Give each building one"),
        ("tariffs", "from,carrier,unit_rate\n01/04/2024,gas,0.1", "Write the dates as 2024-03-31"),
        ("tariffs", "from,carrier,unit_rate\nApril,gas,0.1", "It must be a date"),
        ("tariffs", "carrier,unit_rate,currency\ngas,7.2,GBP", "No kWh costs that many GBP"),
        ("tariffs", "carrier,unit_rate per m3\ngas,1.2", "`m3` in its column"),
        ("tariffs", "carrier,unit_rate,night_rate\ngas,0.2,0.1", "night_rate is not understood"),
        ("tariffs", "carrier,unit_rate\ngas,0.2\ngas,0.3", "line 3"),
        ("tariffs", "carrier,unit_rate,currency\ngas,£0.2,EUR", "both EUR and GBP"),
        ("tariffs", "from,unit_rate\n2024-01-01,0.2", "names its carrier"),
        ("buildings", "id\nhall", "id with a second column"),
    ],
)
def test_a_mistake_is_named_with_its_place(site, name, content, told):
    with pytest.raises(InputError) as refusal:
        read(site, name, content)
    assert (f"measurements/{name}.csv" in str(refusal.value), told in str(refusal.value)) == (True, True), (
        refusal.value
    )
