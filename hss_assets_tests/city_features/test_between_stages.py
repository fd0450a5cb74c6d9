"""What readers see while one stage has run and the next has not, and that the next then makes up for it."""

import hashlib
import json
import zipfile

import pytest

from hss_assets.city.api import answers, places
from hss_assets.city.features.labels import labelling
from hss_assets.city.outputs.archive import build_archives
from hss_assets.city.outputs.snapshot import open_snapshots
from hss_assets.errors import OutageError
from hss_assets_tests.city.files import block
from hss_assets_tests.city_features.towns import TABULA, degrees, pylovo_file, way

AREA = degrees(-5, -5, 200, 15)
CORRECTED = {"moved": block(60), "raised": block(20, height=9)}
LINKS = "SELECT object_id, osm_id FROM city2tabula.building_link ORDER BY 1"
HEIGHTS = "SELECT object_id, max_height FROM city2tabula.lod2_building ORDER BY 1"


@pytest.fixture
def linked(town):
    town.site.variables["HSS_CITY_PYLOVO_GEOPACKAGE"] = "p.gpkg"
    pylovo_file(town.site.data / "p.gpkg", res={str(x): way(x, 0) for x in (0, 20, 40, 60)}, oth={})
    town.put("t.gml", {"moved": block(), "raised": block(20), "razed": block(40)})
    town.extract()
    town.link()
    return town


@pytest.fixture
def mirrored(linked, db_variables):
    linked.site.variables |= db_variables | {"HSS_CITY_POSTGIS": "true"}
    linked.mirror()
    return linked


def ways(reply):
    return {building["object_id"]: building["osm_ids"] for building in reply.json()["buildings"]}


def test_views_and_routes_leave_out_the_links_of_footprints_that_changed(linked, get):
    linked.put("t.gml", CORRECTED)
    linked.extract()
    assert linked.links() == [("raised", 1, "20", "res", 1)]
    assert ways(get("buildings", osm_ids="0,20,40")) == {"raised": ["20"]}
    assert ways(get("buildings", object_ids="moved,raised")) == {"moved": [], "raised": ["20"]}
    assert ways(get("surfaces", **AREA)) == {"moved": [], "raised": ["20"]}
    assert get("coverage", **AREA).json()["count"] == 1
    linked.link()
    assert ways(get("surfaces", **AREA)) == {"moved": ["60"], "raised": ["20"]}


def test_a_building_at_two_lods_keeps_the_link_of_the_lower(linked, get):
    linked.put("t.gml", {"moved": block(60)}, lod=3)
    linked.extract()
    assert linked.links()[0] == ("moved", 1, "0", "res", 1)
    assert ways(get("surfaces", **degrees(58, -5, 75, 15))) == {"moved": ["0"]}


def test_a_reply_is_of_the_moment_when_its_buildings_were_found(linked):
    settings = linked.site.settings
    found = places.buildings_named(settings, "germany", ["moved"])
    linked.put("t.gml", {"moved": block(60, height=9)})
    linked.extract()
    linked.link()
    (building,) = answers.buildings(settings, "germany", found, with_links=True)["buildings"]
    assert (building["max_height"], building["osm_ids"]) == (6, ["0"])


def test_postgis_waits_for_each_stage_and_if_forced_is_due_again(mirrored, ask):
    def status():
        return mirrored.site.status("city")["city_postgis", "germany"]

    mirrored.put("t.gml", CORRECTED)
    mirrored.update()
    mirrored.mirror()
    assert (ask(HEIGHTS), len(ask(LINKS))) == ([("moved", 6), ("raised", 6), ("razed", 6)], 3)
    mirrored.extract()
    assert (status().reason, status().due) == ("waiting for city_links", False)
    mirrored.mirror()
    assert (ask(HEIGHTS), ask(LINKS)) == ([("moved", 6), ("raised", 9)], [("raised", "20")])
    mirrored.link()
    assert status().due
    mirrored.mirror()
    assert (status().state, ask(LINKS)) == ("fresh", [("moved", "60"), ("raised", "20")])


def test_features_are_not_given_out_without_their_credit(mirrored, ask, get):
    credited = "SELECT DISTINCT dataset_id FROM city2tabula.lod2_building NATURAL JOIN ({}) a".format(
        "SELECT dataset_id FROM city2tabula.dataset_attribution"
    )
    mirrored.credit(dataset_id="renamed")
    mirrored.update()
    with pytest.raises(OutageError, match="a-lod2 was renamed or removed"):
        mirrored.mirror()
    assert (get("buildings", **AREA).status_code, ask(credited)) == (503, [("a-lod2",)])
    mirrored.extract()
    mirrored.mirror()
    assert (get("buildings", **AREA).status_code, ask(credited)) == (200, [("renamed",)])


def test_links_follow_a_new_country_code(linked):
    linked.site.write("hss.toml", '[city.countries.germany]\niso = "XX"\n')
    linked.extract()
    linked.link()
    assert linked.site.sql("SELECT DISTINCT country_code FROM building_links") == [("XX",)]


def test_the_manifest_names_the_files_that_were_packed(town):
    packed = hashlib.sha256(town.put("t.gml", {"A": block()}).read_bytes()).hexdigest()
    town.extract()

    def pack_during_an_import(attempt):
        attempt.once(open_snapshots)
        town.put("t.gml", {"A": block(height=9)})
        town.update()
        return build_archives(attempt)

    (archive,) = town.step("city_archive", pack_during_an_import)
    with zipfile.ZipFile(archive.path) as opened:
        assert [file["hash"] for file in json.loads(opened.read("manifest.json"))["inputs"]] == [packed[:32]]


def test_a_table_that_is_put_back_while_it_is_read_leaves_no_labels_behind(town, monkeypatch):
    town.site.write("tabula/germany.csv", TABULA)
    town.put("t.gml", {"A": block()})
    town.extract()
    town.put("u.gml", {"B": block(50)})
    town.site.write("tabula/germany.csv", TABULA.replace("Gen", "Mistaken"))
    read_types = labelling.read_types

    def read_and_put_back(*given):
        typology = read_types(*given)
        town.site.write("tabula/germany.csv", TABULA)
        return typology

    with monkeypatch.context() as patch, pytest.raises(OutageError):
        patch.setattr(labelling, "read_types", read_and_put_back)
        town.extract()
    town.extract()
    assert [".Gen." in code for code in town.column("tabula_variant_code").values()] == [True, True]
