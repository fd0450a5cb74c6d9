import geopandas
import pytest
import shapely
from pyproj import CRS

from hss_assets_tests.publish.archives import contents, geopackage_of, publish
from hss_assets_tests.support.http import client_for
from hss_assets_tests.support.site import Site

SHAPES = [
    "POINT Z (9 48 250.5)",
    "LINESTRING (9 48, 9.5 48.25)",
    "POLYGON ((9 48, 10 48, 10 49, 9 48), (9.5 48.1, 9.9 48.5, 9.9 48.1, 9.5 48.1))",
    "MULTIPOINT (9 48, 10 49)",
    "MULTILINESTRING ((9 48, 10 49), (8 47, 7 46))",
    "MULTIPOLYGON Z (((9 48 1, 10 48 2, 10 49 3, 9 48 1)), ((1 2 0, 3 2 0, 3 4 0, 1 2 0)))",
    "GEOMETRYCOLLECTION (POINT (9 48), LINESTRING (1 2, 3 4))",
]


@pytest.fixture(scope="package")
def published_site(tmp_path_factory):
    """Read-only. `plant` is the usual archive; `odd ones` has unusual layers."""
    site = Site(tmp_path_factory.mktemp("published"))
    publish(site)
    local = CRS("+proj=tmerc +lat_0=48 +lon_0=9 +datum=WGS84 +units=ft")
    grid = shapely.points([(i % 100, i // 100) for i in range(9000)])
    layers = {
        "all shapes": geopandas.GeoDataFrame(
            {"2nd <name>": ["a\x01b"] * 7}, geometry=shapely.from_wkt(SHAPES), crs=4326
        ),
        "local": geopandas.GeoDataFrame(geometry=[shapely.Point(0, 0)], crs=local),
        "grid": geopandas.GeoDataFrame({"FeatureID": range(9000)}, geometry=grid, crs=3857),
    }
    publish(site, "odd ones", {**contents(), "model.gpkg": geopackage_of(**layers)})
    site.variables["HSS_SERVER_WFS_PAGE_SIZE"] = "5000"
    return site


@pytest.fixture(scope="package")
def client(published_site):
    with client_for(published_site.settings) as client:
        yield client
