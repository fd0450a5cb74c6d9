"""The tiles and the WFS in the official 3D Tiles validator and in QGIS. `make test-long` installs both."""

import json
import os
import subprocess
import zipfile

import geopandas
import pytest

from hss_assets.demo.site import write_demo
from hss_assets.tiles.settings import TilesSettings
from hss_assets_tests.support import needs
from hss_assets_tests.support.http import serving
from hss_assets_tests.support.site import Site
from hss_assets_tests.tiles.scenes import pipe_rack, write

pytestmark = pytest.mark.long

SETTINGS = {"default": "", "instanced": "instancing = true", "for QGIS": 'version = "1.0"'}

_QGIS = """
import json, sys
from qgis.core import *
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor

application = QgsApplication([], False)
application.initQgis()
url, picture = sys.argv[1:]
tiles = QgsTiledSceneLayer(f"url={url}/files/office/tileset.json", "tiles", "cesiumtiles")
features = QgsVectorLayer(f"url='{url}/ogc/wfs/office' typename='features' version='auto'", "wfs", "WFS")
view = QgsMapSettings()
view.setDestinationCrs(QgsCoordinateReferenceSystem("EPSG:25832"))
view.setExtent(QgsRectangle(512990, 5402970, 513060, 5403040))
view.setOutputSize(QSize(280, 280))
view.setBackgroundColor(QColor("magenta"))
view.setLayers([tiles])
job = QgsMapRendererSequentialJob(view)
job.start()
job.waitForFinished()
image = job.renderedImage()
image.save(picture)
drawn = sum(image.pixelColor(x, y) != QColor("magenta") for x in range(280) for y in range(280))
print(json.dumps({"drawn_m2": drawn / 16, "features": len(list(features.getFeatures()))}), flush=True)
"""


@pytest.fixture(scope="module", params=SETTINGS)
def demo(request, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("tools"))
    write_demo(site.data)
    site.write("inbox/house/house.ifc", needs.shared("data/ifc/AC20-FZK-Haus.ifc"))
    with (site.data / "hss.toml").open("a") as file:
        file.write(f"\n[tiles]\n{SETTINGS[request.param]}\n")
    assert not any(site.sync("bim", "city", "publish").values())
    site.kind = request.param
    return site


def test_the_official_validator_finds_no_error(demo, tmp_path):
    validator = needs.file(needs.ROOT / ".tools/validator/node_modules/.bin/3d-tiles-validator")

    def errors(tileset):
        # It exits with 0 whatever it finds.
        subprocess.run(
            [validator, "-t", tileset, "-r", tmp_path / "report.json"], check=True, capture_output=True
        )
        return json.loads((tmp_path / "report.json").read_text())["numErrors"]

    tilesets = []
    for archive in (demo.data / "outbox").glob("*.zip"):
        with zipfile.ZipFile(archive) as files:
            files.extractall(tmp_path / archive.stem)
        tilesets += (tmp_path / archive.stem).rglob("tileset.json")
    options = demo.settings.section(TilesSettings).model_dump()
    plant = write(tmp_path / "plant", pipe_rack(4000), pipe_rack(1000, 1), overviews=True, **options)[0]
    assert list(map(errors, [*tilesets, plant / "tileset.json"])) == [0] * 5
    tilesets[0].write_text(tilesets[0].read_text().replace("geometricError", "error"))
    assert errors(tilesets[0]) > 0


def test_qgis_reads_the_wfs_and_draws_the_tiles_with_the_settings_that_the_manual_gives(demo, tmp_path):
    prefix = needs.file(needs.ROOT / ".tools/qgis")
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "QT_QPA_PLATFORM": "offscreen",
        "QGIS_PREFIX_PATH": str(prefix),
        "PYTHONPATH": str(prefix / "share/qgis/python"),
        "PROJ_DATA": str(prefix / "share/proj"),
        "PROJ_NETWORK": "OFF",
    }
    with serving(demo) as url:
        command = [prefix / "bin/python", "-c", _QGIS, url, tmp_path / "qgis.png"]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
    assert done.stdout, done.stderr
    seen = json.loads(done.stdout)
    shapes = [wkt for (wkt,) in demo.sql("SELECT footprint FROM elements WHERE group_name = 'office'")]
    assert seen["features"] == len(shapes)
    ground = geopandas.GeoSeries.from_wkt(shapes, crs=4326).to_crs(25832).make_valid().union_all().area
    assert seen["drawn_m2"] == (pytest.approx(ground, rel=0.1) if demo.kind == "for QGIS" else 0)
