"""Against the figures that providers publish with their buildings.

Away from the edge of the Delft sample, three party walls differ by over 0.15 m²: by 1.2 m²; by 773 m², where
3DBAG gives more than the only neighbour shares in all; and by 35 m², although both neighbours agree with
3DBAG.
"""

import csv
import json
import re
from collections import Counter

import numpy as np
import pytest

from hss_assets_tests.city_features.towns import Town
from hss_assets_tests.support import needs
from hss_assets_tests.support.browser import cesium_view
from hss_assets_tests.support.gltf import read_tileset, validator_faults
from hss_assets_tests.support.http import client_for

BOTH = """
    SELECT sum(s.surface_area), any_value((f.attributes->>'{area}')::DOUBLE),
        any_value(90 - s.slope), any_value((f.attributes->>'{tilt}')::DOUBLE),
        any_value(s.aspect), any_value((f.attributes->>'{direction}')::DOUBLE)
    FROM building_faces f JOIN surfaces s ON (s.building_object_id, s.face) = (f.object_id, f.face)
    GROUP BY f.object_id, f.surface HAVING count(*) = 1
"""


def real_town(site, country, name):
    site.variables["HSS_CITY_COMPUTE_ALL"] = "true"
    town = Town(site, country)
    town.put(name, needs.shared(f"data/city/{name}").read_bytes())
    return town


def p95(errors, least):
    errors = np.abs(errors[~np.isnan(errors)])
    assert len(errors) >= least
    return np.percentile(errors, 95)


@pytest.mark.parametrize(
    ("country", "name", "keys"),
    [
        ("austria", "at-vienna.jsonl", ("Flaeche", "Dachneigung", "Dachorientierung")),
        ("germany", "de-hh-576_5950-2016.xml", ("Flaechengroesse", "Flaechenneigung", "Flaechenrichtung")),
        ("germany", "de-hh-576_5950-2022.xml", ("Flaechengroesse", "Flaechenneigung", "Flaechenrichtung")),
    ],
)
def test_face_areas_slopes_and_directions(site, monkeypatch, country, name, keys):
    site.write("hss.toml", "[city.datasets.a-lod2]\ncrs = 31256" if country == "austria" else "")
    # A provider's figure is for a whole face, hidden or not, so none is cut here.
    nothing = np.empty(0, int), np.empty(0, int)
    monkeypatch.setattr("hss_assets.city.features.geometry.measures.facing", lambda *_: (nothing, nothing))
    monkeypatch.setattr("hss_assets.city.features.geometry.overlaps._probes", lambda *_: nothing)
    real_town(site, country, name).extract()
    query = BOTH.format(**dict(zip(("area", "tilt", "direction"), keys, strict=True)))
    area, their_area, tilt, their_tilt, aspect, their_aspect = np.array(site.sql(query), float).T
    assert p95(area - their_area, 100) <= 0.01 + 1e-9
    assert p95(tilt - their_tilt, 100) <= 0.05
    assert p95(((aspect - their_aspect + 180) % 360 - 180)[their_tilt < 90], 50) <= 0.05


def test_delfts_volumes_footprints_and_party_walls(site):
    real_town(site, "netherlands", "nl-3dbag-delft.city.jsonl").extract()
    theirs = ", ".join(
        f"(attributes->>'b3_{key}')::DOUBLE"
        for key in ("volume_lod22", "opp_grond", "opp_scheidingsmuur", "opp_buitenmuur")
    )
    # The file is cut from a tile by a box that every building meets. One at its edge can lack a neighbour.
    inside = " AND ".join(f"{a}min > min({a}max) OVER () AND {a}max < max({a}min) OVER ()" for a in "xy")
    ours = f"solid_volume, footprint_area, area_party_wall, area_total_wall, ({inside})::INT"
    rows = site.sql(f"SELECT {ours}, {theirs} FROM building_features JOIN buildings USING (object_id)")
    volume, ground, party, outer, is_inside, *their = np.array(rows, float).T
    assert p95(volume / their[0] - 1, 159) <= 0.002
    assert p95(ground / their[1] - 1, 159) <= 0.001
    assert p95((party + outer) / (their[2] + their[3]) - 1, 159) <= 0.002
    assert p95((party - their[2])[is_inside == 1], 118) <= 0.03


def german_types(site, name):
    """Each building's attributes, with the row of TABULA's table that it was given."""
    table = needs.shared("data/tabula/germany.csv")
    site.write("tabula/germany.csv", table)
    real_town(site, "germany", name).extract()
    with table.open(encoding="utf-8") as lines:
        types = {row["Code_BuildingVariant"]: row for row in csv.DictReader(lines)}
    query = "SELECT attributes, tabula_variant_code FROM building_features JOIN buildings USING (object_id)"
    return [(json.loads(attributes), types.get(code)) for attributes, code in site.sql(query)]


def test_essens_types_are_national_and_of_their_age_and_storeys(site):
    found = german_types(site, "de-nw-essen.gml")
    assert len(found) == 117
    for said, row in found:
        assert re.match(r"DE\.N\.\w+\.\d+\.Gen\.", row["Code_BuildingVariant"])
        assert int(row["Year1_Building"]) <= int(said["yearOfConstruction"]) <= int(row["Year2_Building"])
        assert abs(int(row["n_Storey"]) - int(said["storeysAboveGround"])) <= 1


def test_of_a_rural_tile_only_the_houses_have_a_type(site):
    found = german_types(site, "de-nw-LoD2_32_280_5659.gml")
    assert Counter((said["function"] == "31001_1010", row is not None) for said, row in found) == {
        (True, True): 36,
        (False, False): 73,
    }


@pytest.mark.long
def test_delft_goes_from_a_file_to_a_publication_that_cesium_shows(site, tmp_path):
    real_town(site, "netherlands", "nl-3dbag-delft.city.jsonl")
    site.write("tabula/netherlands.csv", needs.shared("data/tabula/netherlands.csv"))
    assert set(site.sync("city", "publish").values()) == {None}
    with client_for(site.settings) as client:
        (publication,) = client.get("/api/v1/publications").json()
    assert "/files/city-netherlands-lod2/tileset.json" in str(publication)
    (root,) = site.data.rglob("city-netherlands-lod2/tileset.json")
    assert validator_faults(root.parent) == []
    tileset = read_tileset(root.parent)
    (number,) = [n for n, row in tileset.features.items() if row["GlobalId"].endswith("0503100000025473")]
    centres = tileset.corners(number).mean(axis=1)
    roof = centres[np.linalg.norm(centres, axis=1).argmax()]
    with cesium_view(1000, 700) as view:
        view.load(root.parent)
        view.look_at(roof, 160, pitch=-40)
        view.picture().save(tmp_path / "delft.png")
        picked, (red, _, blue) = view.pick(roof), view.colour_at(roof)
    assert (picked["FeatureID"], picked["TabulaCode"][:3]) == (number, "NL.")
    assert picked["Volume"] == pytest.approx(745.06, rel=0.002) and red > 1.5 * blue
