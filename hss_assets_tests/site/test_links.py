import shutil

import pytest

from hss_assets.demo.city import DATASET
from hss_assets.reconcile.attempt import begin
from hss_assets_tests.bim.ifc_files import Ifc, box_model
from hss_assets_tests.energy.estate import work_out
from hss_assets_tests.measurements.collecting import collect
from hss_assets_tests.site.places import WALL, build_things, lonlat, readings
from hss_assets_tests.support.http import client_for
from hss_assets_tests.support.site import Site

# The block of flats is 11 m by 24 m, from easting 513131.5 and northing 5403013.
FLATS = "DEMO_north_06"
IN_FLATS, BESIDE_FLATS = lonlat(513132, 5403020), lonlat(513131, 5403020)
IN_CLOISTER, IN_COURTYARD = lonlat(513205, 5403015), lonlat(513215, 5403015)
ON_SLAB = lonlat(513025, 5403005)
LATE_WALL = "1b00000000000000000000"

METERS = f"""\
providerId;meterId;purpose;location;carrier;direction;parent;Building ID;serves;Longitude (deg);GPS lat
p;grid;mains;site:x;;;;;;;
p;flats;mains;site:x/Building: {FLATS};;;grid;;;;
p;lift;lift;building:{FLATS}/element:{WALL};;;flats;;;;
p;gas;heat;;gas;;;{FLATS};;;
p;roof;solar;building:{FLATS};;generation;;;;;
p;placed;mains;;;;;;;{str(IN_FLATS[0]).replace(".", ",")};{IN_FLATS[1]}
p;outside;mains;;;;;;;{BESIDE_FLATS[0]};{BESIDE_FLATS[1]}
p;half;mains;;;;;;;9.1;
p;served;mains;;;;;;element:{WALL};;
p;hall;mains;building:hall;;;;;;;
p;typo;mains;building:DEMO_nord_06;;;;;;;
p;torn;mains;building:DEMO_south_01;;;;DEMO_south_02;;;
p;early;mains;element:{LATE_WALL};;;;;;;
p;typed;mains; BUILDING : demo North-01 ;;;;;;;
p;boiler;mains;;;;;boiler_house;;;
p;shouted;mains;element:{WALL.upper()};;;;;;;
p;exact;mains;building:Cloister;;;;;;;
p;either;mains;building:CLOISTER;;;;;;;
p;settled;mains;building:CLOISTER;;;;;;{IN_CLOISTER[0]}° E;N {IN_CLOISTER[1]}
p;west;mains;;;;;;;{IN_CLOISTER[0]} W;{IN_CLOISTER[1]}
p;yard;mains;;;;;;;{IN_COURTYARD[0]};{IN_COURTYARD[1]}
p;slab;mains;;;;;;;{ON_SLAB[0]};{ON_SLAB[1]}
p;coarse;mains;country:de/building:DEMO_south_06;;;;;;;
p;sold;grid;building:{FLATS};;Export;;;;;
p;annex;mains;building:DEMO_south_07;;;flats;;;;
other;loose;mains;;;;;DEMO_south_05;;;
"""
READINGS = readings(
    ("grid", "2024-01-31T22", 100),
    ("flats", "2024-01-31T22", 10),
    ("lift", "2024-01-31T22", 3),
    # The main meter has a gap here, so the lift counts.
    ("lift", "2024-01-31T23", 2),
    ("flats", "2024-02-01T00", 20),
    ("gas", "2024-01-31T22", 7),
    ("roof", "2024-01-31T22", 50),
    ("sold", "2024-01-31T22", 30),
    ("annex", "2024-01-31T22", 1),
    ("coarse", "2024-01-31T22", 8, "country:de"),
    ("loose", "2024-01-31T22", 4),
    ("moved", "2024-01-31T22", 5, "building:DEMO_south_03"),
    ("moved", "2024-01-31T23", 6, "building:DEMO_south_04"),
)


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("linked"))
    site.write("hss.toml", "[city]\ncompute_all = true\n[measurements.carbon.carriers]\ngas = 200\n")
    build_things(site)
    site.write("measurements/m/meters.csv", METERS)
    site.write("measurements/m/readings.csv", READINGS)
    assert not any(site.sync("measurements", "site").values())
    return site


def test_a_meter_is_linked_by_its_location_its_values_or_its_position(linked):
    assert set(linked.sql("SELECT meter_id, kind, target_id, linked_by FROM meter_links")) == {
        ("flats", "building", FLATS, "location"),
        ("lift", "building", FLATS, "location"),
        ("lift", "element", WALL, "location"),
        ("gas", "building", FLATS, "supplemental"),
        ("roof", "building", FLATS, "location"),
        ("placed", "building", FLATS, "position"),
        ("served", "element", WALL, "supplemental"),
        ("hall", "building", "hall", "location"),
        ("torn", "building", "DEMO_south_01", "location"),
        ("typed", "building", "DEMO_north_01", "location"),
        ("boiler", "building", "Boiler House", "supplemental"),
        ("exact", "building", "Cloister", "location"),
        ("settled", "building", "cloister", "location"),
        ("slab", "building", "Boiler House", "position"),
        ("coarse", "building", "DEMO_south_06", "location"),
        ("sold", "building", FLATS, "location"),
        ("annex", "building", "DEMO_south_07", "location"),
        ("loose", "building", "DEMO_south_05", "supplemental"),
        ("moved", "building", "DEMO_south_03", "location"),
        ("moved", "building", "DEMO_south_04", "location"),
    }


def test_no_meter_stands_in_a_group_whose_position_is_unknown(site):
    ifc = Ifc()
    ifc.element([ifc.box((10, 10, 1), (-5, -5, 0))], "Slab")
    site.write("inbox/hall/a.ifc", ifc.text())
    site.write("measurements/m/meters.csv", "providerId;meterId;purpose;longitude;latitude\np;m;mains;0;0\n")
    assert not any(site.sync("bim", "measurements", "site").values())
    assert site.sql("SELECT * FROM meter_links") == []
    assert "is in no imported building" in site.status("site")["site", "site"].last.warnings[0]
    assert site.status("bim")["bim", "hall"].last.warnings[0].startswith("Position unknown")


def test_the_check_names_each_claim_that_leads_nowhere(linked):
    warnings = {text.split()[1]: text for text in linked.status("site")["site", "site"].last.warnings}
    assert warnings.keys() == {
        "typo",
        "outside",
        "half",
        "torn",
        "early",
        "shouted",
        "either",
        "west",
        "yard",
    }
    assert "fits Cloister (germany) and cloister (germany)" in warnings["either"]
    assert "building:DEMO_nord_06" in warnings["typo"]
    assert "in no imported building" in warnings["outside"]
    assert "decimal degrees" in warnings["half"]
    assert "building:DEMO_south_02 as well as DEMO_south_01" in warnings["torn"]


def test_building_energy_has_imports_by_month_and_counts_a_sub_meter_once(linked):
    query = "SELECT object_id, month(month), carrier, energy_kwh, carbon_kg FROM building_energy ORDER BY ALL"
    assert linked.sql(query) == [
        (FLATS, 1, "electricity", 12, None),
        (FLATS, 1, "gas", 7, pytest.approx(1.4)),
        (FLATS, 2, "electricity", 20, None),
        ("DEMO_south_03", 1, "electricity", 5, None),
        ("DEMO_south_04", 1, "electricity", 6, None),
        ("DEMO_south_05", 1, "electricity", 4, None),
        ("DEMO_south_06", 1, "electricity", 8, None),
        ("DEMO_south_07", 1, "electricity", 1, None),
    ]


def test_energy_per_area_divides_by_the_floors_of_the_building(linked):
    query = "SELECT floor_area_m2, kwh_per_m2 FROM building_energy WHERE carrier = 'gas'"
    four_floors = 4 * 11 * 24
    assert linked.sql(query) == [pytest.approx((four_floors, 7 / four_floors))]


def test_the_routes_give_the_same_energy(linked):
    with client_for(linked.settings) as client:
        usage = client.get("/api/v1/site/usage", params={"building": FLATS, "to": "2024-02"}).json()
        things = client.get("/api/v1/site/energy").json()
        meters = client.get("/api/v1/site/meters").json()
        assert client.get("/api/v1/site/usage", params={"element": "unknown"}).json()["meters"] == []
        assert client.get("/api/v1/site/energy", params={"from": "soon"}).status_code == 400
    assert {(total["carrier"], total["direction"]): total["energy_kwh"] for total in usage["totals"]} == {
        ("electricity", "import"): 12,
        ("electricity", "generation"): 50,
        ("electricity", "export"): 30,
        ("gas", "import"): 7,
    }
    by_view = dict(linked.sql("SELECT object_id, sum(energy_kwh) FROM building_energy GROUP BY 1"))
    assert {thing["id"]: thing["energy_kwh"] for thing in things} == {**by_view, WALL: 5}
    assert (meters["first_day"], meters["last_day"]) == ("2024-01-31", "2024-02-01")


def test_the_links_follow_a_new_model_and_are_rebuilt_when_lost(linked, tmp_path):
    site = Site(shutil.copytree(linked.data, tmp_path / "copy"))
    early = "SELECT group_name FROM meter_links WHERE meter_id = 'early'"
    assert site.sync("site") == {}
    site.write("inbox/annex/annex.ifc", box_model(seed="b"))
    site.sync("bim")
    with begin(*site.stages("bim"), "hall"):
        assert site.status("site")["site", "site"].reason == "waiting for bim"
    site.sync("bim", "city", "site")
    assert site.sql(early) == [("annex",)]
    shutil.rmtree(site.settings.derived / "site")
    assert site.sync("site") == {("site", "site"): None}
    assert site.sql(early) == [("annex",)]


@pytest.mark.parametrize(
    ("path", "stage"), [("inbox/annex/annex.ifc", "bim"), (f"{DATASET}/gml/late.gml", "city_dataset")]
)
def test_the_links_wait_for_buildings_that_have_arrived_and_are_not_yet_imported(site, path, stage):
    site.write("measurements/m/meters.csv", "providerId,meterId,purpose,location\np,m,mains,building:annex")
    site.sync("measurements")
    site.write(path, "not read")
    status = site.status("site")["site", "site"]
    assert (status.reason, status.due) == (f"waiting for {stage}", False)


def test_a_site_without_meters_has_nothing_to_do(site):
    assert site.status("site") == {}
    assert site.sql("FROM building_energy") == []
    with client_for(site.settings) as client:
        assert client.get("/api/v1/site/meters").json()["last_day"] is None
        assert client.get("/api/v1/site/energy").json() == []


def test_a_building_counts_a_meter_once_that_two_providers_report(site):
    site.write("inbox/hall/hall.ifc", box_model(seed="a"))
    hours = [f"2024-01-{day:02}T{hour:02}" for day in range(1, 11) for hour in range(24)]
    intervals = readings(*(("m", start, 1 + n % 2, "building:hall") for n, start in enumerate(hours)))
    site.write("measurements/m/intervals.csv", intervals)
    site.write(
        "measurements/m/bills.csv",
        "providerId,meterId,eventId,startAt,endAt,measurement.kwh,location\n"
        "supplier,m,e,2024-01-01,2024-01-11,362,building:hall\nsupplier,m,e,2024-01-11,2024-01-21,400,building:hall\n",
    )
    assert not any(site.sync("bim", "measurements", "site").values())
    assert site.sql("SELECT object_id, energy_kwh FROM building_energy") == [
        ("hall", pytest.approx(360 + 400))
    ]


def test_meters_are_linked_again_when_they_change_and_not_with_each_reading(site):
    def is_linked_after(path, text):
        site.write(path, text)
        collect(site)
        is_due = site.status("site")["site", "site"].state != "fresh"
        work_out(site, reads=False)
        return is_due

    def after_reading(name, *reading):
        return is_linked_after(f"measurements/m/{name}.csv", readings(reading))

    assert after_reading("a", "m", "2024-01-01T00", 1, "building:a")
    assert not after_reading("b", "m", "2024-01-01T01", 1, "building:a")
    assert after_reading("c", "m", "2024-01-01T02", 1, "building:b")
    assert after_reading("d", "n", "2024-01-01T00", 1)
    assert is_linked_after(
        "measurements/m/meters.csv", "providerId,meterId,purpose,location\np,n,x,building:c\n"
    )
    assert is_linked_after("hss.toml", "[measurements.calorific_values]\ngas = 11\n")
    assert site.sql("SELECT building FROM site_buildings ORDER BY 1") == [("a",), ("b",), ("c",)]

    header = "providerId,meterId,eventId,startAt,duration,measurement.kwh,building_name"
    for hour, name in ((3, "Old hall"), (4, "New hall")):
        assert is_linked_after(
            f"measurements/m/{hour}.csv", f"{header}\np,n,e,2024-01-01T0{hour}:00Z,1,1,{name}\n"
        )
        assert site.sql("SELECT name FROM site_buildings WHERE building = 'c'") == [(name,)]
