import sqlite3
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from hss_assets.errors import InputError, SettingsError
from hss_assets.geo.crs import map_system, read_prj, recognise
from hss_assets.geo.geopackage import Layer, write_geopackage
from hss_assets.geo.heights import geoid_heights_m, to_ecef
from hss_assets.geo.settings import find_geoid_grid
from hss_assets.settings import load_settings
from hss_assets_tests.geo.formulas import ecef, from_utm, from_web_mercator
from hss_assets_tests.support import needs


@pytest.mark.parametrize(
    "name",
    ["EPSG:25832", "epsg 25832", "25832", "EPSG:25832 - ETRS89 / UTM zone 32N", "urn:ogc:def:crs:EPSG::25832",
     "http://www.opengis.net/def/crs/EPSG/0/25832", "ETRS89 / UTM zone 32N", "ETRS89.UTM-32N", "EPSG:5555",
     "EPSG:25832+7837", "ETRS_1989_UTM_Zone_32N", "ETRS89_UTM32", "UTM84-32N"],
)  # fmt: skip
def test_names_of_one_system(name):
    assert recognise(name).locate(513_000, 5_403_000) == pytest.approx(
        from_utm(32, 513_000, 5_403_000), abs=1e-8
    )


@pytest.mark.parametrize("name", ["", "Unknown", "WGS 84", "Amersfoort", "EPSG:0", "EPSG:5214", "EPSG:4978"])
def test_a_vague_or_unusable_name_is_not_guessed_at(name):
    assert recognise(name) is None


@pytest.mark.parametrize(
    ("file", "inside", "expected", "outside"),
    [
        ("streets.prj", (699_998.6, 0), (-111.9166667, 31), (10, 10)),
        ("vautm17n.prj", (700_000, 4_200_000), from_utm(17, 700_000, 4_200_000), (10, 10)),
        ("SohoWater.prj", (-15_000, 6_712_000), from_web_mercator(-15_000, 6_712_000), (10, 10)),
        ("virginia.prj", (-78.5, 37.5), (-78.5, 37.5), (700_000, 4_200_000)),
        # The Tokyo datum lies about 0.003 degrees south-east of WGS 84.
        ("tokyomet262.prj", (0, 0), (135.9971, 36.0031), (5e6, 5e6)),
    ],
)
def test_real_prj_files(file, inside, expected, outside):
    system = read_prj(needs.shared("data/prj") / file)
    assert system.locate(*inside) == pytest.approx(expected, abs=1e-4)
    assert (system.covers(*inside), system.covers(*outside)) == (True, False)


@pytest.mark.parametrize(
    "content",
    [b"", b"hello", b'PROJCS["cut', b'LOCAL_CS["Plant",UNIT["m",1]]', b"\xff\xfeP\0", b"Amersf"],
)
def test_an_unreadable_prj_is_refused_by_name(tmp_path, content):
    (tmp_path / "directory.prj").write_bytes(content)
    with pytest.raises(InputError, match=r"directory\.prj cannot be read"):
        read_prj(tmp_path / "directory.prj")


def test_an_unknown_datum_is_noticed():
    assert map_system("+proj=utm +zone=32 +ellps=bessel +type=crs").lacks_datum_shift(513_000, 5_403_000)
    assert not map_system("EPSG:31467").lacks_datum_shift(3_513_000, 5_403_000)
    assert not map_system("EPSG:25832").lacks_datum_shift(513_000, 5_403_000)


def test_heights_are_raised_by_the_geoid(tmp_path):
    grid = tmp_path / "a grid.gtx"
    grid.symlink_to(needs.file("/usr/share/proj/egm96_15.gtx"))
    place = np.array([9.0]), np.array([48.75])
    assert geoid_heights_m(grid, *place) == pytest.approx([48.65], abs=0.01)
    assert to_ecef(*place, np.array([250.0]), grid)[0] == pytest.approx(ecef(9, 48.75, 298.65), abs=0.01)
    assert to_ecef(*place, np.array([250.0]), None)[0] == pytest.approx(ecef(9, 48.75, 250), abs=1e-6)


def test_a_wrong_geoid_setting_is_an_error(tmp_path):
    settings = load_settings(tmp_path, {"HSS_GEO_GEOID_GRID": "grid.gtx"})
    with pytest.raises(SettingsError, match="no file at"):
        find_geoid_grid(settings)
    (tmp_path / "grid.gtx").write_text("not a grid")
    with pytest.raises(SettingsError, match="not a geoid grid"):
        geoid_heights_m(find_geoid_grid(settings), np.array([9.0]), np.array([48.0]))


def test_a_fault_in_the_rows_is_not_hidden_by_gdal(tmp_path):
    def rows():
        yield pa.table({"a": [1]})
        raise InputError("row 2 is wrong")

    with pytest.raises(InputError, match="row 2"):
        write_geopackage(tmp_path / "a.gpkg", [Layer("t", pa.schema({"a": pa.int64()}), rows())])


def test_a_layer_may_be_empty(tmp_path):
    write_geopackage(tmp_path / "a.gpkg", [Layer("t", pa.schema({"a": pa.int64()}), [], indexed=["a"])])
    with closing(sqlite3.connect(tmp_path / "a.gpkg")) as database:
        assert database.execute("SELECT count(a) FROM t INDEXED BY t_a").fetchall() == [(0,)]
