"""The tiles in a real viewer."""

import numpy as np
import pytest

from hss_assets.tiles.meshes import Texture
from hss_assets_tests.support.browser import cesium_view
from hss_assets_tests.tiles import scenes
from hss_assets_tests.tiles.scenes import BLUE, GLASS, GREY, RED, box, placing, scene, to_ecef, write


@pytest.fixture(scope="module")
def view():
    with cesium_view() as view:
        yield view


def hue(colour):
    first, second = np.sort(colour)[:-3:-1]
    return "rgb"[np.argmax(colour)] if first > second + 40 else None


@pytest.mark.parametrize("version", ["1.1", "1.0"])
def test_a_tower_stands_upright_behind_clear_glass_and_is_picked(view, tmp_path, version):
    shapes = [box((0, 0, 5), (2, 2, 10)), box((0, 0, 11), 2), box((0, -3, 2), (8, 0.1, 4))]
    tower = scene(shapes, [RED, BLUE, GLASS], first_id=70_001, properties={"Class": ["Tower", "Top", "Pane"]})
    view.load(write(tmp_path, tower, scene([box((6, 0, 1), 2)]), version=version)[0])
    view.look_at(to_ecef([0, 0, 6]), 25, pitch=-5)
    view.picture().save(tmp_path / "tower.png")

    top, middle, behind_glass, glass = to_ecef([[0, -1, 11], [0, -1, 7], [0, -3, 2], [-3, -3, 2]])
    assert view.pixel_of(top)[1] < view.pixel_of(middle)[1]
    assert [hue(view.colour_at(point)) for point in (top, middle, glass)] == ["b", "r", "b"]
    over_red, over_white = view.colour_at(behind_glass), view.colour_at(glass)
    assert over_red[1] < over_white[1] - 60 and over_red[2] > view.colour_at(middle)[2] + 20
    assert view.pick(top) == {"FeatureID": 70_002, "Class": "Top"}
    assert view.pick(middle) == {"FeatureID": 70_001, "Class": "Tower"}
    assert view.pick(glass) == {"FeatureID": 70_003, "Class": "Pane"}
    assert view.pick(to_ecef([6, -1, 1])) == {"FeatureID": 1}
    assert view.pick(to_ecef([-6, 0, 9])) is None


def test_instances_are_picked_one_by_one_beside_merged_parts(view, tmp_path):
    places = [(3 * (row % 10), 3 * (row // 10), 1) for row in range(80)]
    matrices = [placing(place, (1, 1, 1 + row % 3), turn=row) for row, place in enumerate(places)]
    meshes = scene(
        [box(), box((14, 10, -1), (300, 26, 0.2))],
        [RED, BLUE] * 40 + [GREY],
        part_shapes=np.array([0] * 80 + [1]),
        part_matrices=np.array([*matrices, placing()]),
    )
    folder, _ = write(tmp_path, meshes, instancing=True)
    assert b"EXT_instance_features" in next(folder.glob("*.glb")).read_bytes()
    view.load(folder)
    view.look_at(to_ecef([14, 10, 0]), 40, pitch=-70)
    view.picture().save(tmp_path / "instances.png")
    for row in (0, 13, 46, 79):
        assert view.pick(to_ecef(places[row])) == {"FeatureID": row + 1}
        assert hue(view.colour_at(to_ecef(places[row]))) == "rb"[row % 2]
    assert view.pick(to_ecef([13.5, 10.5, -0.9])) == {"FeatureID": 81}


def test_a_simplified_pipe_is_picked_from_afar_and_the_true_one_from_near(view, tmp_path):
    meshes = scenes.pipe_rack(3000)
    meshes.part_matrices[0] = placing((30, -10, 0), (2, 2, 20))
    folder, summary = write(tmp_path, meshes, overviews=True)
    view.load(folder, maximumScreenSpaceError=200)
    view.look_at(to_ecef([30, -10, 10]), 120, pitch=-5)
    assert view.loaded_bytes < summary.size_bytes / 10
    assert view.pick(to_ecef([30, -10, 15])) == {"FeatureID": 1, "Class": "Pipe 1"}
    view.look_at(to_ecef([30, 30, 4]), 3, pitch=-5)
    view.look_at(to_ecef([30, -10, 15]), 6, pitch=-5)
    assert view.loaded_bytes > summary.size_bytes / 4
    assert view.pick(to_ecef([30, -10, 15])) == {"FeatureID": 1, "Class": "Pipe 1"}


def test_a_texture_is_the_right_way_up_and_picked(view, tmp_path):
    quarters = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (0, 0, 0)]]).repeat(16, 0).repeat(16, 1)
    sign = np.array([(0, 0, 4), (4, 0, 4), (4, 0, 0), (0, 0, 0)], float), np.array([[0, 2, 1], [0, 3, 2]])
    uvs = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
    look = {"uvs": uvs, "part_textures": np.array([0]), "textures": [Texture(scenes.image(quarters))]}
    view.load(write(tmp_path, scene([sign], [(1, 1, 1, 1)], first_id=5, **look))[0])
    view.look_at(to_ecef([2, 0, 2]), 8, pitch=-5)
    view.picture().save(tmp_path / "texture.png")
    points = to_ecef([[1, 0, 3], [3, 0, 3], [1, 0, 1]])
    assert [hue(view.colour_at(point)) for point in points] == ["r", "g", "b"]
    assert view.pick(points[0]) == {"FeatureID": 5}


def test_the_first_view_is_held_to_5_mb_and_the_rest_streams_in(tmp_path, view):
    """All features here are large enough to be wanted at once, and together they are twice the limit."""
    random, centres = np.random.default_rng(0), [(20 * (row % 3), 20 * (row // 3), 0) for row in range(9)]
    sources = []
    for row, centre in enumerate(centres):
        noise = Texture(scenes.image(random.integers(0, 256, (620, 620, 3))))
        look = {"uvs": box()[0][:, :2], "part_textures": np.array([0]), "textures": [noise]}
        sources.append(scene([box(centre, (15, 15, 2))], first_id=row, **look))
    folder, summary = write(tmp_path, *sources)
    view.load(folder)
    assert 1e6 < view.loaded_bytes <= summary.first_view_bytes < 5e6 < summary.size_bytes / 2
    for row, centre in enumerate(centres):
        view.look_at(to_ecef(centre), 4, pitch=-80)
        assert view.pick(to_ecef(centre)) == {"FeatureID": row}
