import random
import shutil

import numpy as np
import pytest
import shapely
from pyproj import Geod

from hss_assets.city.features import batches, extraction, rows
from hss_assets.city.features.findings import summarise
from hss_assets.city.features.rows import scan
from hss_assets.city.features.schema import features_table
from hss_assets.city.features.state import wishing
from hss_assets.city.readers.import_options import Box
from hss_assets_tests.city import files
from hss_assets_tests.city.files import EAST, NORTH, block
from hss_assets_tests.city_features.towns import Town, gable, in_parts, moved


def terrace(first, count, **size):
    return {f"H{number:02}": block(10 * number, **size) for number in range(first, first + count)}


def test_a_corrected_tile_and_its_neighbours_are_computed_again_and_nothing_else(town):
    town.put("west.gml", terrace(0, 4))
    town.put("east.gml", terrace(4, 2))
    assert town.extract().computed == 6
    before = town.features()
    assert (before["H03"]["attached_neighbour_id"], before["H03"]["area_party_wall"]) == (["H02", "H04"], 96)
    assert town.extract().computed == 0

    town.put("east.gml", terrace(4, 2, height=3))
    assert town.extract().computed == 3
    after = town.features()
    assert [name for name in sorted(after) if after[name] != before[name]] == ["H03", "H04", "H05"]
    assert after["H03"]["area_party_wall"] == 72
    assert after["H04"]["building_feature_id"] == before["H04"]["building_feature_id"]

    town.put("east.gml", terrace(5, 1, height=3))
    done = town.extract()
    assert (done.computed, done.removed, town.column("area_party_wall")["H03"]) == (2, 1, 48)
    assert town.site.sql("SELECT count(*), count(DISTINCT id) FROM surfaces") == [(30, 30)]


@pytest.mark.parametrize("seed", range(2))
def test_a_run_looks_only_around_changed_tiles_and_leaves_a_whole_run_nothing_to_do(town, monkeypatch, seed):
    rng, looked_at = random.Random(seed), []
    for number in range(8):
        town.put(f"{number}.gml", terrace(3 * number, 3))
    town.extract()
    bases = extraction.bases_of
    monkeypatch.setattr(
        extraction, "bases_of", lambda index, *rest: looked_at.append(len(index)) or bases(index, *rest)
    )
    for step in range(5):
        number = rng.randrange(8)
        # It may lose a house, or take one of the next tile's.
        town.put(f"{number}.gml", terrace(3 * number, rng.randint(2, 4), height=7 + step))
        assert town.extract().computed
        assert looked_at[-1] <= 6 * 3
        before, summary = town.features(), summarise(town.site.settings, "germany")
        shutil.rmtree(features_table(town.site.settings, "germany").path / "_tiles")
        whole = town.extract()
        assert (whole.computed, whole.removed, looked_at[-1]) == (0, 0, len(before))
        assert (
            summary.buildings == len(before) == len({row["building_feature_id"] for row in before.values()})
        )


def test_an_import_only_imports_and_a_region_sees_its_neighbours_outside(unasked):
    unasked.put("t.gml", terrace(0, 4))
    unasked.update()
    assert not unasked.site.status("city")["city_features", "germany"].due
    with wishing(unasked.site.settings, "germany") as wishes:
        wishes.features.add(Box(EAST + 1, NORTH, EAST + 15, NORTH + 8))
    assert unasked.site.status("city")["city_features", "germany"].due
    unasked.extract()
    assert unasked.column("area_party_wall") == {"H00": 48, "H01": 96}

    unasked.put("t.gml", {**terrace(0, 2), "new": block(0, 8), "far": block(900)})
    unasked.extract()
    assert unasked.column("area_party_wall") == {"H00": 108, "H01": 48, "new": 60}
    assert unasked.extract(manual=True).computed == 1


def test_the_result_is_the_same_in_many_batches_and_processes(town, monkeypatch):
    town.put("t.gml", terrace(0, 12))
    town.put("t.gml", terrace(0, 1, height=9), lod=3)
    monkeypatch.setattr(rows, "BUILDINGS_PER_BATCH", 1)
    monkeypatch.setattr(rows, "_FEW_BUILDINGS", 0)
    town.site.variables["HSS_WORKERS"] = "2"
    town.extract()
    query = "SELECT area_party_wall FROM building_features WHERE lod = 2 ORDER BY object_id"
    assert town.site.sql(query) == [(48,), *[(96,)] * 10, (48,)]

    monkeypatch.undo()
    town.put("u.gml", terrace(20, 1))
    town.extract()
    assert town.site.sql(query) == [(48,), *[(96,)] * 10, (48,), (0,)]
    assert scan(features_table(town.site.settings, "germany")).collect()["data_file"].n_unique() == 2


def test_storeys_follow_the_storey_height_without_measuring_again(town):
    town.put("t.gml", {"A": gable(), "B": block(20, height=7), "C": block(40, height=1)})
    town.extract()
    names = "[full_storeys, attic_storey::INT, number_of_storeys, area_total_floor]"
    assert town.column(names) == {"A": [2, 1, 3, 200], "B": [3, 0, 3, 240], "C": [1, 0, 1, 80]}
    town.site.variables["STOREY_HEIGHT"] = "2"
    done = town.extract()
    assert (done.computed, done.relabelled, town.column("full_storeys")) == (0, 3, {"A": 3, "B": 4, "C": 1})


def test_bad_buildings_are_flagged_and_counted_and_stop_no_other(town, monkeypatch):
    stray = moved(block(10), lambda x, y, z: (0, 0, z) if (x, y, z) == (EAST + 20, NORTH, 6) else (x, y, z))
    town.put("t.gml", {"good": block(), "stray": stray, "slab": block(40)[:1], "hard": block(60), "no": []})
    measure = batches.measure

    def failing(buildings, is_own, scale):
        if "hard" in buildings.filter(is_own)["object_id"].to_pylist():
            raise shapely.errors.GEOSException("TopologyException")
        return measure(buildings, is_own, scale)

    monkeypatch.setattr(batches, "measure", failing)
    town.extract()
    assert town.column("flags") == {"good": [], "stray": ["unmeasurable"], "hard": ["unmeasurable"]}
    assert town.column("solid_volume") == {"good": 480, "stray": None, "hard": None}
    assert town.column("number_of_storeys") == {"good": 2, "stray": None, "hard": None}
    unmeasurable, hidden = summarise(town.site.settings, "germany").bad_geometry
    assert unmeasurable.startswith("2 of 5") and unmeasurable.endswith("hard, stray.")
    assert hidden.endswith("no features: no, slab.")
    assert town.extract().computed == 0
    assert town.pack()[0].path.exists()


def test_a_country_in_degrees_is_measured_in_metres(site):
    site.write("hss.toml", '[city]\ncompute_all = true\n[city.countries.japan]\niso = "JP"\nsrid = 6697')
    geod = Geod(ellps="GRS80")

    def place(x, y, z):
        """The two houses lie on either side of 35.01°, where one scale gives way to the next."""
        east, north = x - EAST, y - NORTH
        longitude, latitude, _ = geod.fwd(
            139.6, 35.01, np.degrees(np.arctan2(east, north)), np.hypot(east, north)
        )
        return latitude, longitude, z

    town = Town(site, "japan")
    town.put(
        "t.gml", files.gml({"A": moved(gable(), place), "B": moved(gable(y=-8), place)}, crs="EPSG:6697")
    )
    town.extract()
    expected = pytest.approx([80, 600, 60, 139.6], rel=2e-4)
    assert town.column("[footprint_area, solid_volume, area_party_wall, longitude]") == {
        "A": expected,
        "B": expected,
    }
    assert len(town.pack()) == 1


def test_no_jumble_of_faces_stops_a_run_or_yields_a_negative_size(town):
    random = np.random.default_rng(1)

    def jumble(x):
        def ring():
            corners = random.integers(0, 3, (random.integers(3, 7), 3)) * 2.0
            corners[:, random.integers(3)] *= random.integers(2)
            return [(EAST + x + a, NORTH + b, c) for a, b, c in corners.tolist()]

        kinds = random.choice(["WallSurface", "RoofSurface", "GroundSurface"], random.integers(1, 6))
        return [(kind, [ring() for _ in range(random.integers(1, 3))]) for kind in kinds]

    line = [("WallSurface", [[(EAST + x, NORTH, 0) for x in (0, 1, 2)]])]
    town.put("t.gml", {"line": line})
    assert (town.extract().computed, town.features()) == (1, {})
    town.put("t.gml", files.document(*(in_parts(f"J{i}", jumble(2 * i), jumble(2 * i)) for i in range(400))))
    assert town.extract().computed == 400
    sizes = (
        "least(footprint_area, area_total_wall, area_party_wall, solid_volume, min_height, area_total_floor)"
    )
    assert min(size for size in town.column(sizes).values() if size is not None) == 0
    assert town.site.sql("SELECT count(*) FROM building_features WHERE len(flags) = 0") == [(0,)]
    assert town.pack()[0].path.exists()
