"""From real files to a pick in CesiumJS, and from its FeatureID to the labels."""

import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pytest
from pyproj import CRS, Transformer

from hss_assets.bim.convert import convert
from hss_assets.bim.settings import Options
from hss_assets_tests.bim.plant.files import Gltf, moniker, write_mdb2
from hss_assets_tests.bim.plant.published import download_tileset, look_up, only_datasource
from hss_assets_tests.support import needs
from hss_assets_tests.support.browser import cesium_view
from hss_assets_tests.support.gltf import read_tileset, validator_faults
from hss_assets_tests.support.http import client_for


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


def write_plant(site, folder):
    """Two blocks, whose databases use the same keys and list their objects against the order of the nodes."""
    site.write(folder / "directory.prj", CRS(25832).to_wkt("WKT1_ESRI"))
    site.write(folder / "group.toml", 'heights = "ellipsoid"')
    for block, rows in (("Block_100", range(10)), ("Block_206", range(10, 20))):
        gltf = Gltf()
        mesh = gltf.mesh()
        for row in rows:
            gltf.add("nodes", name=moniker(row), mesh=mesh, translation=[513_000 + 3 * row, 300, -5_403_000])
        gltf.write(folder / f"{block}.glb")
        labels = {moniker(row): {"Name": f"V-{row}", "Bore": f"Ø {row} mm"} for row in reversed(rows)}
        write_mdb2(folder / f"{block}.mdb2", labels)
    return folder


def pick_valve(view, row):
    to_ecef = Transformer.from_crs(CRS(25832).to_3d(), 4978, always_xy=True).transform
    view.look_at(point := to_ecef(513_000 + 3 * row, 5_403_000, 300), 15)
    return view.pick(point)


@pytest.mark.long
def test_a_pair_goes_from_inbox_to_a_publication_where_a_pick_leads_to_its_labels(view, site, tmp_path):
    write_plant(site, site.data / "inbox/Cluster_A")
    # In a process of its own, because Playwright holds this one's event loop.
    assert (run := site.hss("sync")).returncode == 0, run.stderr
    with client_for(site.settings) as client:
        datasource = only_datasource(client)
        view.load(download_tileset(client, datasource, tmp_path / "served"))
        for row in (2, 17):
            found = look_up(client, datasource, pick_valve(view, row))
            labels = [(p["name"], p["value"]) for p in found["properties"] if p["pset"] == "Labels"]
            assert (found["GlobalId"], found["Class"]) == (moniker(row), "Piping")
            assert labels == [("Name", f"V-{row}"), ("Bore", f"Ø {row} mm")]


@pytest.mark.parametrize("tiles", ["instancing = true", 'version = "1.0"'])
@pytest.mark.long
def test_a_pick_on_instances_and_on_b3dm_leads_to_its_labels(view, site, tiles):
    site.write("hss.toml", f"[tiles]\n{tiles}")
    view.load(folder := converted(site, write_plant(site, site.data / "plant")))
    assert {primitive.instanced for primitive in read_tileset(folder).primitives} == {"instancing" in tiles}
    assert any(folder.glob("*.b3dm")) == ("1.0" in tiles)
    sql = "SELECT value FROM properties WHERE pset = 'Labels' AND name = 'Name' AND FeatureID = ?"
    assert [rows_of(site, sql, pick_valve(view, row)) for row in (2, 17)] == [[("V-2",)], [("V-17",)]]


def test_a_pick_on_each_half_of_a_real_roof_leads_to_its_row(view, site):
    """IfcOpenShell puts Dach-2 at y below the ridge and Dach-1 above; the frame keeps those axes."""
    folder = converted(site, needs.shared("data/ifc/AC20-FZK-Haus.ifc"))
    assert validator_faults(folder) == []
    tileset = read_tileset(folder)
    frame = tileset.tiles[0].to_ecef
    points = (tileset.corners().reshape(-1, 3) - frame[:3, 3]) @ frame[:3, :3]
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    view.load(folder)
    picked = []
    for y in (-3, 3):
        point = frame[:3, 3] + frame[:3, :3] @ (middle + np.array([0, y, 0]))
        view.look_at(point, 30, pitch=-89.9)
        picked += rows_of(site, "SELECT Class, Name FROM features WHERE FeatureID = ?", view.pick(point))
    assert picked == [("IfcSlab", "Dach-2"), ("IfcSlab", "Dach-1")]
