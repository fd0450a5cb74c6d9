"""Coarse tiles of simplified parts, which a large tileset shows from afar."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from hss_assets.tiles import planning
from hss_assets.tiles.meshes import Texture
from hss_assets.tiles.simplify import simplify
from hss_assets_tests.support.gltf import read_tileset
from hss_assets_tests.tiles import scenes
from hss_assets_tests.tiles.scenes import box, from_ecef, pipe_rack, placing, scene, terrain, tube, write


@pytest.fixture(scope="module", params=["1.1", "1.0"])
def rack(request, tmp_path_factory):
    meshes = pipe_rack(4000)
    folder, summary = write(tmp_path_factory.mktemp("rack"), meshes, overviews=True, version=request.param)
    return meshes, read_tileset(folder), summary


def corners_of(tile, feature=None):
    own = [p.corners if feature is None else p.corners[p.feature_ids == feature] for p in tile.primitives]
    return from_ecef(np.concatenate(own))


def test_every_part_is_whole_in_one_leaf_and_overviews_are_replaced(rack):
    _, tileset, summary = rack
    leaves = [tile for tile in tileset.tiles if "children" not in tile.json]
    assert sorted(key for tile in leaves for key in tile.features) == list(range(1, 4001))
    assert summary.triangles == sum(len(corners_of(tile)) for tile in leaves) == 4000 * 48
    assert {tile.json["refine"] for tile in tileset.tiles if "children" in tile.json} == {"REPLACE"}
    assert {tile.json["geometricError"] for tile in leaves} == {0}


def test_the_top_shows_several_times_the_parts_for_its_triangles(rack, tmp_path):
    meshes, tileset, _ = rack
    top, without = tileset.tiles[0], read_tileset(write(tmp_path, meshes)[0]).tiles[0]
    assert len(top.features) / len(corners_of(top)) > 5 * len(without.features) / len(corners_of(without))
    assert len(top.features) > 4 * len(without.features)
    assert all(row["Class"] == f"Pipe {key}" for key, row in top.features.items())


def test_an_error_covers_what_has_moved_and_what_is_left_out(rack):
    meshes, tileset, _ = rack
    radii, lengths = np.linalg.norm(meshes.part_matrices[:, :3, ::2][:, :, :2], axis=1).T
    for tile in (tile for tile in tileset.tiles if "children" in tile.json):
        error = tile.json["geometricError"]
        below = {key for other in tileset.tiles if tile in other.ancestors for key in other.features}
        left_out = np.array(sorted(below - tile.features.keys()), int) - 1
        assert np.sqrt(2 * radii * lengths)[left_out].max(initial=0) <= error * 1.001
        for key in list(tile.features)[::40]:
            local = corners_of(tile, key).reshape(-1, 3) - meshes.part_matrices[key - 1, :3, 3]
            x, y, z = np.linalg.solve(meshes.part_matrices[key - 1, :3, :3], local.T)
            # It is still a bar, from end to end, and its corners lie on the pipe.
            assert np.abs(np.hypot(x, y) - 1).max() * radii[key - 1] <= error / 3
            assert np.ptp(z) == pytest.approx(1, abs=0.1) and min(np.ptp(x), np.ptp(y)) > 0.5


@settings(max_examples=15)
@given(st.integers(0, 999), st.floats(1, 8))
def test_no_point_of_a_terrain_is_further_from_its_coarse_form_than_is_said(seed, cell_m):
    points, triangles = terrain(24, 24, 0.8, seed)
    coarse = simplify(scene([(points, triangles)]), np.array([0]), np.ones((1, 3)), cell_m)
    distances = np.linalg.norm(points[:, None] - coarse.positions[np.unique(coarse.triangles)], axis=2).min(
        axis=1
    )
    assert distances.max() <= coarse.moved_m[0] * (1 + 1e-9) <= cell_m * 3**0.5 or coarse.lost_m2[0] > 0
    ground = shapely.union_all(shapely.polygons(coarse.positions[coarse.triangles][:, :, :2]), grid_size=1e-6)
    assert ground.area >= (24 - 2 * coarse.moved_m[0]) ** 2


def test_a_wire_that_vanishes_from_a_shape_counts_as_left_out():
    block, wire = box(size=(9, 10, 11)), box((12, 0, 0), (10, 0.1, 0.1))
    both = np.concatenate([block[0], wire[0]]), np.concatenate([block[1], wire[1] + 8])
    coarse = simplify(scene([both]), np.array([0]), np.ones((1, 3)), 4)
    assert coarse.counts[0] < 15 and 10 * 0.1 <= coarse.lost_m2[0] <= (4 * 10 * 0.1 + 2 * 0.1**2) / 2


def test_one_heavy_textured_mesh_is_whole_and_light_from_afar(tmp_path):
    ground = terrain(300, 300, 0.2)
    noise = Texture(scenes.image(np.random.default_rng(0).integers(0, 256, (600, 600, 3))))
    look = {"uvs": ground[0][:, :2] / 300, "part_textures": np.array([0]), "textures": [noise]}
    top = read_tileset(write(tmp_path, scene([ground], **look), overviews=True)[0]).tiles[0]
    assert top.path.stat().st_size < 150_000 and all(primitive.image for primitive in top.primitives)
    assert (
        shapely.union_all(shapely.polygons(corners_of(top)[:, :, :2]), grid_size=1e-3).area > 0.995 * 300**2
    )
    assert top.json["geometricError"] < 15


def test_a_source_of_slivers_or_a_light_one_still_has_its_tiles(tmp_path, monkeypatch):
    light = scene(
        [tube()], part_shapes=np.zeros(2, int), part_matrices=np.array([placing(), placing((3, 0, 0))])
    )
    assert len(read_tileset(write(tmp_path / "light", light, overviews=True)[0]).tiles) == 1
    monkeypatch.setattr(planning, "_SLACK", -5990)
    lines = replace(light, positions=light.positions * (0, 0, 1))
    assert read_tileset(write(tmp_path / "lines", lines, overviews=True)[0]).features.keys() == {1, 2}
