"""From real files to a pick in CesiumJS, and from its FeatureID to the GeoPackage."""

import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pytest
from pyproj import CRS, Transformer

from hss_assets.bim.convert import convert
from hss_assets.bim.settings import Options
from hss_assets_tests.bim.plant.files import Gltf, moniker, write_mdb2
from hss_assets_tests.support import needs
from hss_assets_tests.support.browser import cesium_view
from hss_assets_tests.support.gltf import read_tileset, validator_faults


@pytest.fixture(scope="module")
def view():
    with cesium_view() as view:
        yield view


def converted(site, source):
    convert(source, site.data / "out.zip", Options.of(site.settings))
    with zipfile.ZipFile(site.data / "out.zip") as archive:
        archive.extractall(site.data / "out")
    return site.data / "out/3dtiles"


def rows_of(site, sql, picked):
    with closing(sqlite3.connect(site.data / "out/out.gpkg")) as database:
        return database.execute(sql, [picked["FeatureID"]]).fetchall()


@pytest.mark.parametrize("tiles", ["", "instancing = true", 'version = "1.0"'])
def test_a_pick_in_a_plant_leads_to_its_labels(view, site, tiles):
    site.write("hss.toml", f"[tiles]\n{tiles}")
    site.write("plant/directory.prj", CRS(25832).to_wkt("WKT1_ESRI"))
    site.write("plant/group.toml", 'heights = "ellipsoid"')
    gltf = Gltf()
    mesh = gltf.mesh()
    for row in range(10):
        gltf.add("nodes", name=moniker(row), mesh=mesh, translation=[513_000 + 3 * row, 300, -5_403_000])
    gltf.write(site.data / "plant/Block_100.glb")
    write_mdb2(
        site.data / "plant/Block_100.mdb2", {moniker(row): {"Name": f"V-{row}"} for row in range(9, -1, -1)}
    )
    view.load(folder := converted(site, site.data / "plant"))
    assert {primitive.instanced for primitive in read_tileset(folder).primitives} == {"instancing" in tiles}
    to_ecef = Transformer.from_crs(CRS(25832).to_3d(), 4978, always_xy=True).transform
    for row in (2, 7):
        view.look_at(point := to_ecef(513_000 + 3 * row, 5_403_000, 300), 15)
        sql = "SELECT name, value FROM properties WHERE pset = 'Labels' AND FeatureID = ?"
        assert rows_of(site, sql, view.pick(point)) == [("Name", f"V-{row}")]


def test_a_pick_on_each_half_of_a_real_roof_leads_to_its_row(view, site):
    """IfcOpenShell puts Dach-2 at y below the ridge and Dach-1 above; the frame keeps those axes."""
    folder = converted(site, needs.shared("data/ifc/AC20-FZK-Haus.ifc"))
    assert validator_faults(folder) == []
    tileset = read_tileset(folder)
    frame = tileset.tiles[0].to_ecef
    points = (tileset.corners().reshape(-1, 3) - frame[:3, 3]) @ frame[:3, :3]
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    view.load(folder)
    view.orbit()
    view.picture().save(site.data / "house.png")
    picked = []
    for y in (-3, 3):
        point = frame[:3, 3] + frame[:3, :3] @ (middle + np.array([0, y, 0]))
        view.look_at(point, 30, pitch=-89.9)
        picked += rows_of(site, "SELECT Class, Name FROM features WHERE FeatureID = ?", view.pick(point))
    assert picked == [("IfcSlab", "Dach-2"), ("IfcSlab", "Dach-1")]
