import json

import httpx
import pytest

from hss_assets.city.api import answers
from hss_assets.city.api.runs import find_run, request_run
from hss_assets.city.readers.import_options import Box
from hss_assets.sync.city_regions import carry_out
from hss_assets_tests.city.files import EAST, NORTH, block
from hss_assets_tests.city_features.towns import TABULA, degrees, gable, pylovo_file, pylovo_variables, way
from hss_assets_tests.support.http import client_for, serving
from hss_assets_tests.support.waiting import until

AREA = degrees(-5, -5, 45, 15)


@pytest.fixture
def linked(town):
    town.site.variables["HSS_CITY_PYLOVO_GEOPACKAGE"] = "p.gpkg"
    town.site.write("tabula/germany.csv", TABULA)
    pylovo_file(town.site.data / "p.gpkg", res={"1": way(0, 0, 4), "2": way(4, 0, 6)}, oth={})
    town.put("t.gml", {"A": gable(), "B": block(10), "C": block(44), "far": block(46, 20)})
    town.extract()
    town.link()
    return town


@pytest.mark.long
def test_a_region_outlives_the_server_and_ends_linked_against_postgis(unasked, postgres):
    site = unasked.site
    site.variables |= pylovo_variables(postgres, res={"1": way(0, 0)}, oth={})
    site.variables |= {"HSS_CITY_ON_REQUEST": "true", "HSS_WORKERS": "1"}
    unasked.put("t.gml", {"A": block(), "B": block(20), "far": block(500)})
    asked = {"country": "germany", **AREA}
    with serving(site) as url:
        first, again = (httpx.post(f"{url}/api/v1/runs", json=asked, timeout=180) for _ in range(2))
    run_id = first.json()["run_id"]
    assert (first.status_code, again.json()["run_id"]) == (202, run_id)
    assert first.json().keys() == {"run_id", "country", "status", "created_at", "updated_at"}
    assert not find_run(site.settings, run_id).is_finished

    with serving(site) as url, httpx.Client(base_url=f"{url}/api/v1", timeout=180) as client:
        until(lambda: client.get(f"/runs/{run_id}").json()["status"] not in ("pending", "running"), "the run")
        run = client.get(f"/runs/{run_id}").json()
        assert [run[key] for key in ("status", "stage", "stage_index")] == ["completed", "link_buildings", 3]
        assert client.get("/coverage", params=asked).json() == {"count": 1, "configured": True}
    assert unasked.links() == [("A", 1, "1", "res", 1), ("B", 2, None, None, None)]
    assert sorted(unasked.heights()) == ["A", "B"]


def test_how_a_run_ends_without_pylovo_without_data_and_with_a_bad_file(unasked):
    unasked.site.variables["HSS_WORKERS"] = "1"

    def outcome(country="germany", **area):
        settings = unasked.site.settings
        run = request_run(settings, country, Box(**area, srid=4326))
        carry_out((settings, run))
        return find_run(settings, run.run_id).as_json()

    unasked.put("t.gml", {"A": block()})
    assert outcome(**degrees(900, 0, 950, 50))["status"] == "no_data"
    assert outcome("france", **AREA)["status"] == "no_data"
    assert outcome(xmin=-120, ymin=30, xmax=-119, ymax=31)["status"] == "no_data"
    assert outcome(xmin=-180, ymin=-90, xmax=180, ymax=90)["status"] == "completed"
    unasked.put("bad.gml", "<CityModel")
    failed = outcome(**AREA)
    assert (failed["status"], failed["stage"]) == ("failed", "import") and "bad.gml" in failed["error"]


@pytest.mark.parametrize(("mode", "east"), [("intersects", 25), ("contains", 35)])
def test_a_house_at_the_edge_of_a_region_keeps_its_party_wall(unasked, mode, east):
    unasked.site.variables["HSS_WORKERS"] = "1"
    unasked.put("west.gml", {"A": block(10), "B": block(20)})
    unasked.put("east.gml", {"C": block(30), "D": block(40)})
    settings = unasked.site.settings
    carry_out(
        (settings, request_run(settings, "germany", Box(**degrees(0, -5, east, 15), mode=mode, srid=4326)))
    )
    assert unasked.column("area_party_wall") == {"A": 48, "B": 96}
    assert sorted(unasked.heights()) == ["A", "B", "C"]


def test_a_fault_of_the_server_has_c2ts_error_body_too(linked, get):
    for file in linked.site.data.glob("var/derived/city_features/germany/buildings/*.parquet"):
        file.write_text("damaged")
    reply = get("buildings", object_ids="A")
    assert (reply.status_code, list(reply.json())) == (500, ["error"]) and reply.headers["x-request-id"]


def test_a_damaged_record_of_a_run_is_named_and_holds_up_no_other(site):
    name = "00000000-0000-4000-8000-000000000000"
    site.write(f"var/kept/city_runs/unfinished/{name}.json", "{")
    with client_for(site.settings) as client:
        reply = client.get(f"/api/v1/runs/{name}")
    assert reply.status_code == 503 and f"{name}.json" in reply.json()["error"]
    assert request_run(site.settings, "germany", Box(**AREA, srid=4326)).status == "pending"


def test_buildings_by_way_by_id_and_by_box(linked, get):
    reply = get("buildings", osm_ids="1,2,99", object_ids="B").json()
    (building,) = reply["buildings"]
    expected = {
        "object_id": "A",
        "osm_id": "2",
        "osm_ids": ["2", "1"],
        "match_type": 1,
        "area_party_wall": 48,
    }
    assert building.items() >= (expected | {"room_height": 2.5, "attached_neighbour_id": ["B"]}).items()
    stored = linked.site.sql("SELECT id::VARCHAR, surface_area FROM surfaces WHERE building_object_id = 'A'")
    assert sorted((surface["id"], surface["area"]) for surface in building["surfaces"]) == sorted(stored)
    assert [credit["dataset_id"] for credit in reply["attributions"]] == ["a-lod2", "tabula-episcope"]
    assert get("buildings", object_ids="B").json()["buildings"][0]["match_type"] == 2
    found = [
        (b["object_id"], b["osm_id"], b["match_type"]) for b in get("buildings", **AREA).json()["buildings"]
    ]
    assert found == [("A", "", 0), ("B", "", 0), ("C", "", 0)]
    assert get("coverage", **AREA).json() == {"count": 1, "configured": True}


def test_geometry_in_the_countrys_system_or_in_degrees(linked, get):
    reply = get("geometry", object_ids="A", include="surfaces").json()
    footprint, surfaces = (reply["buildings"][0][key] for key in ("footprint_geojson", "surfaces"))
    assert (footprint["type"], footprint["crs"]["properties"]["name"]) == ("MultiPolygon", "EPSG:25832")
    assert [EAST + 10, NORTH + 8] in footprint["coordinates"][0][0]
    assert max(point[2] for surface in surfaces for point in surface["geojson"]["coordinates"][0]) == 9
    assert [credit["dataset_id"] for credit in reply["attributions"]] == ["a-lod2"]
    (building,) = get("geometry", object_ids="A", srid=4326).json()["buildings"]
    assert [9, 48.753013] in building["footprint_geojson"]["coordinates"][0][0] and "surfaces" not in building


def test_surfaces_come_in_pages_of_whole_buildings(linked, get, monkeypatch):
    monkeypatch.setattr(answers, "PAGE_VERTICES", 50)
    first = get("surfaces", **AREA).json()
    second = get("surfaces", **AREA, cursor=first["next_cursor"]).json()
    pages = [
        [(b["object_id"], b["osm_ids"], len(b["surfaces"])) for b in p["buildings"]] for p in (first, second)
    ]
    assert pages == [[("A", ["2", "1"], 7)], [("B", [], 5), ("C", [], 5)]]
    assert (first["next_cursor"], second["next_cursor"]) == ("QQ", None)
    assert len(first["buildings"][0]["surfaces"][0]["geometry"]["coordinates"][0][0]) == 3


def test_datasets_and_a_country_with_no_database(unasked, get):
    unasked.put("north/t.gml", {"A": block()})
    unasked.put("t.jsonl", {"B": block()}, dataset="b", lod=3)
    regions = {"schema_version": 1, "regions": {"north": {"name": "North", "bbox": [8, 48, 10, 49]}}}
    unasked.site.write("lod2/germany/a/regions.json", json.dumps(regions))
    both = {"country": "germany", "provider": "Survey office", "files": 1}
    assert get("datasets", country="").json()["datasets"] == [
        both
        | {"dataset_id": "a-lod2", "lod": 2, "format": "citygml", "region": "north"}
        | regions["regions"]["north"],
        both | {"dataset_id": "b-lod3", "lod": 3, "format": "cityjson"},
    ]
    assert get("coverage", **AREA).json() == {"count": 0, "configured": False}
    for path, query in (
        ("buildings", AREA),
        ("buildings", {"osm_ids": "1"}),
        ("geometry", {"object_ids": "A"}),
    ):
        assert get(path, **query).json() == {"buildings": [], "attributions": []}


def test_bad_requests_get_c2ts_error_body_and_a_request_id(get):
    def post(body):
        return get.client.post("/api/v1/runs", content=body if isinstance(body, str) else json.dumps(body))

    boxes = [
        {},
        AREA | {"xmin": 10},
        AREA | {"ymax": 91},
        AREA | {"xmin": "west"},
        AREA | {"ymin": float("nan")},
    ]
    replies = [
        *(post({"country": "germany", **box}) for box in [*boxes, AREA | {"bbox_mode": "near"}]),
        *map(post, ("{", "[]", AREA, {"country": "../atlantis", **AREA})),
        *(get(path, **box) for path in ("coverage", "buildings", "surfaces") for box in boxes),
        get("geometry"),
        get("geometry", object_ids="A,B", include="surfaces"),
        get("geometry", object_ids="A", srid=3857),
        get("surfaces", **AREA, cursor="!"),
        get("datasets", country="atlantis"),
    ]
    assert {(reply.status_code, *reply.json()) for reply in replies} == {(400, "error")}
    assert len({reply.headers["x-request-id"] for reply in replies}) == len(replies)
    assert (get("runs/none").status_code, get("health").json()) == (404, {"status": "ok"})
    for given, is_kept in (("mine-1.a_b", True), ("two words", False)):
        reply = get.client.get("/api/v1/health", headers={"X-Request-ID": given})
        assert (reply.headers["x-request-id"] == given) == is_kept
