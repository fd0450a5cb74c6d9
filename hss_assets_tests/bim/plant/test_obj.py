import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.bim.plant.companions import of_obj
from hss_assets.bim.plant.obj import triangulate
from hss_assets.bim.plant.readers import read_obj
from hss_assets.errors import InputError
from hss_assets_tests.bim.plant.files import (
    bounds_of,
    corners_of,
    messages_of,
    moniker,
    properties_of,
    write_mdb2,
)
from hss_assets_tests.tiles.scenes import image

WALL = "o Wall 1\nv 0 0 0\nv 4.5 0 0\nv 4.5 3 -1\nv 0 3 -1\nf 1 2 3 4\n"
TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.obj").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_obj(tmp_path / "a.obj", tmp_path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        WALL,
        WALL.replace("\n", "\r\n"),
        WALL.replace("\n", "\r"),
        "\ufeff" + WALL.rstrip(),
        WALL.replace("v ", "  v  \t").replace("\n", " \n\n"),
        WALL.replace("4.5", "4,5"),
        WALL.replace("4.5", "+4.5E+000"),
        WALL.replace("f 1 2 3 4", "f -4 -3 \\\n -2 -1 # front") + "v 9 9 9\n",
        WALL.replace("f 1 2 3 4", "vn nan nan nan\nf 1//1 2/1/1 3// 4/0/0"),
        "# Größe, from C:\\\n".encode("cp1252") + WALL.encode(),
    ],
)
def test_a_wall_stands_upright_however_the_file_is_spelt(read, text):
    model = read(text)
    assert model.elements["name"].to_pylist() == ["Wall 1"]
    assert bounds_of(model) == [0, 0, 0, 4.5, 1, 3] and len(corners_of(model)) == 2 and not model.notices


@pytest.mark.parametrize(
    ("comment", "metres"),
    [
        ("File units = millimeters", 0.001),
        ("Units: inches", 0.0254),
        ("units are in cm", 0.01),
        ("Units: in", 0.0254),
        ("Units = US survey feet", 1200 / 3937),
        ("Unit m12 export", 1),
        ("object Unit FT-101", 1),
        ("no units\n# mm", 1),
    ],
)
def test_a_unit_in_the_header_is_honoured(read, comment, metres):
    assert bounds_of(read(f"# Exported\n# {comment}\n{WALL}"))[3] == pytest.approx(4.5 * metres)


def test_map_coordinates_show_that_z_is_up_and_keep_their_precision(read):
    model = read("v 513000.001 5403000.002 250\nv 513001 5403001 250\nv 513001 5403001 253\nf 1 2 3\n")
    assert bounds_of(model) == [513000.001, 5403000.002, 250, 513001, 5403001, 253]
    assert model.elements["name"].to_pylist() == ["a"] and "z is taken as up" in messages_of(model)


def test_a_model_that_may_have_z_up_gets_a_warning_until_the_group_file_decides(read, tmp_path):
    house = "v 0 0 0\nv 13 11 0\nv 0 11 6.5\nf 1 2 3\n"
    far_north = "v 450000 55000 10\nv 450001 55000 10\nv 450000 55001 13\nf 1 2 3\n"
    assert "11 m tall and only 6 m deep, so it may lie on its side" in messages_of(read(house))
    assert "a height of 55,000 m" in messages_of(read(far_north))
    (tmp_path / "group.toml").write_text('[obj]\nup_axis = "z"')
    assert bounds_of(read(house)) == [0, 0, 0, 13, 11, 6.5]
    assert not read(house).notices and not read(far_north).notices


def test_objects_of_one_name_stay_apart(read):
    model = read("".join(f"o Pipe\nv {x} 0 0\nv {x} 1 0\nv {x} 0 1\nf -3 -2 -1\n" for x in range(3)))
    assert model.elements["name"].to_pylist() == ["Pipe"] * 3
    assert [bounds_of(model, element)[0] for element in range(3)] == [0, 1, 2]


@pytest.mark.parametrize("block_bytes", [1, 25])
def test_indices_names_and_line_numbers_carry_from_block_to_block(read, monkeypatch, block_bytes):
    monkeypatch.setattr("hss_assets.bim.plant.obj_text._BLOCK_BYTES", block_bytes)
    text = f"{TRIANGLE}f 1 2 3\n{WALL.replace('1 2 3 4', '4 5 -2 -1')}"
    model = read(text)
    assert model.elements["name"].to_pylist() == ["a", "Wall 1"]
    assert [bounds_of(model, 0), bounds_of(model, 1)] == [[0, 0, 0, 1, 0, 1], [0, 0, 0, 4.5, 1, 3]]
    with pytest.raises(InputError, match="line 12 uses a 'vn'"):
        read(f"{text}vn 0 0 1\nf 1//-2 2//1 3//1")


def test_a_vast_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.obj").open("wb") as file:
        file.truncate(2**31 + 1)
    for function in (of_obj, read_obj):
        with pytest.raises(InputError, match="over 2 GB"):
            function(tmp_path / "a.obj", tmp_path)


def test_objects_groups_and_materials(read, tmp_path):
    (tmp_path / "My Paints.MTL").write_text(
        "newmtl red one\nKd 1 0 0\nTr 1\nnewmtl glass\n  Kd 0,5\nd 0.25\nnewmtl film\nTr 0.25\n"
    )
    face = "f 1 2 3\n"
    model = read(
        f"mtllib my paints.mtl\n{TRIANGLE}o Door\ng Leaf\nusemtl red one\n{face}usemtl glass\n{face}"
        f"g Handle\nusemtl film\n{face}g Leaf\nusemtl red one\n{face}o Step\nusemtl other\n{face}l 1 2\n"
    )
    assert model.elements["name"].to_pylist() == ["Leaf", "Handle", "Step"]
    assert properties_of(model, 1) == [("Node", "Path", "Door/Handle")]
    assert [len(corners_of(model, element)) for element in range(3)] == [3, 1, 1]
    assert model.meshes.part_colours.tolist() == [
        [1, 0, 0, 1],
        [0.5, 0.5, 0.5, 0.25],
        [0.6, 0.6, 0.6, 0.75],
        [0.6, 0.6, 0.6, 1],
    ]
    assert "drawn grey: other" in messages_of(model) and "not its 1 points, lines" in messages_of(model)


def test_a_texture_is_found_beside_the_model_and_its_coordinates_turned_over(read, tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl m\nKd 0 0 0\nmap_Kd -s 2 1 1 -clamp on C:\\maps\\red brick.tga\n")
    (tmp_path / "red brick.tga").write_bytes(image([[(255, 0, 0)]], "TGA"))
    meshes = read(
        f"mtllib a.mtl\nusemtl m\n{TRIANGLE}vt 0 0\nvt 1 0.25\nvn 0 0 1\nf 1/1/1 2/2/1 3/1/1\n"
    ).meshes
    assert meshes.uvs.tolist() == [[0, 1], [2, 0.75], [0, 1]] and meshes.normals[0].tolist() == [0, -1, 0]
    assert meshes.part_colours.tolist() == [[1, 1, 1, 1]] and meshes.textures[0].wrap == (33071, 33071)
    assert of_obj(tmp_path / "a.obj", tmp_path) == [
        tmp_path / name for name in ("a.obj", "a.mtl", "red brick.tga")
    ]


def test_vertex_colours(read):
    meshes = read("v 0 0 0 1 0 0\nv 1 0 0 0 0.2 0\nv 0 1 0\nf 1 2 3\n").meshes
    assert meshes.vertex_colours.tolist() == [[255, 0, 0, 255], [0, 51, 0, 255], [255] * 4]


def test_files_outside_the_group_are_not_read(tmp_path):
    group = tmp_path / "group"
    group.mkdir()
    (tmp_path / "out.mtl").write_text("newmtl a\nKd 1 0 0\n")
    (tmp_path / "out.png").write_bytes(image([[(255, 0, 0)]]))
    (group / "in.mtl").write_text(f"newmtl b\nmap_Kd {tmp_path}/out.png\n")
    (group / "a.obj").write_text(
        f"mtllib ../out.mtl in.mtl\n{TRIANGLE}vt 0 0\nusemtl a\nf 1 2 3\nusemtl b\nf 1/1 2/1 3/1\n"
    )
    model = read_obj(group / "a.obj", group)
    assert model.meshes.part_colours[0].tolist() == [0.6, 0.6, 0.6, 1] and not model.meshes.textures
    assert "../out.mtl" in messages_of(model) and "out.png" in messages_of(model)


def test_a_group_named_by_a_moniker_gets_its_labels(read, tmp_path):
    write_mdb2(tmp_path / "a.mdb2", {moniker(1): {"Name": "Pump"}})
    assert read(f"{TRIANGLE}g {moniker(1)}\nf 1 2 3\n").elements["name"].to_pylist() == ["Pump"]


def cut(outline):
    """The triangles' total area, each counted negative if it faces the other way."""
    points = np.column_stack([outline[:, 0], np.full(len(outline), 7), outline[:, 1]])
    triangles, _ = triangulate(points, np.arange(len(points)), np.array([len(points)]))
    u, v = (outline[triangles[:, corner]] - outline[triangles[:, 0]] for corner in (1, 2))
    return (u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]) / 2


@given(st.lists(st.integers(1, 9), min_size=4, max_size=12), st.booleans())
def test_a_concave_face_is_covered_exactly(radii, clockwise):
    angles = np.linspace(0, -2 * np.pi if clockwise else 2 * np.pi, len(radii), endpoint=False)
    outline = np.column_stack([np.cos(angles), np.sin(angles)]) * np.array(radii)[:, None]
    areas = cut(outline) * (-1 if clockwise else 1)
    assert areas.min() > -1e-6 and areas.sum() == pytest.approx(shapely.Polygon(outline).area)


def test_a_face_with_a_keyhole_keeps_its_hole():
    outline = [(0, 0), (4, 0), (4, 4), (0, 4), (0, 0), (1, 1), (1, 3), (3, 3), (3, 1), (1, 1)]
    assert np.abs(cut(np.array(outline, float))).sum() == 12


def test_a_face_that_crosses_itself_is_still_drawn():
    assert len(cut(np.array([(0, 0), (3, 3), (3, 0), (0, 1)], float))) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no faces"),
        (b"\x64\x86\x03\x00" * 99, "holds no faces"),
        (WALL.encode("utf-16"), "no OBJ text"),
        (WALL.replace("v 0 3 -1", "v 0 three -1"), "Line 5 should hold 3 numbers, not '0 three -1'"),
        (WALL.replace("f 1 2 3 4", "f 1 2"), "line 6 has fewer than three corners"),
        (WALL.replace("f 1 2 3 4", "f 1 2 5"), "line 6 uses a 'v' that the file lacks"),
        (WALL.replace("f 1 2 3 4", "f 0 1 2"), "line 6 uses a 'v'"),
        (WALL.replace("f 1 2 3 4", "f -5 1 2"), "line 6 uses a 'v'"),
    ],
)
def test_faults_name_their_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
