"""What goes in comes out: every triangle, in its place, colour and feature."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.errors import InputError
from hss_assets.tiles.meshes import Texture
from hss_assets_tests.support.gltf import read_tileset, validator_faults
from hss_assets_tests.tiles import scenes
from hss_assets_tests.tiles.scenes import (
    GLASS,
    RED,
    box,
    from_ecef,
    placing,
    scatter,
    scene,
    to_ecef,
    tube,
    write,
)

MODES = {"plain": {}, "instanced": {"instancing": True}, "b3dm": {"version": "1.0"}}
every_mode = pytest.mark.parametrize("options", MODES.values(), ids=MODES)


def assert_same_triangles(meshes, tileset, tolerance=0.001):
    """Each part's triangles have a twin, corner for corner. Parts and features must be one to one."""
    for part, feature_id in enumerate(meshes.feature_ids):
        shape = part if meshes.part_shapes is None else meshes.part_shapes[part]
        wanted = meshes.positions[meshes.triangles[slice(*meshes.shape_starts[shape : shape + 2])]]
        if meshes.part_matrices is not None:
            wanted = wanted @ meshes.part_matrices[part, :3, :3].T + meshes.part_matrices[part, :3, 3]
        found = tileset.corners(feature_id)
        assert len(found) == len(wanted)
        gaps = np.linalg.norm(to_ecef(wanted)[:, None, :, None] - found[None, :, None], axis=-1)
        assert gaps.min(axis=3).max(axis=2).min(axis=1).max() <= tolerance


def face_normals(corners):
    crossed = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return crossed / np.linalg.norm(crossed, axis=1, keepdims=True)


@every_mode
@pytest.mark.parametrize("spread", [20, 900], ids=["building", "district"])
def test_every_vertex_is_within_a_millimetre(tmp_path, options, spread):
    meshes = scatter(80, tube(12), spread)
    tileset = read_tileset(write(tmp_path, meshes, **options)[0])
    assert_same_triangles(meshes, tileset)
    assert (sum(primitive.instanced for primitive in tileset.primitives) > 60) == ("instancing" in options)


@given(
    seed=st.integers(0, 2**32),
    tolerance=st.sampled_from([1e-4, 1e-3, 0.02]),
    mode=st.sampled_from(list(MODES)),
)
def test_any_triangle_soup_survives(tmp_path_factory, seed, tolerance, mode):
    random = np.random.default_rng(seed)
    shapes = [
        (
            random.normal(size=(6, 3)) * 10 ** random.uniform(-2, 1),
            random.integers(0, 6, (random.integers(1, 30), 3)),
        )
        for _ in range(3)
    ]
    count = random.integers(1, 12)
    matrices = [
        placing(random.normal(size=3) * 30, random.choice([-2, 0, 1, 1], 3), 1, 2) for _ in range(count)
    ]
    colours = [tuple(colour) for colour in random.choice([0.25, 1], (count, 4))]
    meshes = scene(
        shapes, colours, part_shapes=random.integers(0, 3, count), part_matrices=np.array(matrices)
    )
    folder, _ = write(tmp_path_factory.mktemp("soup"), meshes, tolerance_m=tolerance, **MODES[mode])
    assert_same_triangles(meshes, read_tileset(folder), tolerance)


def test_a_centimetre_cube_at_map_coordinates_keeps_its_shape(tmp_path):
    meshes = scene([box((123_456.789, 765_432.1, 0), 0.01)])
    assert_same_triangles(meshes, read_tileset(write(tmp_path, meshes)[0]), tolerance=0.00015)


def test_a_placement_that_no_polynomial_fits_is_applied_to_every_vertex(tmp_path):
    def wavy(points):
        return to_ecef(points + np.sin(points[:, :1] / 7) * [0, 0, 0.05])

    tileset = read_tileset(write(tmp_path, scene([scenes.terrain(20, 100, 0)]), place=wavy)[0])
    points = from_ecef(tileset.corners().reshape(-1, 3))
    assert points[:, 2] == pytest.approx(np.sin(points[:, 0] / 7) * 0.05, abs=0.001)


def test_positions_may_be_ecef_already(tmp_path):
    meshes = scene([box(size=(4, 5, 6)), box((30, 0, 0))])
    folder, _ = write(tmp_path, replace(meshes, positions=to_ecef(meshes.positions)), place=None)
    assert_same_triangles(meshes, read_tileset(folder))


@every_mode
def test_mirrored_and_sheared_parts_keep_their_shape_and_face_outwards(tmp_path, options):
    sheared = placing()
    sheared[0, 2] = 0.5
    kinds = [placing(scale=(1, 2, 3), turn=1), placing(scale=(-1, 2, 3)), sheared]
    matrices = np.array([placing((5 * row, 0, 0)) @ kinds[row % 3] for row in range(120)])
    meshes = scene([box()], part_shapes=np.zeros(120, int), part_matrices=matrices)
    tileset = read_tileset(write(tmp_path, meshes, **options)[0])
    assert_same_triangles(meshes, tileset)
    for primitive in tileset.primitives:
        faces = face_normals(primitive.corners)
        centres = to_ecef(matrices[primitive.feature_ids - 1, :3, 3])
        assert (np.sum(faces * (primitive.corners[:, 0] - centres), axis=1) > 0).all()
        assert np.sum(faces[:, None] * primitive.normals, axis=2).min() > 0.998


def test_a_pipe_is_shaded_round_even_from_unwelded_triangles(tmp_path):
    points, triangles = tube(16)
    soup = points[triangles].reshape(-1, 3) * (0.2, 0.2, 5), np.arange(triangles.size).reshape(-1, 3)
    (pipe,) = read_tileset(write(tmp_path, scene([soup]))[0]).primitives
    outwards = (from_ecef(pipe.corners + pipe.normals) - from_ecef(pipe.corners))[..., :2]
    assert outwards == pytest.approx(from_ecef(pipe.corners)[..., :2] / 0.2, abs=0.025)


def test_a_shallow_roof_keeps_its_ridge(tmp_path):
    points = np.array([(x, y, 1 - abs(x) / 6) for x in (-6, 0, 6) for y in (0, 10)], float)
    triangles = np.array([[0, 2, 3], [0, 3, 1], [2, 4, 5], [2, 5, 3]])
    (roof,) = read_tileset(write(tmp_path, scene([(points, triangles)]))[0]).primitives
    assert np.sum(face_normals(roof.corners)[:, None] * roof.normals, axis=2).min() > 0.9995


def test_given_normals_are_kept_and_missing_ones_worked_out(tmp_path):
    normals = np.vstack([np.tile([0.0, 0, 2], (8, 1)), np.zeros((8, 3))])
    (both,) = read_tileset(write(tmp_path, scene([box(), box((3, 0, 0))], normals=normals))[0]).primitives
    first = both.feature_ids == 1
    assert (both.normals[first] @ (to_ecef([0, 0, 1]) - to_ecef([0, 0, 0]))).min() > 0.999
    assert np.sum(face_normals(both.corners)[:, None] * both.normals, axis=2)[~first].min() > 0.999


@every_mode
def test_a_window_is_one_feature_with_an_opaque_frame_and_clear_glass(tmp_path, options):
    meshes = scene(
        [box(), box((2, 0, 0))], [RED, GLASS], part_features=np.zeros(2, int), feature_ids=np.array([7])
    )
    frame, glass = read_tileset(write(tmp_path, meshes, **options)[0]).primitives
    assert (frame.material["alphaMode"], glass.material["alphaMode"]) == ("OPAQUE", "BLEND")
    assert np.abs(frame.colours - RED).max() < 0.003 and np.abs(glass.colours - GLASS).max() < 0.003
    assert {*frame.feature_ids, *glass.feature_ids} == {7}


def test_vertex_colours_multiply_the_colour_of_the_part(tmp_path):
    painted = np.array([[255, 0, 0, 255]] * 4 + [[0, 255, 0, 51]] * 4, np.uint8)
    meshes = scene([box()], [(0.5, 1, 1, 1)], vertex_colours=painted)
    (cube,) = read_tileset(write(tmp_path, meshes)[0]).primitives
    west = from_ecef(cube.corners)[..., :1] < 0
    assert cube.colours == pytest.approx(np.where(west, (0.5, 0, 0, 1), (0, 1, 0, 0.2)), abs=0.003)
    assert cube.material["alphaMode"] == "BLEND"


@every_mode
def test_properties_keep_their_types_and_gaps(tmp_path, options):
    properties = {
        "Class": ["Tür", None],
        "Floors": np.array([3, -1]),
        "Height": [None, 2.5],
        "Nothing": [None] * 2,
    }
    meshes = scene([box(), box((2, 0, 0))], feature_ids=np.array([0, 2**32 - 1]), properties=properties)
    features = read_tileset(write(tmp_path, meshes, **options)[0]).features
    assert [
        {name: value for name, value in row.items() if value is not None} for row in features.values()
    ] == [
        {"FeatureID": 0, "Class": "Tür", "Floors": 3},
        {"FeatureID": 2**32 - 1, "Floors": -1, "Height": 2.5},
    ]


def textured(count=40):
    points, _ = tube(12)
    picture = Texture(scenes.image([[(255, 0, 0, 255), (0, 0, 255, 0)]] * 2), (33071, 10497), "MASK", 0.25)
    uvs = points[:, [0, 2]] * 3
    return scatter(count, tube(12), uvs=uvs, part_textures=np.arange(count) % 2 - 1, textures=[picture])


@every_mode
def test_textures_arrive_with_their_coordinates(tmp_path, options):
    meshes = textured()
    for primitive in read_tileset(write(tmp_path, meshes, **options)[0]).primitives:
        assert set(primitive.feature_ids % 2) == {0 if primitive.image else 1}
        if primitive.image:
            assert primitive.image == meshes.textures[0].image
            assert (primitive.material["alphaMode"], primitive.material["alphaCutoff"]) == ("MASK", 0.25)
            inverse = np.linalg.inv(meshes.part_matrices[primitive.feature_ids - 1])
            local = (
                from_ecef(primitive.corners) @ inverse[:, :3, :3].transpose(0, 2, 1) + inverse[:, None, :3, 3]
            )
            assert primitive.uvs == pytest.approx(local[..., [0, 2]] * 3, abs=0.06)


def test_khronos_validator_accepts_every_kind_of_tile(tmp_path):
    window = scene(
        [box(), box((2, 0, 0))], [RED, GLASS], properties={"Class": ["a", None], "Area": [1.5, None]}
    )
    for mode, options in MODES.items():
        write(tmp_path / mode, window, textured(), scatter(50, tube(), 500), **options)[0].rename(
            tmp_path / f"{mode}-tiles"
        )
    assert validator_faults(tmp_path) == []


def test_a_coordinate_that_is_no_number_names_its_feature(tmp_path):
    with pytest.raises(InputError, match="Feature 2 has a coordinate that is not a number"):
        write(tmp_path, scene([box(), box((np.nan, 0, 0))]))
    assert not list((tmp_path / "store").iterdir())


def test_a_model_beyond_its_projection_is_refused(tmp_path):
    with pytest.raises(InputError, match="outside the area of its coordinate system"):
        write(tmp_path, scene([box(), box((1e9, 0, 0))]))


def test_a_damaged_texture_is_refused(tmp_path):
    with pytest.raises(InputError, match="texture is damaged"):
        write(tmp_path, replace(textured(), textures=[Texture(b"\x89PNG and no more")]))
