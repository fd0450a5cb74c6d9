import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pytest
from pyproj import Transformer

from hss_assets.errors import OutageError
from hss_assets.reconcile.withdrawal import plan_withdrawal, withdraw
from hss_assets_tests.city import files
from hss_assets_tests.city.files import EAST, NORTH, block, prism
from hss_assets_tests.city_features.towns import TABULA, gable, house
from hss_assets_tests.support.gltf import read_tileset

NAME = "city-germany-lod2"


@pytest.fixture(autouse=True)
def _at_sea_level(site):
    """The houses stand at 0, where the land is far higher."""
    site.write("hss.toml", "[city.datasets.a-lod2]\nheight_offset = 0")


def unpacked(town):
    folder = town.site.data.parent / "unpacked"
    shutil.rmtree(folder, ignore_errors=True)
    with zipfile.ZipFile(town.site.data / "outbox" / f"city-{town.country}-lod2.zip") as archive:
        archive.extractall(folder)
    return folder


def test_each_building_is_drawn_in_its_place_with_its_features_and_credits(town):
    town.site.variables["HSS_GEO_GEOID_GRID"] = "none"
    town.site.write("tabula/germany.csv", TABULA)
    court = prism([(20, 0), (40, 0), (40, 20), (35, 20), (35, 5), (25, 5), (25, 20), (20, 20)], 5)
    court[1][1].append([(EAST + x, NORTH + y, 5) for x, y in [(22, 1), (22, 3), (24, 3), (24, 1)]])
    town.put("t.gml", files.document(house("A", gable(), function="31001_1010"), house("U", court)))
    town.extract()
    town.pack()
    folder = unpacked(town)
    tileset = read_tileset(folder / "3dtiles")
    with closing(sqlite3.connect(folder / f"{NAME}.gpkg")) as database:
        ids = dict(database.execute("SELECT GlobalId, FeatureID FROM features"))
        assert database.execute("SELECT solid_volume, flags FROM features").fetchall() == [
            (600, ""),
            (None, "open_solid"),
        ]
        assert database.execute("SELECT FeatureID, name, value FROM properties").fetchall() == [
            (ids["A"], "function", "31001_1010")
        ]
    picked = tileset.features[ids["A"]]
    assert [picked[name] for name in ("GlobalId", "Height", "Volume", "TabulaType")] == ["A", 9, 600, "SFH"]

    ridge_end = Transformer.from_crs(25832, 4978, always_xy=True).transform(EAST, NORTH + 4, 9)
    assert np.linalg.norm(tileset.corners(ids["A"]) - ridge_end, axis=2).min() < 0.005
    a, b, c = tileset.corners(ids["U"]).transpose(1, 0, 2)
    assert np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 == pytest.approx(
        250 + 246 + 550, rel=2e-3
    )
    credits = json.loads((folder / "3dtiles/tileset.json").read_text())["asset"]["extras"]["credits"]
    assert credits == ["© Survey office", "IEE Projects TABULA + EPISCOPE (www.episcope.eu)"]


def test_a_corrected_tile_rewrites_only_the_tiles_that_it_touches(town):
    def tiles():
        town.extract()
        town.pack()
        return {file.name for file in (unpacked(town) / "3dtiles").glob("*.glb")}

    for index in range(3):
        town.put(f"{index}.gml", {f"H{index}": block(1000 * index)})
    before = tiles()
    assert town.pack()[0].reused
    town.put("1.gml", {"H1": block(1000, height=9), "A": block(1100)})
    after = tiles()
    assert (len(before), len(after), len(before & after)) == (3, 3, 2)


def test_withdrawn_buildings_leave_the_publication(town):
    town.put("t.gml", {"A": block()})
    assert town.site.sync("city", "publish")["publish", NAME] is None
    stages = town.site.stages("city", "publish")
    for step in plan_withdrawal(stages, stages[0], "lod2/germany/a", None):
        withdraw(step)
    assert set(town.site.sync("city", "publish").values()) == {None}
    assert json.loads((unpacked(town) / "manifest.json").read_text())["elements"] == 0
    steps = [step for stage in stages for step in plan_withdrawal(stages, stage, "germany", None)]
    assert [step.stage.name for step in steps] == ["publish", "city_archive"]
    for step in steps:
        withdraw(step)
    assert (town.site.sync("city", "publish"), list((town.site.data / "outbox").iterdir())) == ({}, [])


def test_neither_a_group_nor_a_strangers_archive_may_have_the_citys_name(town):
    town.site.write(f"inbox/{NAME}/model.ifc", "")
    assert "Rename the group" in town.site.sync("bim")["bim", NAME]
    (town.site.data / "outbox").mkdir()
    with zipfile.ZipFile(town.site.data / "outbox" / f"{NAME}.zip", "w") as archive:
        archive.writestr("tileset.json", "{}")
    town.put("t.gml", {"A": block()})
    town.extract()
    with pytest.raises(OutageError, match="Rename or remove it"):
        town.pack()


@pytest.mark.parametrize(("corrected", "ridge"), [("A", 9), ("AB", 12)])
def test_a_correction_that_is_imported_but_not_yet_measured_leaves_the_last_archive(town, corrected, ridge):
    def deliver(names, ridge):
        houses = [house(name, gable(x=20 * place, ridge=ridge)) for place, name in enumerate(names)]
        town.put("t.gml", files.document(*houses))

    def heights():
        features = read_tileset(unpacked(town) / "3dtiles").features.values()
        return {feature["GlobalId"]: feature["Height"] for feature in features}

    deliver("AB", 9)
    town.extract()
    town.pack()
    deliver(corrected, ridge)
    town.update()
    with pytest.raises(OutageError, match="changed after they were measured"):
        town.pack()
    assert heights() == {"A": 9, "B": 9}
    town.extract()
    town.pack()
    assert heights() == dict.fromkeys(corrected, ridge)
