"""Plant groups from INBOX to their archive, through the flow."""

import json
import sqlite3
import zipfile
from contextlib import closing

import pytest
from pyproj import CRS

from hss_assets_tests.bim.plant.cluster import BINZ, MDB2, Cluster
from hss_assets_tests.bim.plant.files import Gltf, moniker, write_mdb2, write_row_of_cubes
from hss_assets_tests.bim.plant.published import download_tileset, look_up, only_datasource
from hss_assets_tests.support.http import client_for

PARTITION = ("bim", "Cluster_A")
LABELS = """
    SELECT source_file, e.name, value FROM elements e JOIN element_properties p USING (feature_id)
    WHERE p.name = 'Bore' ORDER BY ALL
"""


def unpack(site, tmp_path):
    with zipfile.ZipFile(site.data / "outbox/Cluster_A.zip") as archive:
        archive.extractall(tmp_path / "out")
    return tmp_path / "out", json.loads((tmp_path / "out/manifest.json").read_text())


def query(folder, sql):
    with closing(sqlite3.connect(folder / "Cluster_A.gpkg")) as database:
        return database.execute(sql).fetchall()


def write_labels(folder, *blocks):
    for block in blocks:
        write_mdb2(
            folder / f"Block_{block}.mdb2", {moniker(block): {"Name": f"V-{block}", "Bore": f"{block} mm"}}
        )


def test_a_binz_group_is_converted_and_published_and_each_half_follows_its_own_files(site, tmp_path):
    cluster = Cluster(site)
    assert site.sync("bim", "publish") == {PARTITION: None, ("publish", "Cluster_A"): None}
    folder, manifest = unpack(site, tmp_path)
    assert (folder / "3dtiles/tiles/1.glb").is_file() and manifest["linked"] and not manifest["warnings"]
    assert query(folder, "SELECT FeatureID, Name FROM parts") == [(700, "Block_100"), (701, "Block_206")]
    assert len(cluster.take_calls()) == 2
    with client_for(site.settings) as client:
        datasource = only_datasource(client)
        served = download_tileset(client, datasource, tmp_path / "served")
        assert (served / "tiles/1.glb").read_bytes() == (folder / "3dtiles/tiles/1.glb").read_bytes()
        assert look_up(client, datasource, {"FeatureID": 701})["Name"] == "Block_206"

    cluster.write("photo.jpg", "no model refers to it")
    assert site.sync("bim") == {}
    cluster.write("Block_206.mdb2", "second")
    assert site.sync("bim") == {PARTITION: None}
    assert cluster.take_calls() == [["Block_100.mdb2", "Block_206.mdb2"]]

    good = (site.data / "outbox/Cluster_A.zip").read_bytes()
    site.write("stand_in.py", "raise SystemExit('no licence')")
    assert "no licence" in site.sync("bim")[PARTITION]
    assert (site.data / "outbox/Cluster_A.zip").read_bytes() == good


def test_without_the_metadata_converter_labels_are_read_natively_and_never_joined(site, tmp_path):
    cluster = Cluster(site)
    cluster.set_up()
    assert "[converters]" in site.sync("bim")[PARTITION]
    cluster.set_up(binz=BINZ)
    write_labels(cluster.folder, 100, 206)
    assert site.sync("bim", "publish") == {PARTITION: None, ("publish", "Cluster_A"): None}
    with client_for(site.settings) as client:
        assert only_datasource(client)["feature_info"] is None
    assert site.sql(LABELS) == [("Block_100.mdb2", "V-100", "100 mm"), ("Block_206.mdb2", "V-206", "206 mm")]
    folder, manifest = unpack(site, tmp_path)
    assert query(folder, "SELECT FeatureID FROM features") == [(1_000_000_001,), (1_000_000_002,)]
    assert not manifest["linked"] and ["cannot be joined" in text for text in manifest["warnings"]] == [True]

    cluster.set_up(binz=BINZ, mdb2=MDB2)
    assert site.sync("bim") == {PARTITION: None} and site.sql(LABELS) == []
    assert cluster.take_calls()[1:] == [["Block_100.mdb2", "Block_206.mdb2"]]


def test_labels_alone_then_with_their_model_keep_their_ids(site, tmp_path):
    group = site.data / "inbox/Cluster_A"
    write_labels(group, 100, 206)
    assert site.sync("bim") == {PARTITION: None}
    assert unpack(site, tmp_path)[1]["warnings"] == [
        "There are only labels, and nothing to draw. Add their models."
    ]
    ids = site.sql("SELECT name, feature_id FROM elements ORDER BY name")

    write_row_of_cubes(group / "Block_206.glb", [moniker(206)])
    site.write(group / "group.toml", 'origin = { latitude = 48.78, longitude = 9.18 }\n[gltf]\nunit = "ft"\n')
    assert site.sync("bim") == {PARTITION: None}
    assert site.sql(LABELS) == [("Block_100.mdb2", "V-100", "100 mm"), ("Block_206.glb", "V-206", "206 mm")]
    assert site.sql("SELECT name, feature_id FROM elements ORDER BY name") == ids
    manifest = unpack(site, tmp_path)[1]
    assert [text for text in manifest["warnings"] if "mdb2" in text] == [
        "Block_100.mdb2: has no .glb, .gltf or .obj of the same name beside it, so 1 element cannot be drawn "
        "or picked."
    ]
    models = {model["path"]: model for model in manifest["models"]}
    assert models["Block_206.glb"]["extent_m"] == [0.305] * 3


def test_a_changed_buffer_is_noticed_and_like_names_are_no_duplicates(site, tmp_path):
    group = site.data / "inbox/Cluster_A"
    site.write(group / "directory.prj", CRS(25832).to_wkt("WKT1_ESRI"))
    for place, name in enumerate("ab"):
        gltf = Gltf()
        gltf.add("nodes", name="Cube", mesh=gltf.mesh(), translation=[513_000 + 9 * place, 250, -5_403_000])
        gltf.write(group / f"{name}.gltf", f"{name}.bin")
        site.write(group / f"{name}.bin", gltf.buffer)
    assert site.sync("bim") == {PARTITION: None}
    assert not [text for text in unpack(site, tmp_path)[1]["warnings"] if "geoid" not in text]
    (group / "b.bin").unlink()
    assert site.sync("bim")[PARTITION].startswith("b.gltf: Its buffer b.bin is missing.")


@pytest.mark.parametrize(
    ("corners", "told", "mend"),
    [
        ("v 9000 0 0\nv 0 3000 8000", "It is 3,000 m tall", 'unit = "mm"'),
        ("v 40 0 0\nv 0 30 6", "may lie on its side", 'up_axis = "z"'),
    ],
)
def test_a_model_in_doubtful_units_or_axes_is_held_until_they_are_named(site, corners, told, mend):
    site.write("inbox/Cluster_A/hall.obj", f"v 0 0 0\n{corners}\nf 1 2 3\n")
    assert told in site.sync("bim")[PARTITION]
    assert site.status("bim")[PARTITION].state == "held"
    site.write("inbox/Cluster_A/group.toml", f"[obj]\n{mend}")
    assert site.sync("bim") == {PARTITION: None}


def test_an_obj_without_names_follows_its_file_name(site):
    file = site.write("inbox/Cluster_A/tank.obj", "v 0 0 0\nv 1 0 0\nv 0 1 1\nf 1 2 3\n")
    assert site.sync("bim") == {PARTITION: None}
    file.rename(file.with_name("silo.obj"))
    assert site.sync("bim") == {PARTITION: None}
    assert site.sql("SELECT source_file, name FROM elements") == [("silo.obj", "silo")]
