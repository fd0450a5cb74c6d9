"""How high a city is drawn, and when it is not."""

import json
import sqlite3
from contextlib import closing

import pytest
from pyproj import Transformer

from hss_assets.geo.crs_names import height_datum
from hss_assets.geo.settings import find_geoid_grid
from hss_assets_tests.city import files
from hss_assets_tests.city.files import block
from hss_assets_tests.city_features.test_archive import unpacked
from hss_assets_tests.city_features.test_solids import CASES
from hss_assets_tests.city_features.towns import Town, moved
from hss_assets_tests.support import needs
from hss_assets_tests.support.gltf import read_tileset

VIENNA, KAHLENBERG, GRAZ = (1000, 340_500), (0, 348_500), (-68_000, 215_000)


def published(town):
    """Each building's `ground_height`, the lowest point of those that are drawn, and the warnings."""
    town.extract()
    town.pack()
    folder = unpacked(town)
    with closing(sqlite3.connect(next(folder.glob("*.gpkg")))) as database:
        grounds = dict(database.execute("SELECT GlobalId, ground_height FROM features"))
    tileset, to_degrees = read_tileset(folder / "3dtiles"), Transformer.from_crs(4978, 4979)
    drawn = {
        row["GlobalId"]: round(to_degrees.transform(*tileset.corners(number).reshape(-1, 3).T)[2].min(), 2)
        for number, row in tileset.features.items()
    }
    return grounds, drawn, " ".join(json.loads((folder / "manifest.json").read_text())["warnings"])


@pytest.fixture
def level_town(town):
    """With sea level on the ellipsoid."""
    town.site.variables["HSS_GEO_GEOID_GRID"] = "none"
    return town


@pytest.mark.parametrize(
    ("origin", "base", "heights", "setting", "ground"),
    [
        (VIENNA, 30, "", "", 186.68),
        (VIENNA, 186.68, "", "", 186.68),
        (VIENNA, 30, "", "height_offset = 0", 30),
        (VIENNA, 0, "", "", None),
        (KAHLENBERG, 320, "", "", None),
        (KAHLENBERG, 320, "", "height_offset = 156.68", 476.68),
        (KAHLENBERG, 320, "+8881", "", 476.68),
        (KAHLENBERG, 320, "+5778", "", 320),
        (KAHLENBERG, 476, "", "", 476),
        (GRAZ, 30, "", "", None),
        (GRAZ, 30, "", "height_offset = 320.5", 350.5),
    ],
)
def test_heights_from_a_local_zero_are_raised_or_left_out(level_town, origin, base, heights, setting, ground):
    town = Town(level_town.site, "austria")
    houses = {f"H{i}": block(20 * i, base=base, origin=origin) for i in range(10)}
    town.put("t.gml", files.gml(houses, crs=f"EPSG:31256{heights}"))
    published(town)
    town.site.write("hss.toml", f"[city.datasets.a-lod2]\n{setting}" if setting else "")
    assert town.site.status("city")["city_archive", "austria"].due == bool(setting)
    grounds, drawn, warnings = published(town)
    assert grounds == dict.fromkeys(houses, ground)
    assert drawn == (pytest.approx(grounds, abs=0.011) if ground else {})
    assert ("city.datasets.a-lod2.height_offset" in warnings) == (ground is None)


MUNICH, DELFT, FLAM = (690_000, 5_335_000), (182_000, 5_771_000), (397_600, 6_749_000)


@pytest.mark.parametrize(
    ("origin", "bases", "grounds"),
    [
        (MUNICH, [-0.3, 0.2, 1.3], [None] * 3),
        (MUNICH, [-3], [None]),
        (MUNICH, [0, 520, 521], [None, 520, 521]),
        (DELFT, [-5.5, 0, 1.3], [-5.5, 0, 1.3]),
        (FLAM, [1, 2], [1, 2]),
    ],
)
def test_ground_far_under_the_land_is_not_drawn(level_town, origin, bases, grounds):
    level_town.put("t.gml", {f"H{i}": block(20 * i, base=b, origin=origin) for i, b in enumerate(bases)})
    found, drawn, warnings = published(level_town)
    assert [found[name] for name in sorted(found)] == grounds
    assert (len(drawn), "height_offset" in warnings) == (len(grounds) - grounds.count(None), None in grounds)


@pytest.mark.parametrize(
    ("origin", "spans", "heights"),
    [
        (MUNICH, [(0, 526), (520, 526)], [None, 6]),
        (MUNICH, [(-99.99, 526), (520, 526)], [None, 6]),
        (MUNICH, [(0, 526), (0, 529)], [None, None]),
        (MUNICH, [(0, 146), (0, 6)], [146, 6]),
        (MUNICH, [(0, 146)], [146]),
        (DELFT, [(-99.99, 6)], [None]),
        (DELFT, [(0, 90), (1, 7)], [90, 6]),
        (DELFT, [(0, 40), (34, 40)], [None, 6]),
    ],
)
def test_a_base_far_under_the_ground_gives_no_height(town, origin, spans, heights):
    shapes = [
        block(20 * i, height=top - base, base=base, origin=origin) for i, (base, top) in enumerate(spans)
    ]
    town.put("t.gml", {f"H{i}": shape for i, shape in enumerate(shapes)})
    town.extract()
    assert [height for _, height in sorted(town.column("max_height").items())] == heights


def test_the_manifest_names_the_datum_shift_of_a_converted_dataset(town):
    town.put("t.gml", files.gml({"A": block(base=50, origin=(2_570_000, 5_700_000))}, crs="DHDN"))
    town.put("t.gml", {"B": block(base=400)}, dataset="b")
    published(town)
    manifest = json.loads((unpacked(town) / "manifest.json").read_text())
    ways = manifest["transformations"]
    assert manifest["transformation"] == ways["a-lod2"] and "DHDN to ETRS89" in ways["a-lod2"]["name"]
    assert ways["a-lod2"]["accuracy_m"] > ways["b-lod2"]["accuracy_m"]


def test_one_levelled_file_is_noticed_among_others(level_town):
    level_town.put("high.gml", {f"H{i}": block(20 * i, base=300) for i in range(12)})
    level_town.put("zero.gml", {f"Z{i}": block(20 * i, 50) for i in range(10)})
    grounds, _, warnings = published(level_town)
    assert (grounds["H0"], grounds["Z0"], "10 buildings of a-lod2" in warnings) == (300, None, True)


@pytest.mark.parametrize("setting", ["[city]\nreproject = true", "[city.countries.netherlands]\nsrid = 4979"])
def test_heights_above_the_ellipsoid_are_drawn_as_they_are(town, setting):
    find_geoid_grid(town.site.settings) or needs.missing("no geoid grid is installed")
    town = Town(town.site, "netherlands")
    town.site.write("hss.toml", setting)
    town.put("t.city.json", (CASES / "ellipsoidal-heights.city.json").read_bytes())
    assert published(town) == ({"b": 43.5}, {"b": 43.5}, "")


@pytest.mark.parametrize(
    ("name", "given", "datum"),
    [
        ("urn:ogc:def:crs:EPSG::4937", None, "ellipsoid"),
        ("urn:adv:crs:ETRS89_UTM32*ETRS89_h", None, "ellipsoid"),
        ("http://www.opengis.net/def/crs/OGC/0/CRS84h", None, "ellipsoid"),
        ("urn:adv:crs:ETRS89_UTM32*DE_DHHN2016_NH", None, "sea"),
        ("http://www.opengis.net/def/crs/EPSG/0/6697", None, "sea"),
        ("urn:ogc:def:crs,crs:EPSG::31256,crs:EPSG::8881", None, "EPSG:8881"),
        ("EPSG:25832", None, None),
        (None, 4979, "ellipsoid"),
        ("EPSG:4979", 4326, "ellipsoid"),
        ("EPSG:7415", 31256, None),
    ],
)
def test_what_a_crs_says_of_heights(name, given, datum):
    assert height_datum(name, given) == datum


@pytest.mark.parametrize("marker", [-2_147_483.648, -2_147_483_648, -9999, 3.4e38])
def test_a_marker_for_no_value_is_reported_and_is_no_height(level_town, marker):
    shapes = {
        "all": moved(block(), lambda x, y, z: (x, y, marker)),
        "ground": moved(block(20), lambda x, y, z: (x, y, 106 if z else marker)),
        "good": block(40, base=100),
    }
    level_town.put("t.gml", shapes)
    grounds, drawn, warnings = published(level_town)
    assert (grounds, drawn) == ({"all": None, "ground": None, "good": 100}, {"good": 100})
    assert "2 buildings with a marker for no value" in warnings
    assert level_town.column("(max_height, flags)")["ground"] == (None, ["no_height"])
    found = level_town.query("SELECT zmin, issues, xmax - xmin AS width FROM buildings ORDER BY object_id")
    assert [(row["zmin"], row["width"]) for row in found] == [(None, 10), (100, 10), (None, 10)]
    assert "marker for no value" in found[2]["issues"][0]


def test_coordinates_that_contradict_their_crs_are_on_no_map_until_it_is_confirmed(level_town):
    level_town.put("t.gml", {"A": block(origin=(500_000, 0), base=20)})
    grounds, drawn, warnings = published(level_town)
    assert (grounds, drawn, "do not fit their CRS" in warnings) == ({"A": None}, {}, True)
    assert level_town.column("(solid_volume, longitude)") == {"A": (480, None)}
    level_town.site.write("hss.toml", "[city.datasets.a-lod2]\ncrs = 25832")
    assert published(level_town)[1] == {"A": 20}
