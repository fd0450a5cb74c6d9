"""Meters of rooms, storeys and systems, on the demo's office. Its rooms are boxes, so areas are products."""

import pytest

from hss_assets.demo import buildings
from hss_assets_tests.support.http import client_for
from hss_assets_tests.support.site import Site

OFFICE, KITCHEN = 11 * 5, 7.2 * 5
FLOOR = 4 * OFFICE + 2 * KITCHEN + 29.4 * 3.2
# A meter's location, its parent and its kWh.
METERS = {
    "floor": ("building:office/floor:first_FLOOR", "", 100),
    "on the floor": ("building:office/level:First floor/room:1.01", "floor", 30),
    "kitchen": ("building:office/storey:Ground floor/room:kitchen", "", 18),
    "by its number": ("storey:Ground floor/space:0.01 Office", "", 11),
    "sockets": ("building:office/circuit:Second floor sockets", "", 7),
    "which kitchen": ("building:office/room:Kitchen", "", 1),
    "mistyped": ("building:office/room:9.99", "", 1),
    "no model": ("building:depot/floor:First floor/room:1.01", "", 1),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("places"))
    (site.data / "inbox/office").mkdir(parents=True)
    buildings.office().write(site.data / "inbox/office/office.ifc")
    site.write("measurements/buildings.csv", "id,name\ndepot,Depot\n")
    records = [f"p,{name},load,{location},{parent}" for name, (location, parent, _) in METERS.items()]
    site.write(
        "measurements/m/meters.csv", "\n".join(["providerId,meterId,purpose,location,parent", *records, ""])
    )
    rows = [f"p,{name},e,2025-01-01T00:00Z,3600000,{kwh}" for name, (*_, kwh) in METERS.items()]
    header = "providerId,meterId,eventId,startAt,duration,measurement.kwh"
    site.write("measurements/m/readings.csv", "\n".join([header, *rows, ""]))
    assert not any(site.sync("bim", "measurements", "site").values())
    return site


def test_energy_per_area_by_room(site):
    assert site.sql("SELECT name, energy_kwh, kwh_per_m2 FROM room_energy ORDER BY 1") == [
        ("0.01", 11, pytest.approx(11 / OFFICE)),
        ("0.05", 18, pytest.approx(18 / KITCHEN)),
        ("1.01", 30, pytest.approx(30 / OFFICE)),
    ]


def test_a_floor_counts_a_sub_meter_once_and_only_the_area_that_its_meters_cover(site):
    assert site.sql("SELECT level, energy_kwh, area_m2 FROM storey_energy ORDER BY 1") == [
        ("First floor", 100, pytest.approx(FLOOR)),
        ("Ground floor", 29, pytest.approx(OFFICE + KITCHEN)),
    ]
    assert site.sql("SELECT system, energy_kwh FROM system_energy") == [("Second floor sockets", 7)]


def test_a_name_that_fits_several_rooms_or_none_is_told_where_the_building_has_rooms(site):
    warnings = site.status("site")["site", "site"].last.warnings
    assert [text.partition(".")[0] for text in sorted(warnings)] == [
        "Meter mistyped (p) names the room 9",
        "Meter which kitchen (p) names the room Kitchen, which fits 3 of them",
    ]


def test_the_routes_give_the_same(site):
    ((room,),) = site.sql("SELECT global_id FROM spaces WHERE name = '0.05'")
    ((storey,),) = site.sql("SELECT global_id FROM storeys WHERE name = 'First floor'")
    with client_for(site.settings) as client:
        for thing, kwh, area in (({"space": room}, 18, KITCHEN), ({"storey": storey}, 100, FLOOR)):
            answer = client.get("/api/v1/site/usage", params=thing).json()
            assert (answer["totals"][0]["energy_kwh"], answer["floor_area_m2"]) == (kwh, pytest.approx(area))


def test_two_houses_of_one_type_and_two_carriers_keep_their_own_figures(site, tmp_path):
    two = Site(tmp_path / "two")
    for group in ("one", "two"):
        two.write(f"inbox/{group}/office.ifc", site.data / "inbox/office/office.ifc")
    meters = [
        ("one", "0.01", "electricity", 110),
        ("two", "0.01", "electricity", 990),
        ("two", "0.05", "gas", 72),
    ]
    rows = [
        f"p,{kwh},e,2025-01-01T00:00Z,3600000,{kwh},"
        f"building:{group}/floor:Ground floor/room:{room},{carrier}\n"
        for group, room, carrier, kwh in meters
    ]
    header = "providerId,meterId,eventId,startAt,duration,measurement.kwh,location,carrier\n"
    two.write("measurements/m/readings.csv", header + "".join(rows))
    assert not any(two.sync("bim", "measurements", "site").values())
    assert two.sql("SELECT group_name, carrier, round(kwh_per_m2, 3) FROM storey_energy ORDER BY ALL") == [
        ("one", "electricity", 2),
        ("two", "electricity", 18),
        ("two", "gas", 2),
    ]
    ((room,),) = site.sql("SELECT global_id FROM spaces WHERE name = '0.01'")
    with client_for(two.settings) as client:
        things = client.get("/api/v1/site/energy").json()
        assert {t["group_name"]: t["energy_kwh"] for t in things if t["id"] == room} == {
            "one": 110,
            "two": 990,
        }
        usage = client.get("/api/v1/site/usage", params={"space": room, "group": "one"}).json()
        assert usage["totals"][0]["energy_kwh"] == 110
