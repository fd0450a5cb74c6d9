import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from pyproj import CRS, Transformer

from hss_assets.geo import settings as geo_settings
from hss_assets.geo.crs import distance_m, map_system
from hss_assets.geo.heights import geoid_heights_m
from hss_assets.geo.settings import find_geoid_grid
from hss_assets.settings import load_settings
from hss_assets_tests.city.driving import City, Refused, read
from hss_assets_tests.city.files import block, gml
from hss_assets_tests.geo.formulas import from_utm
from hss_assets_tests.support import needs

# The German surveying authorities' test points for their grid BeTA2007: Gauss-Krüger, and UTM zone 32.
ADV = [
    (31466, (2598417.333192, 5930677.980308), (399340.601863, 5928794.177992)),
    (31467, (3599586.686397, 5819391.659845), (599474.934168, 5817502.626999)),
    (31468, (4395886.918912, 5819485.694352), (599474.934169, 5817502.626999)),
]


@pytest.fixture
def beta2007():
    needs.file("/usr/share/proj/BETA2007.gsb")


@pytest.mark.parametrize("spell", ["EPSG:{}".format, lambda code: CRS(code).to_wkt("WKT1_ESRI")])
@pytest.mark.parametrize(("code", "point", "utm"), ADV)
def test_an_installed_datum_grid_is_used_and_its_accuracy_is_known(beta2007, spell, code, point, utm):
    system = map_system(spell(code))
    assert distance_m(system.locate(*point), from_utm(32, *utm)) < 0.005
    assert system.from_lonlat(*from_utm(32, *utm)) == pytest.approx(point, abs=0.005)
    assert system.transformation(*point).accuracy_m == 1


def test_a_grid_that_leads_only_to_a_national_frame_is_used_too():
    grid = needs.file("/usr/share/proj/ntf_r93.gsb")
    lambert = "+proj=lcc +lat_1=46.8 +lat_0=46.8 +lon_0=2.337229167 +k_0=0.99987742 +x_0=600000 +y_0=2200000"
    pipeline = f"+proj=pipeline +step +inv {lambert} +ellps=clrk80ign +step +proj=hgridshift +grids={grid}"
    expected = Transformer.from_pipeline(pipeline).transform(600_000, 2_428_000)
    assert distance_m(map_system("EPSG:27572").locate(600_000, 2_428_000), expected) < 0.005


def test_with_no_grid_the_lower_accuracy_is_recorded():
    script = (
        "from hss_assets.geo import settings; settings._SYSTEM_FOLDERS = ();"
        "from hss_assets.geo.crs import map_system;"
        "print(map_system('EPSG:31466').transformation(2598417, 5930677).accuracy_m)"
    )
    environment = os.environ | {"PROJ_DATA": "", "HOME": "/nonexistent"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "3.0\n"


def test_a_city_file_is_reprojected_by_the_grid(beta2007, tmp_path):
    code, point, utm = ADV[0]
    _, rows = read(tmp_path, gml({"A": block(origin=point)}, crs=f"EPSG:{code}"), reproject=True)
    assert rows["A"]["faces"][0]["rings"][0][-3:-1] == pytest.approx(utm, abs=0.005)


def test_a_city_file_whose_datum_has_no_known_shift_is_refused(tmp_path):
    """Madrid 1870 has shifts for the mainland alone."""
    content = gml({"A": block(origin=(7.2, 39.9))}, crs="EPSG:4903")
    with pytest.raises(Refused, match="no shift is known"):
        read(tmp_path, content, srid=25831, reproject=True, axis_order="east_first")


def test_a_grid_that_is_installed_later_has_reprojected_files_read_again(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PROJ_DATA", str(tmp_path))
    site.write("hss.toml", "[city]\nreproject = true")
    city = City(site)
    city.put("t.gml", {"A": block()})
    city.update()
    (tmp_path / "national.gsb").touch()
    city.update()
    assert city.readings["lod2/germany/a"].parsed_now == ["gml/t.gml"]


def test_a_models_manifest_records_the_transformation_and_an_unknown_datum_is_refused(
    beta2007, site, tmp_path
):
    site.write("g/model.obj", "o box\nv 0 0 0\nv 0.002 0 0\nv 0 0.002 0.002\nf 1 2 3\n")
    _, (easting, northing), utm = ADV[0]

    def convert(crs):
        site.write(
            "g/group.toml", f'crs = "{crs}"\norigin = {{ easting = {easting}, northing = {northing} }}'
        )
        return site.hss("convert", site.data / "g", "-o", tmp_path / "g.zip")

    assert convert("EPSG:31466").returncode == 0
    with zipfile.ZipFile(tmp_path / "g.zip") as archive:
        (model,) = json.loads(archive.read("manifest.json"))["models"]
    assert distance_m((model["longitude"], model["latitude"]), from_utm(32, *utm)) < 0.02
    assert (model["transformation"]["accuracy_m"], "DHDN to" in model["transformation"]["name"]) == (1, True)
    refused = convert("+proj=tmerc +lon_0=6 +x_0=2500000 +ellps=bessel +type=crs")
    assert (refused.returncode, "no known shift to WGS 84" in refused.stderr) == (1, True)


@pytest.fixture
def own_geoid(tmp_path, monkeypatch):
    """What a machine finds that has no grid installed."""
    monkeypatch.setattr(geo_settings, "grid_folders", lambda environment: [])
    return find_geoid_grid(load_settings(tmp_path, {}))


def test_heights_are_right_with_no_grid_installed(own_geoid):
    """Stuttgart, and three of the test points that come with EGM96."""
    places = np.array(
        [(9, 48.75), (-90.220845, 38.628155), (-54.978886, -14.621217), (102.448729, 46.874319)]
    )
    assert geoid_heights_m(own_geoid, *places.T) == pytest.approx([48.65, -31.628, -2.969, -43.575], abs=0.1)


def test_the_geoid_that_comes_with_hss_is_debians_to_a_centimetre(own_geoid):
    places = np.random.default_rng(0).uniform((-180, -90), (180, 90), (20_000, 2)).T
    debians = geoid_heights_m(needs.file("/usr/share/proj/egm96_15.gtx"), *places)
    assert geoid_heights_m(own_geoid, *places) == pytest.approx(debians, abs=0.0051)
