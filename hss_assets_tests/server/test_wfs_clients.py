"""OWSLib and GDAL, against the real `hss serve`."""

import json
import subprocess

import pyogrio
import pytest
import shapely
from lxml import etree
from owslib.wfs import WebFeatureService

from hss_assets_tests.publish.archives import EAST, NAMES, NORTH
from hss_assets_tests.server.conftest import SHAPES
from hss_assets_tests.support import needs
from hss_assets_tests.support.http import serving

pytestmark = pytest.mark.parametrize("version", ["2.0.0", "1.1.0"])


@pytest.fixture(scope="module")
def url(published_site):
    with serving(published_site) as url:
        yield url


def test_owslib(url, version):
    wfs = WebFeatureService(f"{url}/ogc/wfs/plant", version=version)
    assert (wfs.identification.title, wfs.identification.keywords) == ("plant", ["NIFI"])
    assert list(wfs.contents) == ["features", "properties"]
    assert wfs.contents["features"].boundingBoxWGS84 == pytest.approx((9.177, 48.78, 9.177, 48.78), abs=1e-3)
    schema = wfs.get_schema("features")
    assert (schema["geometry_column"], schema["properties"]["Height"]) == ("geom", "double")
    for method in ("Get", "Post"):
        bbox = (EAST + 5, NORTH, EAST + 25, NORTH + 1, "urn:ogc:def:crs:EPSG::25832")
        answer = wfs.getfeature(typename=["features"], bbox=bbox, method=method).read()
        assert [name.text for name in etree.fromstring(answer).iterfind(".//{*}Name")] == NAMES[1:3]
    by_id = "<Filter><PropertyIsEqualTo><PropertyName>FeatureID</PropertyName><Literal>102</Literal>"
    answer = wfs.getfeature(typename=["features"], filter=f"{by_id}</PropertyIsEqualTo></Filter>").read()
    assert [name.text for name in etree.fromstring(answer).iterfind(".//{*}Name")] == [NAMES[1]]


def test_gdal_reads_values_filters_and_boxes(url, version):
    source = f"WFS:{url}/ogc/wfs/plant?VERSION={version}"
    frame = pyogrio.read_dataframe(source, layer="features")
    assert (frame.crs.to_epsg(), frame.FeatureID.tolist()) == (25832, [101, 102, 103, 104, 105])
    assert frame.Name.tolist()[:4] == NAMES[:4]
    assert frame.Load_bearing.tolist() == [True, False, True, False, True]
    assert frame.geometry[1].bounds == (EAST + 10, NORTH, EAST + 11, NORTH + 1)
    assert json.loads(frame.properties[2]) == [{"pset": "Pset_Door", "name": "Note", "value": "<script>"}]
    for options, expected in [
        ({"where": "FeatureID IN (101, 103) AND Height > 3"}, [103]),
        ({"where": "Name ILIKE 'PUMP%' OR Height IS NULL"}, [101, 102, 104]),
        ({"bbox": (EAST + 5, NORTH, EAST + 25, NORTH + 1)}, [102, 103]),
    ]:
        assert pyogrio.read_dataframe(source, layer="features", **options).FeatureID.tolist() == expected
    assert len(pyogrio.read_dataframe(source, layer="properties")) == 4


def test_gdal_reads_every_kind_of_shape_the_right_way_round_and_every_page(url, version):
    source = f"WFS:{url}/ogc/wfs/odd%20ones?VERSION={version}"
    frame = pyogrio.read_dataframe(source, layer="all_shapes")
    assert frame.geometry.tolist() == shapely.from_wkt(SHAPES).tolist()
    assert frame["_2nd__name_"][0] == "a\ufffdb"
    assert len(pyogrio.read_dataframe(source, layer="all_shapes", bbox=(6.5, 45.5, 7.5, 46.5))) == 1
    assert pyogrio.read_dataframe(source, layer="grid").FeatureID.tolist() == list(range(9000))


def test_the_gdal_of_the_system_copies_a_filtered_layer(url, version):
    command = [
        needs.program("ogr2ogr"),
        "-f",
        "GeoJSON",
        "/vsistdout/",
        f"WFS:{url}/ogc/wfs/plant?VERSION={version}",
    ]
    box = map(str, (EAST + 5, NORTH, EAST + 35, NORTH + 1))
    done = subprocess.run(
        [*command, "features", "-where", "Height < 10", "-spat", *box], capture_output=True, check=True
    )
    assert [f["properties"]["FeatureID"] for f in json.loads(done.stdout)["features"]] == [103]
    assert done.stderr == b""
