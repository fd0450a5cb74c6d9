import sqlite3
from contextlib import closing

import geopandas
import pandas as pd
import pytest
import shapely

from hss_assets.errors import InputError
from hss_assets.publish.archive import open_archive
from hss_assets_tests.publish.archives import (
    LIMITS,
    contents,
    geopackage,
    geopackage_of,
    glb,
    tileset,
    write_zip,
)

ONE_TILE = {"tileset.json": tileset("a.glb"), "a.glb": glb("a")}


@pytest.fixture
def opened(tmp_path):
    return lambda files: open_archive(write_zip(tmp_path / "Plant 1.zip", files), tmp_path / "out", LIMITS)


@pytest.mark.parametrize("folder", ["", "3dtiles/", "export/2026/tiles/", "win\\dows\\"])
def test_the_top_most_tileset_is_found_wherever_it_lies(opened, folder):
    files = {
        "tileset.json": tileset("sub/tileset.json"),
        "sub/tileset.json": tileset("a.glb"),
        "sub/a.glb": glb("a"),
        "source.ifc": b"not for viewers",
    }
    archive = opened(
        {folder + path: content for path, content in files.items()} | {"db/X.GPKG": geopackage()}
    )
    assert (archive.name, archive.warnings) == ("Plant 1", ())
    assert sorted(archive.tileset_files) == ["sub/a.glb", "sub/tileset.json", "tileset.json"]
    assert archive.unused_files == (folder.replace("\\", "/") + "source.ifc",)
    assert archive.geopackage.joined_layer.name == "features"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"model.gpkg": b""}, "holds no tileset.json"),
        ({"t/Tileset.JSON": tileset()}, "Rename t/Tileset.JSON"),
        ({"a/tileset.json": tileset(), "b/tileset.json": tileset()}, "a/tileset.json, b/tileset.json"),
        ({"tileset.json": tileset("gone.glb")}, "gone.glb, which is missing"),
        ({"t/tileset.json": tileset("../a.glb"), "a.glb": glb("a")}, "outside the tileset's folder"),
        ({"tileset.json": b"{"}, "valid JSON"),
        ({**ONE_TILE, "a.gpkg": b"", "b.gpkg": b""}, "several GeoPackages: a.gpkg, b.gpkg"),
        ({**ONE_TILE, "a.gpkg": b"text" * 100}, "a.gpkg is damaged or no GeoPackage"),
        ({**ONE_TILE, "a.gpkg": b""}, "a.gpkg is damaged or no GeoPackage"),
        ({**ONE_TILE, "a.gpkg": b"x", "a.gpkg-wal": b"changes"}, "was open when it was zipped"),
    ],
)
def test_a_bad_archive_is_refused_with_its_name_and_the_cause(opened, files, message):
    with pytest.raises(InputError, match=f"Plant 1.zip.*{message}"):
        opened(files)


def test_a_geopackage_cut_short_is_refused(opened):
    with pytest.raises(InputError, match="damaged"):
        opened({**contents(), "model.gpkg": geopackage()[:-8192]})


def test_a_geopackage_whose_schema_is_garbled_is_refused(opened):
    garbled = geopackage().replace(b"CREATE TABLE", b"CREATE \xffABLE")
    with pytest.raises(InputError, match="damaged"):
        opened({**contents(), "model.gpkg": garbled})


def test_feature_ids_are_indexed_and_identify_features_only_where_unique(opened):
    archive = opened(
        {
            **ONE_TILE,
            "a.gpkg": geopackage_of(
                once=pd.DataFrame({"featureid": [7, 8]}), twice=pd.DataFrame({"FeatureID": [7, 7]})
            ),
        }
    )
    assert [layer.key for layer in archive.geopackage.layers] == ["featureid", "fid"]
    with closing(sqlite3.connect(archive.geopackage.file)) as connection:
        for table in ("once", "twice"):
            plan = connection.execute(
                f"EXPLAIN QUERY PLAN SELECT * FROM {table} WHERE FeatureID = 7"
            ).fetchone()
            assert "INDEX" in plan[-1]


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_geopackage_that_a_viewer_cannot_use_gets_warnings(opened):
    layer = geopandas.GeoDataFrame({"id": [1]}, geometry=[shapely.Point(1, 2)])
    archive = opened({**ONE_TILE, "a.gpkg": geopackage_of(points=layer)})
    assert archive.geopackage.joined_layer is None
    assert ["FeatureID" in archive.warnings[0], "no coordinate system" in archive.warnings[1]] == [True, True]


def test_a_manifest_can_say_that_the_feature_ids_are_not_the_tiles(opened):
    archive = opened({**contents(), "manifest.json": '{"linked": false}'})
    assert (archive.geopackage.joined_layer, "unlike the tiles" in archive.warnings[0]) == (None, True)


def test_credits_are_read_as_text(opened):
    asset = {"extras": {"cesium": {"credits": [{"html": "© Land &amp; Stadt"}]}}}
    assert opened({**ONE_TILE, "tileset.json": tileset("a.glb", asset=asset)}).credits == ("© Land & Stadt",)
