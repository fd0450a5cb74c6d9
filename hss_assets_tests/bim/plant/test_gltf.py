import base64

import DracoPy
import meshopt
import numpy as np
import pytest

from hss_assets.bim.plant.companions import of_gltf
from hss_assets.bim.plant.readers import read_gltf
from hss_assets.errors import InputError
from hss_assets_tests.bim.plant.files import (
    Gltf,
    bounds_of,
    corners_of,
    messages_of,
    properties_of,
    write_row_of_cubes,
)
from hss_assets_tests.tiles.scenes import box, image

CUBE = [-0.5] * 3 + [0.5] * 3
PNG = image([[(255, 0, 0)]])


def one_cube(**node):
    gltf = Gltf()
    gltf.add("nodes", mesh=gltf.mesh(), **node)
    return gltf


def textured(uri=None, **reference):
    gltf = Gltf()
    source = gltf.add("images", uri=uri) if uri else gltf.add("images", bufferView=gltf.view(PNG))
    texture = gltf.add("textures", source=source, sampler=gltf.add("samplers", wrapT=33071))
    material = gltf.add(
        "materials", pbrMetallicRoughness={"baseColorTexture": {"index": texture, **reference}}
    )
    uvs = {
        "TEXCOORD_0": gltf.accessor([(0, 0)] * 8),
        "TEXCOORD_1": gltf.accessor([(255, 0)] * 8, "u1", normalized=True),
    }
    gltf.add("nodes", mesh=gltf.mesh(attributes=uvs, material=material))
    return gltf


@pytest.fixture
def read(tmp_path):
    return lambda gltf: read_gltf(gltf.write(tmp_path / "a.glb"), tmp_path)


def test_nodes_carry_their_names_place_hierarchy_and_extras(read):
    gltf = Gltf()
    mesh = gltf.mesh(box((0, 2, 0), (1, 4, 1)))
    extras = {"tag": "C-1", "design": {"bar": 6.5, "lined": True}, "nozzles": [1, 2], "note": None}
    column = gltf.add("nodes", name="Column", mesh=mesh, translation=[10, 0, 0], extras=extras)
    plain = gltf.add("nodes", mesh=mesh, matrix=[2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2, 0, 0, 0, 5, 1])
    unit = gltf.add(
        "nodes",
        name="Unit",
        children=[column, plain],
        rotation=[0, 0.5**0.5, 0, 0.5**0.5],
        extras={"area": "A"},
    )
    gltf.add("nodes", name="In no scene", mesh=mesh)
    gltf.add("scenes", nodes=[gltf.add("nodes", name="Site", children=[unit], translation=[0, 1, 0])])
    model = read(gltf)
    assert model.elements["name"].to_pylist() == ["Column", "Unit"]
    # A quarter turn about the upright takes glTF's +x to -z, which is north, and its +z to east.
    assert bounds_of(model, 0) == pytest.approx([-0.5, 9.5, 1, 0.5, 10.5, 5])
    assert bounds_of(model, 1) == pytest.approx([4, -1, 1, 6, 1, 9])
    assert properties_of(model, 0) == [
        ("Node", "Path", "Site/Unit/Column"),
        ("Extras", "tag", "C-1"),
        ("Extras", "design.bar", "6.5"),
        ("Extras", "design.lined", "true"),
        ("Extras", "nozzles", "[1,2]"),
        ("Extras", "note", None),
        ("Extras of Unit", "area", "A"),
    ]
    assert list(model.meshes.part_shapes) == [0, 0] and not model.notices


def test_the_group_file_sets_the_unit_and_up_axis(read, tmp_path):
    gltf = Gltf()
    gltf.add("nodes", mesh=gltf.mesh(box((0, 0, 4000), (1000, 2000, 8000))))
    assert "It is 2,000 m tall" in messages_of(read(gltf))
    (tmp_path / "Group.toml").write_text('[gltf]\nunit = "MM"\nup_axis = "Z"\n')
    assert bounds_of(model := read(gltf)) == [-0.5, -1, 0, 0.5, 1, 8] and not model.notices
    (tmp_path / "Group.toml").write_text('[gltf]\nunit = "cubit"\n')
    with pytest.raises(InputError, match=r"group\.toml: .gltf\.unit"):
        read(gltf)


@pytest.mark.parametrize(
    ("material", "colour"),
    [
        (
            {"pbrMetallicRoughness": {"baseColorFactor": [1, 0.5, 0, 0.25]}, "alphaMode": "BLEND"},
            [1, 0.5, 0, 0.25],
        ),
        ({"pbrMetallicRoughness": {"baseColorFactor": [1, 0.5, 0, 0.25]}}, [1, 0.5, 0, 1]),
        ({"extensions": {"KHR_materials_transmission": {"transmissionFactor": 0.5}}}, [1, 1, 1, 0.5]),
        (
            {"extensions": {"KHR_materials_pbrSpecularGlossiness": {"diffuseFactor": [0, 1, 0, 1]}}},
            [0, 1, 0, 1],
        ),
    ],
)
def test_colours(read, material, colour):
    gltf = Gltf()
    gltf.add("nodes", mesh=gltf.mesh(material=gltf.add("materials", **material)))
    assert read(gltf).meshes.part_colours.tolist() == [colour]


def test_vertex_colours_and_normals_of_some_meshes_leave_the_others_alone(read):
    gltf = one_cube()
    painted = {
        "COLOR_0": gltf.accessor([(65535, 0, 13107, 0)] * 8, "u2", normalized=True),
        "NORMAL": gltf.accessor([(0, 1, 0)] * 8),
    }
    gltf.add("nodes", mesh=gltf.mesh(attributes=painted))
    meshes = read(gltf).meshes
    assert meshes.vertex_colours.tolist() == [[255] * 4] * 8 + [[255, 0, 51, 255]] * 8
    assert meshes.normals.tolist() == [[0, 0, 0]] * 8 + [[0, 1, 0]] * 8


def test_a_texture_keeps_its_sampler_coordinate_set_and_transform(read):
    transform = {"KHR_texture_transform": {"offset": [0, 1], "rotation": np.pi / 2, "scale": [0.5, 0.5]}}
    meshes = read(textured(texCoord=1, extensions=transform)).meshes
    assert [(texture.image, texture.wrap) for texture in meshes.textures] == [(PNG, (10497, 33071))]
    assert meshes.uvs[0] == pytest.approx([0, 0.5], abs=1e-6)


def test_external_files_are_found_as_windows_would_and_listed_as_companions(tmp_path):
    gltf = textured("..\\Maps\\Red%20Brick.PNG")
    path = gltf.write(tmp_path / "models/a.gltf", "a 100%41.bin")
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps/red brick.png").write_bytes(PNG)
    (tmp_path / "models/a 100%41.bin").write_bytes(gltf.buffer)
    assert read_gltf(path, tmp_path).meshes.textures[0].image == PNG
    assert of_gltf(path, tmp_path) == [tmp_path / "models/a 100%41.bin", tmp_path / "maps/red brick.png"]


@pytest.mark.parametrize(("node", "stretch"), [({}, 2), ({"weights": [1.0]}, 3), ({"weights": [0.0]}, 1)])
def test_morph_targets_stand_at_their_weights(read, node, stretch):
    gltf = Gltf()
    mesh = gltf.mesh(targets=[{"POSITION": gltf.accessor(box()[0] * (2, 0, 0))}])
    gltf.json["meshes"][mesh]["weights"] = [0.5]
    gltf.add("nodes", mesh=mesh, **node)
    assert bounds_of(read(gltf)) == [-stretch / 2, -0.5, -0.5, stretch / 2, 0.5, 0.5]


def test_a_skin_follows_its_joints_and_not_its_node(read):
    gltf = Gltf()
    joints = [gltf.add("nodes", translation=[x, 0, 0]) for x in (10, 20)]
    unbind = np.eye(4)
    unbind[3, 0] = -1
    matrices = gltf.accessor([unbind.ravel()] * 2)
    gltf.json["accessors"][matrices]["type"] = "MAT4"
    attributes = {
        "JOINTS_0": gltf.accessor([(0, 1, 0, 0)] * 8, "u1"),
        "WEIGHTS_0": gltf.accessor([(0.75, 0.25, 0, 0)] * 8),
    }
    skin = gltf.add("skins", joints=joints, inverseBindMatrices=matrices)
    gltf.add("nodes", mesh=gltf.mesh(attributes=attributes), skin=skin, translation=[0, 99, 0])
    assert bounds_of(read(gltf)) == [11, -0.5, -0.5, 12, 0.5, 0.5]


def test_a_buffer_whose_changes_would_be_missed_is_reported(tmp_path):
    gltf = one_cube()
    (tmp_path / "a.txt").write_bytes(gltf.buffer)
    model = read_gltf(gltf.write(tmp_path / "a.gltf", "a.txt"), tmp_path)
    assert bounds_of(model) == CUBE and "A change to a.txt alone is not noticed" in messages_of(model)


def test_a_small_file_that_draws_billions_of_triangles_is_refused(read):
    gltf = Gltf()
    mesh = gltf.mesh((box()[0], np.tile(box()[1], (10_000, 1))))
    gltf.json["nodes"] = [{"mesh": mesh}] * 10_000
    with pytest.raises(InputError, match="draws over 1,000,000,000 triangles"):
        read(gltf)


def test_a_buffer_may_be_embedded_as_text(tmp_path):
    gltf = one_cube()
    path = gltf.write(
        tmp_path / "a.gltf", "data:application/octet-stream;base64," + base64.b64encode(gltf.buffer).decode()
    )
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    assert bounds_of(read_gltf(path, tmp_path)) == CUBE


def test_a_missing_texture_is_reported_and_the_model_kept(read):
    model = read(textured("gone.png"))
    assert list(model.meshes.part_textures) == [-1] and "gone.png" in messages_of(model)


def test_interleaved_and_sparse_accessors(read):
    gltf = one_cube()
    rows = np.column_stack([np.full(8, 99), box()[0]]).astype("f4")
    sparse = {
        "count": 1,
        "indices": {"bufferView": gltf.view(b"\7"), "componentType": 5121},
        "values": {"bufferView": gltf.view(np.array([3, 4, -5], "f4").tobytes())},
    }
    gltf.json["accessors"][0].update(
        bufferView=gltf.view(rows.tobytes(), byteStride=16), byteOffset=4, sparse=sparse
    )
    assert bounds_of(read(gltf)) == [-0.5, -0.5, -0.5, 3, 5, 4]


def test_meshopt_and_quantised_positions(read):
    gltf = one_cube(scale=[0.01] * 3)
    packed = meshopt.encode_gltf_buffer(np.pad(box(size=100)[0], ((0, 0), (0, 1))).astype("i2"), "ATTRIBUTES")
    stored = gltf.json["bufferViews"][gltf.view(packed)] | {"count": 8, "byteStride": 8, "mode": "ATTRIBUTES"}
    view = gltf.add(
        "bufferViews", buffer=1, byteLength=64, byteStride=8, extensions={"EXT_meshopt_compression": stored}
    )
    gltf.json["accessors"][0].update(bufferView=view, componentType=5122)
    gltf.json["extensionsRequired"] = ["EXT_meshopt_compression", "KHR_mesh_quantization"]
    assert bounds_of(read(gltf)) == pytest.approx(CUBE)


def test_draco(read):
    gltf = one_cube()
    packed = {"bufferView": gltf.view(DracoPy.encode(*box(size=4))), "attributes": {"POSITION": 0}}
    gltf.json["meshes"][0]["primitives"][0]["extensions"] = {"KHR_draco_mesh_compression": packed}
    assert (
        bounds_of(model := read(gltf)) == pytest.approx([-2] * 3 + [2] * 3) and len(corners_of(model)) == 12
    )
    packed["bufferView"] = 0
    with pytest.raises(InputError, match="Draco data is damaged"):
        read(gltf)


def test_draco_keeps_each_normal_and_texture_coordinate_with_its_vertex(read):
    gltf, (points, triangles) = textured(), box(size=4)
    data = DracoPy.encode(points, triangles, normals=points / 12**0.5, tex_coord=points[:, :2] / 4 + 0.5)
    primitive = gltf.json["meshes"][0]["primitives"][0]
    primitive["attributes"]["NORMAL"] = 0
    packed = {"bufferView": gltf.view(data), "attributes": {"TEXCOORD_0": 0, "NORMAL": 1, "POSITION": 2}}
    primitive["extensions"] = {"KHR_draco_mesh_compression": packed}
    meshes = read(gltf).meshes
    assert meshes.normals == pytest.approx(meshes.positions / 12**0.5, abs=0.02)
    assert meshes.uvs == pytest.approx(meshes.positions[:, :2] / 4 + 0.5, abs=0.01)


def test_gpu_instances_are_elements_of_their_own(read):
    gltf = one_cube(name="Bolt", translation=[0, 1, 0])
    attributes = {
        "TRANSLATION": gltf.accessor([(0, 0, 0), (5, 0, 0)]),
        "SCALE": gltf.accessor([(1, 1, 1), (2, 2, 2)]),
    }
    gltf.json["nodes"][0]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    model = read(gltf)
    assert model.elements["name"].to_pylist() == ["Bolt", "Bolt"] and bounds_of(model, 1) == [
        4,
        -1,
        0,
        6,
        1,
        2,
    ]


def test_strips_and_fans_face_one_way_and_lines_are_reported(read):
    gltf = Gltf()
    strip, fan = (
        [(0, 0, 0), (1, 0, 0), (0, 0, -1), (1, 0, -1)],
        [(0, 0, 0), (1, 0, 0), (1, 0, -1), (0, 0, -1)],
    )
    for name, mode, points in (("Strip", 5, strip), ("Fan", 6, fan), ("Axis", 1, fan)):
        primitive = {"attributes": {"POSITION": gltf.accessor(points)}, "mode": mode}
        gltf.add("nodes", name=name, mesh=gltf.add("meshes", primitives=[primitive]))
    a, b, c = corners_of(model := read(gltf)).transpose(1, 0, 2)
    assert np.cross(b - a, c - a).tolist() == [[0, 0, 1]] * 4
    assert "points or lines of Axis" in messages_of(model)


def test_a_missing_or_short_buffer_is_named(tmp_path):
    path = one_cube().write(tmp_path / "a.gltf", "a.bin")
    with pytest.raises(InputError, match=r"buffer a\.bin is missing"):
        read_gltf(path, tmp_path)
    (tmp_path / "a.bin").write_bytes(bytes(20))
    with pytest.raises(InputError, match=r"buffer a\.bin is cut short"):
        read_gltf(path, tmp_path)


@pytest.mark.parametrize(
    "uri", ["../a.bin", "%2E%2E/a.bin", "..\\a.bin", "{outside}", "file://{outside}", "link.bin", "up/a.bin"]
)
def test_references_never_leave_the_group(tmp_path, uri):
    group, outside = tmp_path / "group", tmp_path / "a.bin"
    outside.write_bytes(one_cube().buffer)
    uri = uri.format(outside=outside)
    paths = one_cube().write(group / "buffer.gltf", uri), textured(uri).write(group / "image.glb")
    (group / "link.bin").symlink_to(outside)
    (group / "up").symlink_to(tmp_path)
    for path in paths:
        with pytest.raises(InputError, match="outside the group's folder"):
            read_gltf(path, group)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda json: json["nodes"][0].update(mesh=-1), r"meshes\[-1\] does not exist"),
        (
            lambda json: json.update(scenes=[{"nodes": [0]}]) or json["nodes"][0].update(children=[0]),
            "its own ancestor",
        ),
        (lambda json: json["nodes"][0].update(translation=[1, 2]), "not valid glTF, in its nodes"),
        (lambda json: json["nodes"][0].pop("mesh"), "holds no surfaces"),
        (lambda json: json["accessors"][0].update(count=7), "index points past its 7 vertices"),
        (lambda json: json["accessors"][0].update(count=10**9), "does not fit"),
        (
            lambda json: json["accessors"][0].update(count=10**9) or json["accessors"][0].pop("bufferView"),
            "over 2 GB",
        ),
        (lambda json: json["accessors"][0].pop("type"), r"meshes\[0\]: 'type' is missing"),
        (lambda json: json["asset"].update(version="1.0"), "It is glTF 1.0"),
        (lambda json: json.update(extensionsRequired=["ACME_solids"]), "needs ACME_solids"),
    ],
)
def test_faults_are_named(read, spoil, message):
    gltf = one_cube()
    spoil(gltf.json)
    with pytest.raises(InputError, match=message):
        read(gltf)


@pytest.mark.parametrize(
    ("kept", "message"), [(0, "empty"), (2, "not glTF"), (10, "cut short"), (-4, "cut short")]
)
def test_a_truncated_file_is_refused(tmp_path, kept, message):
    path = write_row_of_cubes(tmp_path / "a.glb", ["a"])
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=message):
        read_gltf(path, tmp_path)
