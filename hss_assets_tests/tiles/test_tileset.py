"""The hierarchy, the limits on size, and what a second build reuses."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest

from hss_assets.errors import InputError, SettingsError
from hss_assets.settings import load_settings
from hss_assets.tiles.meshes import Texture
from hss_assets.tiles.settings import TilesSettings
from hss_assets.tiles.validation import validate_tileset
from hss_assets.tiles.writer import build_branch, prune_branches, write_tileset
from hss_assets_tests.support.gltf import read_tileset
from hss_assets_tests.tiles import scenes
from hss_assets_tests.tiles.scenes import box, from_ecef, scatter, scene, terrain, to_ecef, tube, write


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def never():
    raise AssertionError("the geometry was asked for again")


def test_big_features_come_first_and_each_is_stored_once(tmp_path):
    meshes = scatter(6000, tube())
    folder, summary = write(tmp_path, meshes)
    tileset = read_tileset(folder)
    assert max(len(tile.ancestors) for tile in tileset.tiles) >= 1 and summary.tiles >= 5
    assert sorted(key for tile in tileset.tiles for key in tile.features) == list(range(1, 6001))
    assert summary.triangles == len(tileset.corners()) == 6000 * 48
    assert summary.size_bytes == validate_tileset(folder).size_bytes

    diameters = 2 * np.linalg.norm(meshes.part_matrices[:, :3, 0], axis=1)
    for tile in tileset.tiles[1:]:
        largest = diameters[np.array(list(tile.features)) - 1].max()
        assert largest <= tile.ancestors[-1].json["geometricError"] <= 2.6 * diameters.max()
    top, below = (diameters[np.array(list(tile.features)) - 1] for tile in tileset.tiles[:2])
    assert np.median(top) > below.max() * 0.7 and np.median(top) > 4 * np.median(below)


def test_many_sources_hang_in_one_tree_each_in_its_place(tmp_path):
    centres = [(900 * (row % 5), 700 * (row // 5), row) for row in range(23)]
    sources = [scene([box(centre, 10)], first_id=row) for row, centre in enumerate(centres)]
    tileset = read_tileset(write(tmp_path, *sources)[0])
    assert max(len(tile.json.get("children", ())) for tile in tileset.tiles) <= 4
    for row, centre in enumerate(centres):
        assert np.abs(from_ecef(tileset.corners(row)) - centre) == pytest.approx(5, abs=0.001)


def test_a_mesh_too_large_for_a_tile_is_split_and_stays_one_feature(tmp_path):
    folder, summary = write(tmp_path, scene([terrain(350, 350, 1), box()]), version="1.0")
    tileset = read_tileset(folder)
    assert summary.size_bytes > 8e6 and summary.largest_tile_bytes <= 4e6
    ground = np.rint(from_ecef(tileset.corners(1))[..., :2]).sum(axis=1)
    assert len(ground) == len(np.unique(ground @ [1, 2000])) == 2 * 350**2
    assert len(tileset.corners(2)) == 12


def test_heavy_textures_are_spread_over_tiles_and_a_huge_one_is_scaled_down(tmp_path):
    random = np.random.default_rng(0)
    sides = [660] * 5 + [1500]
    textures = [
        Texture(scenes.image(random.integers(0, 256, (side, side, 3)), "BMP" if side > 660 else "PNG"))
        for side in sides
    ]
    meshes = scatter(60, box(), uvs=box()[0][:, :2], part_textures=np.arange(60) % 6, textures=textures)
    folder, summary = write(tmp_path, meshes)
    tileset = read_tileset(folder)
    assert summary.largest_tile_bytes <= 4e6 and len(tileset.corners()) == 60 * 12
    images = [primitive.image for primitive in tileset.primitives]
    assert len(images) == len(set(images)) == 6
    assert {texture.image for texture in textures[:5]} < set(images)


def test_instancing_stores_a_repeated_part_once(tmp_path):
    meshes = scatter(500, tube(64))
    assert (
        write(tmp_path / "a", meshes, instancing=True)[1].size_bytes
        < write(tmp_path / "b", meshes)[1].size_bytes / 5
    )


def test_output_is_named_by_content_and_does_not_depend_on_the_order_of_sources(tmp_path):
    sources = [scatter(600, tube(), seed=seed, first_id=1000 * seed) for seed in range(6)]
    files = files_of(write(tmp_path / "a", *sources)[0])
    assert files == files_of(write(tmp_path / "b", *reversed(sources))[0])
    del files["tileset.json"]
    assert all(name == hashlib.sha256(data).hexdigest()[:24] + ".glb" for name, data in files.items())


def test_a_changed_source_changes_only_its_own_tiles(tmp_path):
    same = [scene([box((10 * row, 0, 0))], first_id=row) for row in range(4)]
    before = set(files_of(write(tmp_path / "a", *same, scene([box((0, 9, 0))], first_id=9))[0]))
    after = set(files_of(write(tmp_path / "b", *same, scene([box((0, 900, 0), 5)], first_id=9))[0]))
    assert len(before - after) == len(after - before) == 1


def test_a_branch_is_reused_until_its_key_or_the_settings_change(tmp_path):
    meshes, settings = scatter(600, tube()), TilesSettings()
    first = build_branch(tmp_path, "a", lambda: meshes, settings, to_ecef)
    assert build_branch(tmp_path, "a", never, settings, to_ecef) == replace(first, reused=True)
    assert not build_branch(tmp_path, "b", lambda: meshes, settings, to_ecef).reused
    assert not build_branch(tmp_path, "a", lambda: meshes, TilesSettings(version="1.0"), to_ecef).reused
    (tmp_path / ".left-by-a-crash.tmp").mkdir()
    prune_branches(tmp_path, keep=[first])
    assert list(tmp_path.iterdir()) == [first.folder]


@pytest.mark.parametrize("pattern", ["*.glb", "*.json"])
def test_a_damaged_branch_is_built_again(tmp_path, pattern):
    branch = build_branch(tmp_path, "a", lambda: scene([box()]), TilesSettings(), to_ecef)
    whole = files_of(branch.folder)
    (victim,) = branch.folder.glob(pattern)
    victim.write_bytes(bytes(victim.stat().st_size))
    assert not build_branch(tmp_path, "a", lambda: scene([box()]), TilesSettings(), to_ecef).reused
    assert files_of(branch.folder) == whole


def test_empty_shapes_and_sources_are_passed_over(tmp_path):
    nothing = np.empty((0, 3)), np.empty((0, 3), int)
    folder, _ = write(tmp_path, scene([nothing]), scene([nothing, box(), nothing, box((2, 0, 0))]))
    assert list(read_tileset(folder).features) == [2, 4]
    with pytest.raises(InputError, match="nothing to draw"):
        write_tileset([], tmp_path / "none", TilesSettings())


def test_credits_travel_with_the_tiles_as_text(tmp_path):
    folder, _ = write(tmp_path, scene([box()]), credits=["© <b>City</b> & co"] * 2)
    extras = json.loads((folder / "tileset.json").read_text())["asset"]["extras"]
    assert extras["credits"] == ["© <b>City</b> & co"]
    assert [credit["html"] for credit in extras["cesium"]["credits"]] == [
        "© &lt;b&gt;City&lt;/b&gt; &amp; co"
    ]


def test_the_version_may_be_typed_as_a_number_but_1_0_has_no_instancing(tmp_path):
    (tmp_path / "hss.toml").write_text("[tiles]\nversion = 1.0\n")
    assert load_settings(tmp_path, {}).section(TilesSettings).version == "1.0"
    assert load_settings(tmp_path, {"HSS_TILES_VERSION": "1.1"}).section(TilesSettings).version == "1.1"
    with pytest.raises(SettingsError, match="instancing needs version"):
        load_settings(tmp_path, {"HSS_TILES_INSTANCING": "true"}).section(TilesSettings)
