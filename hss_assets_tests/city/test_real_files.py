import csv
import json
import re

import numpy as np
import pytest

from hss_assets_tests.city.driving import City, area, footprint, read, volume
from hss_assets_tests.support import needs

COUNTRIES = {"de": "germany", "nl": "netherlands", "at": "austria", "jp": "japan"}
JAPAN = '[city.countries.japan]\niso = "JP"\nsrid = 6697\n'
SOURCES = needs.SHARED / "data/city/SOURCES.tsv"
LISTED = list(csv.DictReader(SOURCES.read_text().splitlines(), delimiter="\t")) if SOURCES.exists() else []


def real(name):
    return (needs.shared("data/city") / name).read_bytes()


@pytest.mark.parametrize("source", LISTED, ids=lambda source: source["file"])
def test_each_file_imports_at_once_or_after_the_advice_in_its_refusal(site, source):
    name = source["file"]
    city = City(site, COUNTRIES[name[:2]])
    site.write("hss.toml", JAPAN)
    city.put(name, real(name), lod=3 if source["lods"] == "3" else 2)
    imported = city.update()
    assert bool(city.errors) == (source["declared_crs"] in ("(none)", "EPSG:32632") or "wrong-crs" in name)
    if city.errors:
        assert (imported.buildings, name in city.errors[0]) == (0, True)
        site.write("hss.toml", re.search(r"\[city\..*\n.*", city.errors[0])[0])
        imported = city.update()
    assert not any("outside" in note for reading in city.readings.values() for note in reading.notes)
    counted = site.sql("SELECT count(*), sum(part_count), count(footprint) FROM buildings")
    buildings = int(source["top_level_buildings"])
    assert (city.errors, counted) == ([], [(buildings, int(source["building_parts"]), buildings)])


def test_hamburg_2022_replaces_2016_under_its_name_and_clashes_with_it_under_another(city):
    city.put("tile.xml", real("de-hh-576_5950-2016.xml"))
    assert city.update().buildings == 46
    city.put("tile.xml", real("de-hh-576_5950-2022.xml"))
    imported = city.update()
    assert (imported.buildings, imported.counts.added, imported.counts.removed) == (47, 47, 46)
    assert imported.conflicts.overlaps() == []
    city.put("old.xml", real("de-hh-576_5950-2016.xml"))
    imported = city.update()
    assert (imported.buildings, set(city.sources().values())) == (47, {"tile.xml"})
    (finding,) = imported.conflicts.overlaps()
    assert re.match(r"lod2/germany/a/gml/old.xml and lod2/germany/a/gml/tile.xml have 4\d buildings", finding)
    assert city.update().snapshot.version == imported.snapshot.version
    (city.site.data / "lod2/germany/a/gml/tile.xml").unlink()
    assert (city.update(prune=True).buildings, set(city.sources().values())) == (46, {"old.xml"})


def test_delft_is_the_same_as_a_document_and_as_lines_and_matches_its_providers_figures(tmp_path):
    names = ("nl-3dbag-delft.city.json", "nl-3dbag-delft.city.jsonl")
    document, lines = (read(tmp_path, real(name), name, srid=28992)[1] for name in names)
    assert document == lines
    given = [(row, json.loads(row["attributes"])) for row in lines.values()]
    assert np.percentile([abs(volume(row) / own["b3_volume_lod22"] - 1) for row, own in given], 95) < 0.002
    assert (
        np.percentile([abs(footprint(row).area / own["b3_opp_grond"] - 1) for row, own in given], 95) < 0.001
    )


@pytest.mark.parametrize(
    ("name", "srid", "key"),
    [
        ("at-vienna.jsonl", 31256, "Flaeche"),
        ("de-hh-576_5950-2016.xml", 25832, "Flaechengroesse"),
        ("de-by-tum-v3.gml", 25832, "Flaeche"),
    ],
)
def test_faces_have_the_areas_that_their_providers_give(tmp_path, name, srid, key):
    errors = []
    for row in read(tmp_path, real(name), name, srid=srid, given=srid)[1].values():
        measured, given = {}, {}
        for face in row["faces"]:
            if value := json.loads(face["attributes"] or "{}").get(key):
                measured[face["surface"]] = measured.get(face["surface"], 0) + area(face)
                given[face["surface"]] = float(value)
        errors += [abs(measured[surface] - given[surface]) for surface in given]
    assert len(errors) > 10
    assert np.percentile(errors, 95) < 0.05


def test_ingolstadt_keeps_every_polygon_hole_and_window(tmp_path):
    text = real("de-by-ingolstadt-lod3-4018273.xml")
    (row,) = read(tmp_path, text, lod=3, reproject=True)[1].values()
    windows = {
        face["surface"] for face in row["faces"] if face["type"] == "Window" and face["host"] is not None
    }
    holes = sum(len(face["rings"]) - 1 for face in row["faces"])
    assert (len(row["faces"]), holes, len(windows)) == (text.count(b"</gml:Polygon>"), 321, 30)
